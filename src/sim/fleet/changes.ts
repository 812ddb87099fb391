import type { Grounds, StepKind, StepStatus, TaskState } from "../../store/contract.js";
import { atomically } from "../../store/sql/operation.js";
import { camelCase, literal, type Operation, q } from "../../store/sql/query.js";

// Triggers copy each row that changes, and the checker reads only those copies. It therefore depends on none of the
// code under test, and never sees a change that was rolled back.

export interface Rows {
  tasks: {
    seq: number;
    id: string;
    name: string;
    state: TaskState;
    owner: string | null;
    fence: number;
    key: string | null;
    parent: number | null;
    detached: number;
    input: string;
    result: string | null;
    errorCode: string | null;
    progress: string | null;
    scheduledAt: number;
    startedAt: number | null;
    rank: number;
    crashes: number;
    version: number;
    createdAt: number;
    round: number;
    continuations: number;
    batch: number | null;
    tags: string | null;
  };
  steps: {
    task: number;
    name: string;
    kind: StepKind;
    status: StepStatus;
    failures: number;
    fence: number;
    node: string;
    value: string | null;
    wakeAt: number | null;
  };
  events: { task: number; fence: number; kind: string };
  nodes: { id: string; pid: number; heartbeat: number; evicted: Grounds | null; evictedBy: string | null };
  singletons: { name: string; owner: string | null; fence: number };
  tuples: { id: string; loan: string | null; owner: string | null; body: string; writtenAt: number };
  task_types: { name: string; version: number; hasOnDead: number };
  cascades: { task: number; nonce: number; kind: string };
  pauses: { name: string; key: string };
  messages: { seq: number; task: number; sentAt: number; forgetAt: number | null; value: string | null };
  chunks: { task: number; position: number; round: number; step: string; value: string | null };
  limit_overrides: { name: string; allowance: string };
  schedules: { id: string };
  /** The user's own table. */
  ledger: { writer: string; step: string; fence: number };
}

export type Table = keyof Rows;
export type Change<Name extends Table = Table> = {
  [Each in Name]: { readonly table: Each; readonly isDeleted: boolean; readonly row: Rows[Each] };
}[Name];

const COLUMNS: Record<Table, string> = {
  tasks:
    "seq id name state owner fence key parent detached result progress scheduled_at started_at rank crashes version " +
    "created_at round continuations batch tags",
  steps: "task name kind status failures fence node wake_at",
  events: "task fence kind",
  nodes: "id pid heartbeat evicted evicted_by",
  singletons: "name owner fence",
  tuples: "id loan owner body written_at",
  task_types: "name version has_on_dead",
  cascades: "task nonce kind",
  pauses: "name key",
  messages: "seq task sent_at forget_at value",
  chunks: "task position round step value",
  limit_overrides: "name allowance",
  schedules: "id",
  ledger: "writer step fence",
};

/** Errors are left out: their stacks hold paths, and a trace must be the same on every machine. */
const COMPUTED: Partial<Record<Table, string>> = {
  // An onDead task's input holds an error too. Appending '' keeps the input as text within the JSON.
  tasks: `, 'input', iif(ROW.name like '%:onDead', json_remove(ROW.input, '$.error'), ROW.input) || '',
    'errorCode', coalesce(ROW.error ->> 'code', ROW.error ->> 'name')`,
  steps: ", 'value', case when ROW.status = 'done' then ROW.value end",
};

export function* installTriggers(): Operation<void> {
  const triggers = Object.entries(COLUMNS).flatMap(([table, columns]) =>
    ["insert", "update", "delete"].map((action) => {
      const fields = columns.split(" ").map((column) => `'${camelCase(column)}', ROW.${column}`);
      const row = `json_object(${fields.join(", ")}${COMPUTED[table as Table] ?? ""})`;
      const isDeleted = action === "delete";
      return `create trigger ${table}_${action} after ${action} on ${table === "ledger" ? "" : "watchbill_"}${table}
        begin insert into changes values ('${table}', ${isDeleted}, ${row.replaceAll("ROW", isDeleted ? "old" : "new")}); end`;
    }),
  );
  yield* atomically([
    q`create table ledger (writer text, step text, fence integer)`,
    q`create table changes (source text, is_deleted integer, json text)`,
    ...triggers.map(literal),
  ]);
}

export interface RawChange {
  readonly source: Table;
  readonly isDeleted: number;
  readonly json: string;
}

const READ = literal("select * from changes order by rowid");
const CLEAR = literal("delete from changes");

/** Returns the changes that the current transaction has made so far, and clears them. */
export function* takeChanges(): Operation<RawChange[]> {
  const changes = yield* READ;
  if (changes.length > 0) yield* CLEAR;
  return changes as unknown as RawChange[];
}

export const toChange = ({ source, isDeleted, json }: RawChange): Change => ({
  table: source,
  isDeleted: isDeleted === 1,
  row: JSON.parse(json),
});
