import type { Claim, ClaimedTask, EnqueueRequest, Refusal, StepRecord, StoredStep, TaskState } from "../contract.js";
import type { Announced } from "../hints.js";
import { MAY_RECEIVE, markAsRead } from "../messages/receive.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, NOW } from "../sql/fragments.js";
import { atomically, atomicallyByQuery, type Optional } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { enqueueAll } from "./enqueue.js";
import { enqueueTogether } from "./enqueue-together.js";
import { CLAIM_COLUMNS, claimRow, HELD_FENCE, IS_HELD } from "./fence.js";
import { addToHistory } from "./history.js";

export const STEP_COLUMNS = q`name, kind, status, value, failures, position, wake_at, fence`;

const RECORD_COLUMNS = {
  ...CLAIM_COLUMNS,
  name: "text",
  kind: "text",
  status: "text",
  value: "text",
  failures: "int",
  position: "int",
  wakeInMs: "int",
  wakeAt: "int",
} as const;

const RECEIPT_COLUMNS = { ...RECORD_COLUMNS, message: "int" } as const;
const receives = (record: StepRecord): boolean => record.message !== undefined;

function recordRow({ task, name, kind, status, value, failures, position, wakeInMs, wakeAt, message }: StepRecord) {
  const { seq, owner: holder, fence: held } = task;
  return { task: seq, holder, held, name, kind, status, value, failures, position, wakeInMs, wakeAt, message };
}

const REPLACE = q`
  on conflict (task, name) do update
  set status = excluded.status, value = excluded.value, failures = excluded.failures, position = excluded.position,
    node = excluded.node, at = excluded.at, wake_at = excluded.wake_at`;
const IS_FINAL = q`s.status in ('done', 'failed')`;

/** Further columns of the batch `r` of records, for a condition to use. There is one row for each record. */
interface Details {
  readonly rows: readonly object[];
  readonly columns: Record<string, "int" | "text">;
}

function batchOf(records: readonly StepRecord[], details: Details | undefined): Query {
  const rows = records.map((record, index) => Object.assign(recordRow(record), details?.rows[index]));
  const columns = records.some(receives) ? RECEIPT_COLUMNS : RECORD_COLUMNS;
  // Sorted, because the tasks' rows are locked in this order.
  return table(
    rows.sort((a, b) => a.task - b.task),
    details ? { ...columns, ...details.columns } : columns,
  );
}

function insertSteps<Row>(
  records: readonly StepRecord[],
  value: Query,
  fence: Query,
  rest: Query,
  details?: Details,
): Query<Row> {
  const hasTimes = records.some((record) => !record.isFirstAndLast);
  return q`
    insert into watchbill.steps as s (task, name, kind, status, value, failures, position, node, at, wake_at, fence)
    select r.task, r.name, r.kind, r.status, ${value}, r.failures, r.position, r.holder, ${NOW},
      ${hasTimes ? q`coalesce(r.wake_at, ${NOW} + r.wake_in_ms)` : null}, ${fence}
    from ${batchOf(records, details)} r ${rest}`;
}

/** A finished step shows that the task is not what crashes nodes. */
function clearCrashes(records: readonly StepRecord[], condition: Query, details?: Details): Optional {
  if (!records.some(({ task, status }) => task.crashes > 0 && status === "done")) return false;
  const held = q`select r.task from ${batchOf(records, details)} r where r.status = 'done' and ${IS_HELD} and ${condition}`;
  return q`update watchbill.tasks set crashes = 0 where seq ${isIn(held)} and crashes > 0`;
}

interface RecordOptions {
  /** Only the records `r` for which this holds are stored. */
  readonly condition?: Query;
  readonly value?: Query;
  readonly details?: Details;
  readonly returning?: Query;
}

/**
 * Records steps together with other writes, which must not commit without them. A stale claim puts null into `fence`, and
 * so does a step that already has its outcome. That breaks a constraint, and rolls the whole transaction back.
 */
export function recordOrAbort<Row>(
  records: readonly StepRecord[],
  options: RecordOptions = {},
): [Query<Row>, Optional] {
  const { condition = q`true`, value = q`r.value`, details, returning = q`` } = options;
  const onConflict = records.every((record) => record.isFirstAndLast)
    ? q``
    : q`${REPLACE}, fence = case when ${IS_FINAL} then null else excluded.fence end`;
  return [
    insertSteps(records, value, HELD_FENCE, q`where ${condition} ${onConflict} ${returning}`, details),
    clearCrashes(records, condition, details),
  ];
}

/**
 * Records steps that have no writes. One that is stale or already final gives undefined, and does not affect the others. Only
 * the repeat of a record that `isFirstAndLast` may throw, because preparing for that conflict would slow every step.
 */
export function* recordSteps(records: readonly StepRecord[]): Operation<(StoredStep | undefined)[]> {
  const receipts = records.filter(receives);
  const condition = receipts.length > 0 ? q`${IS_HELD} and ${MAY_RECEIVE}` : IS_HELD;
  const onConflict = records.every((record) => record.isFirstAndLast)
    ? q``
    : q`${REPLACE}, fence = excluded.fence where not ${IS_FINAL}`;
  const rest = q`where ${condition} ${onConflict} returning task, fence, name, wake_at`;
  const [written] = yield* atomically([
    insertSteps(records, q`r.value`, q`r.held`, rest) as Query<{
      task: number;
      fence: number;
      name: string;
      wakeAt: number | null;
    }>,
    clearCrashes(records, q`true`),
    receipts.length > 0 && markAsRead(receipts),
  ]);
  if (written.length === records.length && records.every(({ wakeInMs }) => wakeInMs === undefined))
    return records.map(asStored);
  const byKey = new Map(written.map((row) => [`${row.task} ${row.fence} ${row.name}`, row]));
  return records.map((record) => {
    const row = byKey.get(`${record.task.seq} ${record.task.fence} ${record.name}`);
    return row && { ...asStored(record), wakeAt: row.wakeAt };
  });
}

/** Records finished steps with their users' statements, or throws and records none. */
export function* recordWrites(records: readonly StepRecord[]): Operation<StoredStep[]> {
  yield* atomically([...records.flatMap((record) => record.writes ?? []), ...recordOrAbort(records)]);
  return records.map(asStored);
}

export function asStored({ task, name, kind, status, value, failures, position, wakeAt }: StepRecord): StoredStep {
  return { name, kind, status, value, failures, position, wakeAt: wakeAt ?? null, fence: task.fence };
}

/** The step, if this claim has recorded its outcome. */
export function readFinalStep({ seq, fence }: Claim, name: string, columns = STEP_COLUMNS): Query<StoredStep> {
  return q`select ${columns} from watchbill.steps s where task = ${seq} and name = ${name} and s.fence = ${fence} and ${IS_FINAL}`;
}

/**
 * For a step whose commit failed or went unanswered. Gives its outcome if this claim did record one, a refusal if the
 * claim is stale, and undefined if the step is still to be recorded. A refusal is added to the history.
 */
export function* explainFailure(claim: Claim, name: string): Operation<StoredStep | Refusal | undefined> {
  // This lock waits for a commit that is still under way.
  const lock = q<
    Claim & { state: TaskState }
  >`select owner, fence, state from watchbill.tasks where seq = ${claim.seq} for update`;
  const recorded = readFinalStep(claim, name);
  const isRefused = q`
    ${hasAny(q`from watchbill.tasks t where t.seq = r.task`)} and not ${IS_HELD} and (${readFinalStep(claim, name, q`1`)}) is null`;
  const rowsOf = yield* atomicallyByQuery([
    lock,
    recorded,
    ...addToHistory([{ claim, kind: "refused", step: name }], isRefused),
  ]);
  const [[task], [step]] = [rowsOf(lock), rowsOf(recorded)];
  if (step) return step;
  return task?.owner === claim.owner && task.fence === claim.fence ? undefined : { refused: true, state: task?.state };
}

/** Children are made in the transaction that records their ids, so a replay never makes them again. */
export function* recordSpawn(record: StepRecord, children: EnqueueRequest): Operation<Announced<StoredStep>> {
  const { hints } = yield* enqueueAll(children, { alongside: (condition) => recordOrAbort([record], { condition }) });
  return { result: asStored(record), hints };
}

/** Many spawns in two statements. One that gives undefined is left for `recordSpawn`. */
export function* recordSpawns(
  spawns: readonly { readonly record: StepRecord; readonly children: EnqueueRequest }[],
): Operation<Announced<(StoredStep | undefined)[]>> {
  const records = spawns.map(({ record }) => record);
  const rows = spawns.map(({ children: { tasks } }) => ({ childId: tasks[0]?.id, childNonce: tasks[0]?.nonce }));
  const [steps, crashes] = recordOrAbort(records, {
    condition: hasAny(q`from watchbill.tasks c where c.id = r.child_id and c.nonce = r.child_nonce`),
    details: { rows, columns: { childId: "text", childNonce: "int" } },
  });
  const { result, hints } = yield* enqueueTogether(
    spawns.map(({ children }) => children),
    [steps, crashes],
  );
  return { result: records.map((record, index) => result[index] && asStored(record)), hints };
}

const PAGE = { steps: 5000, bytes: 8_000_000 } as const;
/** SQLite copies every row that passes through a window function into memory, so larger values are looked up afterwards. */
const SMALL_VALUE_BYTES = 1000;

/**
 * Gives resumed tasks their steps. Call it after the claim has committed: no earlier holder can then add one. It leaves out a
 * task whose claim has ended since. A deletion or a new round may have removed its steps, and its handler would run them again.
 */
export function* loadSteps(tasks: readonly ClaimedTask[]): Operation<ClaimedTask[]> {
  const resumed = tasks.filter(({ fence }) => fence > 1);
  const findStale = q<{ task: number }>`
    select r.task from ${table(resumed.map(claimRow), CLAIM_COLUMNS)} r
    where (select t.fence from watchbill.tasks t where t.seq = r.task and t.owner = r.holder and t.fence = r.held) is null`;
  const stale = new Set<number>();
  const stepsBySeq = new Map(resumed.map(({ seq }) => [seq, [] as StoredStep[]]));
  let remaining = [...stepsBySeq.keys()].sort((a, b) => a - b);
  let after = { task: 0, name: "" };
  while (remaining.length > 0) {
    const readPage = q<StoredStep & { task: number; candidates: number }>`
      select task, name, kind, status, failures, position, wake_at, fence, candidates,
        case when bytes <= ${SMALL_VALUE_BYTES} then small_value
          else (select s.value from watchbill.steps s where s.task = sized.task and s.name = sized.name) end as value
      from (
        select *, count(*) over () as candidates,
          sum(bytes) over (order by task, name rows between unbounded preceding and 1 preceding) as bytes_before
        from (
          select task, name, kind, status, failures, position, wake_at, fence, coalesce(octet_length(value), 0) as bytes,
            case when octet_length(value) <= ${SMALL_VALUE_BYTES} then value end as small_value
          from watchbill.steps where task ${isIn(remaining)} and (task > ${after.task} or name > ${after.name})
          order by task, name limit ${PAGE.steps}) page) sized
      where coalesce(bytes_before, 0) < ${PAGE.bytes} order by task, name`;
    // A claim that still holds after the read has held throughout it.
    const [rows, staleRows] = yield* atomically([readPage, findStale]);
    for (const { task } of staleRows) stale.add(task);
    for (const row of rows) stepsBySeq.get(row.task)?.push(row);
    const last = rows.at(-1);
    if (!last || (rows.length === last.candidates && rows.length < PAGE.steps)) break;
    after = last;
    remaining = remaining.filter((seq) => seq >= last.task);
  }
  return tasks
    .filter(({ seq }) => !stale.has(seq))
    .map((task) => ({ ...task, steps: stepsBySeq.get(task.seq) ?? task.steps }));
}
