import { openBulkDialog } from "../actions/bulk.js";
import { Button } from "../actions/button.js";
import type { Params } from "../api.js";
import { short } from "../format.js";
import { Empty, Heading, Tabs } from "../parts/basics.js";
import { COLUMNS, TaskTable } from "../parts/task-table.js";
import { link } from "../route.js";
import { countIn, named, tasksIn, useSummary } from "../summary.js";
import { ErrorGroupTable } from "./error-groups.js";

export function DeadLetters({ params }: { params: Params }) {
  const { name, group } = params;
  const { queues } = useSummary();
  const filter = { state: "dead", name };
  const deaths = tasksIn(named(queues, name), "dead");
  const names = queues.filter((queue) => queue.counts.dead > 0 || queue.name === name).map((queue) => queue.name);
  const { id, step, error, attempts, when, retry } = COLUMNS;
  const empty = <Empty title="No dead letters">A task lands here when it has used up its retries.</Empty>;
  const about = group ? (
    <>
      The tasks of one error. <a href={link("dead", { name })}>Back to all errors</a>
    </>
  ) : (
    "Tasks that have given up. A retry goes on from the step that failed."
  );
  const retryAll = (): void => openBulkDialog({ action: "retry", filter: { ...filter, group } });
  return (
    <>
      <Heading title="Dead letters" about={about}>
        {deaths > 0 && (
          <Button class="primary" onPress={retryAll}>
            Retry all
          </Button>
        )}
      </Heading>
      {names.length > 0 && !group && (
        <Tabs
          label="Name"
          tabs={[undefined, ...names].map((tab) => ({
            href: link("dead", { name: tab }),
            on: tab === name,
            text: (
              <>
                <span class="text">{tab ?? "all"}</span> <small>{countIn(named(queues, tab), "dead", short)}</small>
              </>
            ),
          }))}
        />
      )}
      {!group && !params.cursor && <ErrorGroupTable key={name} name={name} deaths={deaths} />}
      <TaskTable
        page="dead"
        params={params}
        filter={{ ...filter, group }}
        order="Last to die first"
        columns={[id, COLUMNS.name, step, error, attempts, when, retry]}
        empty={empty}
      />
    </>
  );
}
