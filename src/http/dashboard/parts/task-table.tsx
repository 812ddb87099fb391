import type { ComponentChildren } from "preact";
import type { TaskLine, TaskLines } from "../../api/types.js";
import { RetryButton } from "../actions/task.js";
import type { Params } from "../api.js";
import { duration } from "../format.js";
import { useLive } from "../live.js";
import type { Page } from "../route.js";
import { Card, Loaded, State, TaskLink } from "./basics.js";
import { Pager, Searching } from "./pager.js";
import { type Column, Table } from "./table.js";
import { When } from "./when.js";

export const wrapped = (text: string | undefined, style = "") => text && <span class={`text ${style}`}>{text}</span>;

export const ranFor = ({ ran }: Pick<TaskLine, "ran">) => ran && `${ran.isPartial ? "over " : ""}${duration(ran.ms)}`;

function timeOf({ state, runAt, startedAt, endedAt }: TaskLine) {
  const [verb, at] =
    endedAt !== null ? ["ended", endedAt] : state === "running" ? ["started", startedAt] : ["due", runAt];
  return at === null ? undefined : (
    <>
      <span class="faint">{verb}</span> <When at={at} />
    </>
  );
}

function stepOf({ step, lastStep }: TaskLine) {
  if (step !== undefined || lastStep === undefined) return wrapped(step);
  return (
    <>
      <small class="faint text">last recorded </small>
      {wrapped(lastStep)}
    </>
  );
}

export const COLUMNS = {
  id: { title: "Task", cell: ({ id }) => <TaskLink id={id} /> },
  name: { title: "Name", cell: ({ name }) => wrapped(name) },
  state: { title: "State", cell: ({ state }) => <State state={state} /> },
  step: { title: "Step", cell: stepOf },
  error: { title: "Error", class: "wide", cell: ({ error }) => wrapped(error, "error") },
  detail: {
    title: "Error or key",
    class: "wide",
    cell: ({ error, key }) => wrapped(error, "error") ?? wrapped(key, "mono"),
  },
  attempts: { title: "Attempts", class: "number", cell: ({ attempts }) => attempts },
  ran: { title: "Ran for", class: "number", cell: ranFor },
  when: { title: "When", class: "number", cell: timeOf },
  retry: { title: "", class: "number", cell: ({ id }) => <RetryButton id={id} class="small" /> },
} satisfies Record<string, Column<TaskLine>>;

interface TaskTableProps {
  readonly page: Page;
  /** The route's parameters. */
  readonly params: Params;
  readonly filter: Params;
  readonly columns: readonly Column<TaskLine>[];
  readonly empty: ComponentChildren;
  readonly order: string;
}

/** One page of tasks, with links to its neighbours. */
export function TaskTable({ page, params, filter, columns, empty, order }: TaskTableProps) {
  const live = useLive<TaskLines>("tasks", { ...filter, cursor: params.cursor }, { everyMs: 2000, holds: true });
  return (
    <Loaded live={live}>
      {({ tasks, cursor }) => (
        <Card>
          <Table rows={tasks} columns={columns} keyOf={({ id }) => id} empty={cursor ? <Searching /> : empty} />
          <Pager page={page} params={params} next={cursor} isEmpty={tasks.length === 0}>
            {order}
          </Pager>
        </Card>
      )}
    </Loaded>
  );
}
