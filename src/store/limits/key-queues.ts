import type { LimitedClaimRequest } from "../contract.js";
import { table } from "../sql/batch.js";
import { ADDRESS, consume, hasAny, isIn, isKey, joinFirstRows, NOW } from "../sql/fragments.js";
import { IS_IN_KEY_QUEUE } from "../sql/indexes.js";
import type { Optional } from "../sql/operation.js";
import { type Query, q } from "../sql/query.js";
import { gatherFirst } from "./batches.js";
import { type Candidate, candidateColumns, mayStart } from "./candidates.js";
import { allowanceOf, hasOverride, overrideOf } from "./overrides.js";
import { pausedUntil } from "./pauses.js";
import { PLACES } from "./running.js";
import { SlidingWindow, stampedNow } from "./sliding-window.js";

// A key queue is the line of tasks that share one key. They start in the order of their `seq`: that is where a key's order
// is kept. A queue is open, and has a `turn`, only while it may have something to start. Whatever could change that marks
// the key as dirty, so a claim costs the same however many tasks are held back.

const OPENED_AT_ONCE = 5000;
const MARKS_AT_ONCE = 25_000;

/** The `where` conditions for the tasks `t` of one key queue. */
export const isOfKey = (name: string, key: string | Query): Query =>
  q`t.name ${isKey(q`${name}`)} and t.key = ${key} and t.key is not null and ${IS_IN_KEY_QUEUE}`;

const HAS_STATE = {
  waiting: q`t.state = 'waiting'`,
  // Given an equality, PostgreSQL may read the index of all running or all scheduled tasks, once for each key.
  running: q`t.state < 'scheduled'`,
  scheduled: q`t.state > 'running' and t.state < 'waiting'`,
};

export const isInKeyQueue = (name: string, key: string | Query, state: keyof typeof HAS_STATE): Query =>
  q`${isOfKey(name, key)} and ${HAS_STATE[state]}`;

export const countRunningOfKey = (name: string, key: string | Query, hasBatches = true): Query =>
  q`(select ${hasBatches ? PLACES : q`count(*)`} from watchbill.tasks t where ${isInKeyQueue(name, key, "running")})`;

export const countAwaitingRetry = (name: string, key: string | Query): Query =>
  q`(select count(*) from watchbill.tasks t where ${isInKeyQueue(name, key, "scheduled")} and t.fence > 0)`;

/** How many of a key's places are taken. In a key that runs one task at a time, one that awaits a retry keeps its place. */
export const busyOf = (concurrency: number | undefined, running: number, awaitingRetry: number): number =>
  running + (concurrency === 1 ? awaitingRetry : 0);

/** A queue has the rank of the task that it would start next. */
const rankOfNext = (name: string, key: Query): Query =>
  q`coalesce((select t.rank from watchbill.tasks t where ${isInKeyQueue(name, key, "waiting")} order by t.name, t.state, t.seq limit 1), 0)`;

const lastTurn = (name: string): Query => q`(select turn from watchbill.limit_states where name = ${name})`;

/** A name's dirty keys, oldest first. */
export const dirtyKeys = (name: string | Query): Query =>
  q`from watchbill.dirty_keys where name ${isKey(q`${name}`)} order by name, seq`;
const dueQueues = (name: string | Query): Query =>
  q`from watchbill.key_queues where name = ${name} and wake_at <= ${NOW} order by wake_at`;

export const hasOpenQueues = (name: string | Query): Query =>
  hasAny(q`from watchbill.key_queues where name = ${name} and turn is not null order by rank, turn`);
export const hasQueuesToOpen = (name: string | Query): Query =>
  q`(${hasAny(dirtyKeys(name))} or ${hasAny(dueQueues(name))})`;

/** Marks as dirty the keys that have a waiting task, and whose queues would open by themselves within `ms`. */
export function markRestingKeysDirty(name: string, ms: number): Query {
  const hasWaiting = hasAny(q`from watchbill.tasks t where ${isInKeyQueue(name, q`l.key`, "waiting")}`);
  return q`
    insert into watchbill.dirty_keys (name, key) select l.name, l.key from watchbill.key_queues l
    where l.name = ${name} and l.wake_at <= ${NOW} + ${ms} and ${hasWaiting}`;
}

/**
 * Opens a batch of the queues whose time has come, or whose keys are dirty. Each notes `token` as what opened it, so that
 * a claim which read the queue earlier does not close it.
 */
export function openKeyQueues(name: string, token: string): Query[] {
  const isLocked = q`(select opened_by from watchbill.limit_states where name = ${name}) = ${token}`;
  const open = (keys: Query, turnsBack: number): Query => q`
    insert into watchbill.key_queues as l (name, key, turn, opened_by, rank)
    select ${name}, r.key, ${lastTurn(name)} - ${turnsBack} + row_number() over (order by r.place, r.key), ${token},
      ${rankOfNext(name, q`r.key`)}
    from (${keys}) r where ${isLocked} on conflict (name, key) do update
    set turn = coalesce(l.turn, excluded.turn), opened_by = excluded.opened_by, rank = excluded.rank, wake_at = null`;
  // A backlog leaves many marks for each key, so later marks of the same keys go too.
  const marks = q`
    select address from (select ${ADDRESS} as address, key ${dirtyKeys(name)} limit ${MARKS_AT_ONCE}) marks
    where (key in (select key ${dirtyKeys(name)} limit ${OPENED_AT_ONCE})) is true`;
  const oldestMarks = q`${ADDRESS} ${isIn(marks)} and ${isLocked}`;
  return [
    // The name's row is the lock for its queues. An idle claim does not take it, and so has nothing to flush to disk.
    q`update watchbill.limit_states set turn = turn + ${2 * OPENED_AT_ONCE}, opened_by = ${token}
      where name = ${name} and ${hasQueuesToOpen(name)}`,
    open(q`select key, wake_at as place ${dueQueues(name)} limit ${OPENED_AT_ONCE}`, 2 * OPENED_AT_ONCE),
    ...consume("watchbill.dirty_keys", oldestMarks, (marks) =>
      open(q`select key, min(seq) as place from ${marks} marks group by key`, OPENED_AT_ONCE),
    ),
  ];
}

export interface KeyQueue {
  readonly key: string;
  readonly rank: number;
  readonly openedBy: string;
  /** What `setLimit` had stored for the key when the queue was read. */
  readonly override: string | null;
  readonly starts: SlidingWindow;
  readonly pausedUntil: number;
  /** The first waiting tasks, as many as the key's limits would let start. */
  readonly heads: readonly Candidate[];
  /** Whether the limits would let tasks behind those start too. */
  readonly hasMore: boolean;
  /** When a batch that is not full will have waited long enough. */
  readonly batchAt: number | undefined;
}

type Nullable<Row> = { readonly [Column in keyof Row]: Row[Column] | null };

/** An open queue with one of its first tasks, or with none. */
interface QueueRow extends Nullable<Candidate> {
  readonly key: string;
  readonly queueRank: number;
  readonly turn: number;
  readonly openedBy: string;
  readonly starts: string | null;
  readonly pausedUntil: number;
  readonly override: string | null;
  readonly running: number;
  readonly awaitingRetry: number;
  readonly share: number;
}

/** Reads the first `count` open queues. It is one statement, so a task that has left `running` is seen with the retry or pause that it left. */
export function readKeyQueues(request: LimitedClaimRequest, count: number, wanted: number): Query<QueueRow> {
  const { name, limits, minPriority } = request;
  const open = q`
    from watchbill.key_queues l where l.name = ${name} and l.turn is not null
      ${minPriority === undefined ? q`` : q`and l.rank <= ${-minPriority}`} order by l.rank, l.turn`;
  const best = q`select count(*) from (select l.rank ${open} limit ${count}) firsts where rank = (select l.rank ${open} limit 1)`;
  // The queues of the best rank divide the wanted tasks among them.
  const isSerial = limits.concurrencyPerKey === 1;
  const evenShare = q`coalesce((${wanted - 1} / nullif((${best}), 0)) + 1, 1)`;
  const share = limits.batching ? q`${limits.batching.max}` : isSerial ? q`1` : evenShare;
  const heads = q`where ${isInKeyQueue(name, q`r.key`, "waiting")} order by t.name, t.state, t.seq limit (select ${share})`;
  const mayBeSerial = isSerial ? q`true` : hasOverride(name, q`l.key`);
  return q`
    select r.*, (select ${share}) as share, ${candidateColumns("head", request, request.prefetch > 0)} from (
      select l.key, l.rank as queue_rank, l.turn, l.opened_by, l.starts, ${pausedUntil(name, q`l.key`)} as paused_until,
        ${overrideOf("task", name, q`l.key`)} as override,
        ${countRunningOfKey(name, q`l.key`, limits.batching !== undefined)} as running,
        case when ${mayBeSerial} then ${countAwaitingRetry(name, q`l.key`)} else 0 end as awaiting_retry
      ${open} limit ${count}) r
    ${joinFirstRows("watchbill.tasks", "head", heads)}`;
}

/** The queues in the order of their turns. No task after `lastSeq` may start. */
export function toKeyQueues(
  rows: readonly QueueRow[],
  request: LimitedClaimRequest,
  now: number,
  lastSeq: number,
): KeyQueue[] {
  const { limits, version, padsThrottles } = request;
  const declared = { concurrency: limits.concurrencyPerKey, throttle: limits.throttlePerKey };
  const byKey = new Map<string, { row: QueueRow; waiting: Candidate[] }>();
  for (const row of rows.toSorted(
    (a, b) => a.queueRank - b.queueRank || a.turn - b.turn || (a.seq ?? 0) - (b.seq ?? 0),
  )) {
    const queue = byKey.get(row.key) ?? { row, waiting: [] };
    byKey.set(row.key, queue);
    if (row.seq !== null) queue.waiting.push(row as Candidate);
  }
  return Array.from(byKey.values(), ({ row, waiting }) => {
    const { key, queueRank: rank, openedBy, pausedUntil, share } = row;
    const { concurrency, throttle } = allowanceOf(declared, row.override, padsThrottles);
    const starts = new SlidingWindow(row.starts, throttle, now);
    const busy = busyOf(concurrency, row.running, row.awaitingRetry);
    const room = pausedUntil > now ? 0 : Math.max(0, Math.min(starts.room, (concurrency ?? Infinity) - busy));
    const queue = { key, rank, openedBy, override: row.override, starts, pausedUntil };
    if (limits.batching && room > 0) {
      const { ready, nextAt } = gatherFirst(waiting, limits.batching, now, (task) => mayStart(task, version, lastSeq));
      const isMoreWaiting = waiting.length === share || waiting.length > (ready[0]?.members?.length ?? Infinity);
      return { ...queue, heads: ready, hasMore: room > 1 && isMoreWaiting, batchAt: nextAt };
    }
    // A prefetched task would use up a start, and might then not run.
    const heads = waiting.slice(0, room).map((task) => (throttle ? { ...task, mayPrefetch: 0 } : task));
    return { ...queue, heads, hasMore: waiting.length === share && room > share, batchAt: undefined };
  });
}

/** A queue's next task has changed since its rank was written, as by a cancel whose mark has yet to be read. */
export const isMisranked = ({ heads, rank }: KeyQueue): boolean => (heads[0]?.rank ?? rank) !== rank;

export interface QueueUpdate {
  readonly key: string;
  readonly openedBy: string;
  readonly staysOpen: boolean;
  readonly wakeAt: number | undefined;
  readonly starts: string | null;
}

/** What becomes of a queue from which `taken` tasks are claimed. */
export function afterTaking(queue: KeyQueue, taken: number, now: number): QueueUpdate {
  const { key, openedBy, starts, heads, hasMore, pausedUntil, batchAt } = queue;
  starts.add(taken);
  const wakeAt = pausedUntil > now ? pausedUntil : (batchAt ?? starts.easesAt);
  return { key, openedBy, staysOpen: taken < heads.length || hasMore, wakeAt, starts: starts.toStored() };
}

/** Sends open queues to the back, and closes the others. The name's `turn` must have been raised by their number. */
export function saveKeyQueues(
  name: string,
  updates: readonly QueueUpdate[],
  now: number,
  condition: Query,
): Optional[] {
  if (updates.length === 0) return [];
  const rows = updates.map((update, index) => ({ ...update, name, turnsBack: updates.length - 1 - index }));
  const batch = table(rows, {
    name: "text",
    key: "text",
    openedBy: "text",
    staysOpen: "int",
    wakeAt: "int",
    starts: "text",
    turnsBack: "int",
  });
  const isOpen = q`(r.stays_open = 1 or l.opened_by <> r.opened_by)`;
  const closing = updates.filter(({ staysOpen, wakeAt }) => !staysOpen && wakeAt === undefined);
  return [
    closing.length > 0 &&
      q`delete from watchbill.key_queues where ${condition} and ${ADDRESS} ${isIn(q`
        select (select l.${ADDRESS} from watchbill.key_queues l where l.name = ${name} and l.key = r.key and l.opened_by = r.opened_by)
        from ${table(closing, { key: "text", openedBy: "text" })} r`)}`,
    q`update watchbill.key_queues as l
      set starts = ${stampedNow(q`r.starts`, now)}, turn = case when ${isOpen} then ${lastTurn(name)} - r.turns_back end,
        wake_at = case when not ${isOpen} then r.wake_at end,
        rank = case when ${isOpen} then ${rankOfNext(name, q`r.key`)} else 0 end
      from ${batch} r where l.name ${isKey(q`r.name`)} and l.key ${isKey(q`r.key`)} and ${condition}`,
  ];
}
