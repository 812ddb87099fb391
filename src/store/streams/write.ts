import {
  BYTES_PER_ENTRY,
  type Claim,
  claimKey,
  MAX_STREAM_BYTES,
  type NewStreamEntry,
  type StepOutput,
  type StreamEnd,
} from "../contract.js";
import { type Announced, streamHint } from "../hints.js";
import { CLAIM_COLUMNS, claimRow, IS_HELD, JOIN_HELD } from "../queue/fence.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";

// Only the holder of a task's claim appends to its stream, one batch at a time, and it chooses the positions. So entries
// commit in the order of their positions, and a reader that has seen one has missed none before it.
//
// When a step is to run again, a reset is appended, and the same commit deletes the chunks of the step's earlier run.

export interface Append {
  readonly claim: Claim;
  readonly entries: readonly NewStreamEntry[];
}

/** The position of a task's last entry, or 0. That entry is never deleted while the task exists. */
export const lastPosition = (task: Query): Query =>
  q`coalesce((select e.position from watchbill.chunks e where e.task = ${task} order by e.position desc limit 1), 0)`;

/** Appends to many streams, and says of each whether its claim was still held. */
export function* appendToStreams(unordered: readonly Append[]): Operation<Announced<boolean[]>> {
  // Sorted, because the tasks' rows are locked in this order.
  const appends = unordered.toSorted((a, b) => a.claim.seq - b.claim.seq);
  const heldAmong = (among: readonly Append[], columns: Query) =>
    q<Pick<Claim, "seq" | "fence">>`
      select ${columns} from ${table(
        among.map(({ claim }) => claimRow(claim)),
        CLAIM_COLUMNS,
      )} r where ${IS_HELD}`;
  const beginning = appends.filter(({ entries }) => entries.some(({ isFirst }) => isFirst));
  const [held] = yield* atomically([
    heldAmong(appends, q`r.task as seq, r.held as fence`),
    insertEntries(appends),
    beginning.length > 0 &&
      q`update watchbill.tasks set stream_from = 0 where seq ${isIn(heldAmong(beginning, q`r.task`))} and stream_from is null`,
    ...appends.flatMap((append) =>
      append.entries.flatMap(({ resets, position }) =>
        resets
          ? q`delete from watchbill.chunks
              where task = ${append.claim.seq} and position >= ${resets.from} and position < ${position}
                and step = ${resets.step} and reset_from is null and (${heldAmong([append], q`1`)}) is not null`
          : [],
      ),
    ),
  ]);
  const accepted = new Set(held.map(claimKey));
  return {
    result: unordered.map(({ claim }) => accepted.has(claimKey(claim))),
    hints: held.length > 0 ? [streamHint(held.map(({ seq }) => seq))] : [],
  };
}

/** Entries that are not past the end are a repeat. Inserting those could bring back chunks that a reset has deleted. */
function insertEntries(appends: readonly Append[]): Query {
  const rows = appends.flatMap(({ claim: { seq: task, owner: holder, fence: held }, entries }) =>
    entries.map(({ position, step, roundSize, value, isFirst = false, resets }) => {
      return { task, holder, held, position, step, roundSize, value, isFirst, resetFrom: resets?.from };
    }),
  );
  const batch = table(rows, {
    ...CLAIM_COLUMNS,
    position: "int",
    step: "text",
    roundSize: "int",
    value: "text",
    isFirst: "int",
    resetFrom: "int",
  });
  // Looking up the last position instead would pass over all that this statement has inserted, once for each entry.
  const isRepeat = hasAny(q`from watchbill.chunks c where c.task = r.task and c.position >= r.position`);
  return q`
    insert into watchbill.chunks (task, position, reset_from, round, round_size, is_first, step, value)
    select r.task, r.position, r.reset_from, t.continuations, r.round_size, r.is_first, r.step, r.value
    from ${batch} r cross join watchbill.tasks t where ${JOIN_HELD} and not ${isRepeat}`;
}

export function* openStream(task: number): Operation<StreamEnd> {
  const roundFrom = q`(select t.stream_from from watchbill.tasks t where t.seq = ${task})`;
  const hasOutcome = hasAny(q`
    from watchbill.steps s where s.task = c.task and s.name = c.step and s.status in ('done', 'failed')`);
  const [[last], abandoned] = yield* atomically([
    q<Omit<StreamEnd, "abandoned">>`
      select position, case when position > ${roundFrom} then round_size else 0 end as round_size
      from watchbill.chunks where task = ${task} order by position desc limit 1`,
    q<Omit<StepOutput, "from"> & { position: number }>`
      select c.step, c.position, (
        select cast(sum(octet_length(e.value) + ${BYTES_PER_ENTRY}) as bigint) from watchbill.chunks e
        where e.task = c.task and e.position >= c.position and e.step = c.step) as bytes
      from watchbill.chunks c where c.task = ${task} and c.is_first = 1 and c.position > ${roundFrom} and not ${hasOutcome}
      order by c.position`,
  ]);
  return {
    position: last?.position ?? 0,
    roundSize: last?.roundSize ?? 0,
    abandoned: abandoned.map(({ step, position, bytes }) => ({ step, from: position, bytes })),
  };
}

/** For the task `t` whose round ends: the new value of its `stream_from`. */
export const NEXT_STREAM_FROM = q`case when t.stream_from is not null then ${lastPosition(q`t.seq`)} end`;

/** The position up to which the entries of the task `t` are deleted. It is negative while none are. */
export const TRIMMED_TO = q`t.stream_from - ${MAX_STREAM_BYTES}`;

/** Deletes the oldest entries of earlier rounds. That is at most as much as the round which has just ended had added. */
export function trimStream(task: number): Query {
  return q`
    delete from watchbill.chunks
    where task = ${task} and position <= (select ${TRIMMED_TO} from watchbill.tasks t where t.seq = ${task})`;
}
