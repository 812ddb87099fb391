import { BulkAction } from "../actions.js";
import type { Params } from "../api.js";
import { short } from "../format.js";
import { Empty, Heading, Tabs } from "../parts.js";
import { link } from "../route.js";
import { countIn, named, tasksIn, useSummary } from "../summary.js";
import { COLUMNS, TaskTable } from "../task-table.js";

export function DeadLetters({ params: { name, cursor } }: { params: Params }) {
  const { queues } = useSummary();
  const filter = { state: "dead", name, cursor };
  const names = queues.filter((queue) => queue.counts.dead > 0 || queue.name === name).map((queue) => queue.name);
  const { id, step, error, attempts, when, retry } = COLUMNS;
  return (
    <>
      <Heading title="Dead letters" about="Tasks that have given up. A retry goes on from the step that failed.">
        {tasksIn(named(queues, name), "dead") > 0 && <BulkAction action="retry" filter={filter} />}
      </Heading>
      {names.length > 0 && (
        <Tabs
          label="Name"
          tabs={[undefined, ...names].map((tab) => ({
            href: link("dead", { name: tab }),
            on: tab === name,
            text: (
              <>
                <span class="clip">{tab ?? "all"}</span> <small>{countIn(named(queues, tab), "dead", short)}</small>
              </>
            ),
          }))}
        />
      )}
      <TaskTable
        page="dead"
        filter={filter}
        order="Newest first"
        columns={[id, { ...COLUMNS.name, class: "minor" }, step, error, attempts, when, retry]}
        empty={<Empty title="No dead letters">A task lands here when it has used up its retries.</Empty>}
      />
    </>
  );
}
