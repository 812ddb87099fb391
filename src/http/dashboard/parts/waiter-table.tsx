import type { Awaited, WaiterList, WaiterView } from "../../api/types.js";
import { AnswerButton } from "../actions/answer.js";
import type { Params } from "../api.js";
import { useLive } from "../live.js";
import { link, type Page } from "../route.js";
import { Card, Empty, Loaded, TaskLink } from "./basics.js";
import { Pager, Searching } from "./pager.js";
import { type Column, Table } from "./table.js";
import { wrapped } from "./task-table.js";
import { When } from "./when.js";

export function WaitsFor({ awaited }: { awaited: Awaited }) {
  if ("message" in awaited) {
    return (
      <span class="text">
        the message <code>{awaited.message}</code>
      </span>
    );
  }
  const { space, pattern } = awaited;
  return (
    <span class="text">
      {pattern ? <code>{pattern}</code> : "a tuple"} in the space <a href={link("spaces", { space })}>{space}</a>
    </span>
  );
}

const COLUMNS: Column<WaiterView>[] = [
  { title: "Task", cell: ({ id }) => <TaskLink id={id} /> },
  { title: "Name", cell: ({ name }) => wrapped(name) },
  { title: "Step", cell: ({ step }) => wrapped(step) },
  {
    title: "Waits for",
    class: "wide",
    cell: ({ awaited, takes }) =>
      awaited && (
        <>
          <WaitsFor awaited={awaited} /> {takes && <small>to take it</small>}
        </>
      ),
  },
  { title: "Since", class: "number", cell: ({ since }) => <When at={since} /> },
  {
    title: "Times out",
    class: "number",
    cell: ({ timeoutAt }) => (timeoutAt === null ? "never" : <When at={timeoutAt} />),
  },
  { title: "", class: "number", cell: ({ id, awaited }) => awaited && <AnswerButton id={id} awaited={awaited} /> },
];

/** The tasks that wait for a tuple of `space`, or without it for any tuple or message. */
export function WaiterTable({ page, params, space }: { page: Page; params: Params; space?: string }) {
  const live = useLive<WaiterList>("waiters", { space, cursor: params.cursor }, { everyMs: 2000, holds: true });
  const empty = (
    <Empty title="No task is waiting">
      A task is listed here while <code>run.waitFor</code> or <code>run.receive</code> suspends it.
    </Empty>
  );
  return (
    <Loaded live={live}>
      {({ waiters, cursor }) => (
        <Card title={space && "Waiters"}>
          <Table rows={waiters} columns={COLUMNS} keyOf={({ seq }) => seq} empty={cursor ? <Searching /> : empty} />
          <Pager page={page} params={params} next={cursor} isEmpty={waiters.length === 0}>
            Latest first
          </Pager>
        </Card>
      )}
    </Loaded>
  );
}
