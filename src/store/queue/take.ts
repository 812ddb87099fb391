import type { ClaimedTask } from "../contract.js";
import { NOW } from "../sql/fragments.js";
import { type Query, q } from "../sql/query.js";

// The statement that every kind of claim ends with.

/** A task is prefetched only if its input and its recorded steps are each at most this large. */
const MAX_PREFETCHED_BYTES = 8192;
const MAX_PREFETCHED_STEPS = 32;

/** A crash is not counted against a prefetched task. So a task that has been through a takeover is never prefetched. */
export const mayPrefetch = (task: Query): Query => q`
  ${task}.moved = 0 and octet_length(${task}.input) <= ${MAX_PREFETCHED_BYTES} and (${task}.fence = 0 or (
    select count(*) <= ${MAX_PREFETCHED_STEPS} and coalesce(sum(bytes), 0) <= ${MAX_PREFETCHED_BYTES} from (
      select octet_length(s.value) as bytes from watchbill.steps s where s.task = ${task}.seq limit ${MAX_PREFETCHED_STEPS + 1}
    ) sizes))`;

type Ranked = Pick<TakenRow, "rank" | "seq">;
export const byQueueOrder = (a: Ranked, b: Ranked): number => (a.rank ?? 0) - (b.rank ?? 0) || a.seq - b.seq;

/** A column is null where it has its usual value, because a null costs nothing to send or to parse. */
export interface TakenRow
  extends Pick<
    ClaimedTask,
    "seq" | "id" | "input" | "runAt" | "startedAt" | "key" | "parent" | "meta" | "trace" | "busySteps" | "retriedFence"
  > {
  readonly name: string;
  readonly rank: number | null;
  readonly fence: number | null;
  readonly version: number | null;
  readonly attempts: number | null;
  readonly failures: number | null;
  readonly crashes: number | null;
  readonly scheduledAt: number | null;
  readonly round: number | null;
  readonly streamFrom: number | null;
}

interface TakeOptions {
  /** A batch that `which` and the other options see as `r`. */
  readonly from?: Query;
  readonly isPrefetched?: Query;
  readonly batch?: Query;
  readonly sharedLimit?: string | undefined;
}

/** Starts a new claim on the tasks `t` that match `which`. The transaction must hold the owner's lease, with `holdsLease`. */
export function take(owner: string, which: Query, options: TakeOptions = {}): Query<TakenRow> {
  const { from, isPrefetched = q`0`, batch, sharedLimit } = options;
  return q`
    update watchbill.tasks as t
    set state = 'running', owner = ${owner}, ran_on = ${owner}, fence = fence + 1, started_at = ${NOW},
      attempts = attempts + 1 - resuming, resuming = 0, prefetched = ${isPrefetched}, coalesce_key = null,
      batch = ${batch}, shared_limit = ${sharedLimit}
    ${from ? q`from ${from} r` : q``} where ${which}
    returning seq, id, name, input, run_at, started_at, key, parent, meta, trace_context as trace, busy_steps,
      retried_fence, stream_from, nullif(round, 0) as round, nullif(rank, 0) as rank,
      nullif(fence, 1) as fence, nullif(version, 1) as version, nullif(attempts, 1) as attempts,
      nullif(failures, 0) as failures, nullif(crashes, 0) as crashes, nullif(scheduled_at, run_at) as scheduled_at`;
}

const NO_STEPS: ClaimedTask["steps"] = [];

export function toClaimedTask(owner: string, row: TakenRow, batch?: number): ClaimedTask {
  return {
    seq: row.seq,
    owner,
    fence: row.fence ?? 1,
    priority: row.rank === null ? 0 : -row.rank,
    batch,
    id: row.id,
    name: row.name,
    input: row.input,
    version: row.version ?? 1,
    attempts: row.attempts ?? 1,
    failures: row.failures ?? 0,
    crashes: row.crashes ?? 0,
    key: row.key,
    parent: row.parent,
    meta: row.meta,
    trace: row.trace,
    busySteps: row.busySteps,
    retriedFence: row.retriedFence,
    round: row.round ?? 0,
    hasStream: row.streamFrom !== null,
    scheduledAt: row.scheduledAt ?? row.runAt,
    runAt: row.runAt,
    startedAt: row.startedAt,
    steps: NO_STEPS,
  };
}
