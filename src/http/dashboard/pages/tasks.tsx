import { useRef } from "preact/hooks";
import { ACTION_STATES } from "../../../client/wording.js";
import type { BulkAction } from "../actions/bulk-job.js";
import { openBulkDialog } from "../actions/bulk.js";
import { Button } from "../actions/button.js";
import type { Params } from "../api.js";
import { CONDITIONS, filterOf, isFiltered, isTime } from "../filter.js";
import { capitalized, short } from "../format.js";
import { Empty, Heading, Tabs } from "../parts/basics.js";
import { FilterForm, valuesOf } from "../parts/filter-form.js";
import { COLUMNS, TaskTable } from "../parts/task-table.js";
import { go, link } from "../route.js";
import { countIn, named, STATES, useSummary } from "../summary.js";

const BOXES = ["name", "key", "tag", "parent", "since", "until"] as const;
const ORDERS: Params = { waiting: "Next to start first", done: "Last to end first", dead: "Last to die first" };

export function Tasks({ params }: { params: Params }) {
  const filter = filterOf(params);
  const { name, state, ...others } = filter;
  const form = useRef<HTMLFormElement>(null);
  const { queues: all, hasMoreNames } = useSummary();
  const queues = named(all, name);
  // The summary counts by name and state, and only those two have an index in another order than the newest first.
  const isPlain = !isFiltered(others) && (name === undefined ? !hasMoreNames : queues.length > 0 || !hasMoreNames);
  const known = STATES.find((candidate) => candidate === state);
  const actions: BulkAction[] = (["retry", "cancel"] as const).filter(
    (each) => known && ACTION_STATES[each].includes(known),
  );
  if (isFiltered(filter)) actions.push("delete");

  /** What has been typed counts, even without Enter: the action must not be wider than the boxes show. */
  function ask(action: BulkAction): void {
    const typed = form.current && valuesOf(form.current);
    if (!typed) return;
    go("tasks", { state, ...typed });
    openBulkDialog({ action, filter: { state, ...typed } });
  }

  const fields = BOXES.map((box) => ({
    name: box,
    label: CONDITIONS[box],
    isTime: isTime(box),
    suggestions: box === "name" ? all.map((queue) => queue.name) : undefined,
  }));
  const { id, step, detail, attempts, ran, when } = COLUMNS;
  return (
    <>
      <Heading title="Tasks">
        {actions.map((action) => (
          <Button key={action} class={action === "retry" ? "primary" : undefined} onPress={() => ask(action)}>
            {capitalized(action)} all
          </Button>
        ))}
      </Heading>
      <FilterForm
        fields={fields}
        values={filter}
        formRef={form}
        onApply={(typed) => go("tasks", { state, ...typed })}
      />
      <Tabs
        label="State"
        tabs={[undefined, ...STATES].map((tab) => ({
          href: link("tasks", { ...filter, state: tab }),
          on: tab === state,
          text: (
            <>
              {tab ?? "all"} {tab && isPlain && <small>{countIn(queues, tab, short)}</small>}
            </>
          ),
        }))}
      />
      <TaskTable
        page="tasks"
        params={params}
        filter={filter}
        order={(isPlain && ORDERS[known ?? ""]) || "Newest first"}
        columns={[id, COLUMNS.name, COLUMNS.state, step, detail, attempts, ran, when]}
        empty={
          isFiltered(filter) ? (
            <Empty title="No task matches">
              <a href={link("tasks")}>Clear the filters</a>
            </Empty>
          ) : (
            <Empty title="No tasks yet">They appear here as soon as they are enqueued.</Empty>
          )
        }
      />
    </>
  );
}
