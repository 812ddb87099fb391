import TinyQueue from "tinyqueue";
import { CRASHES_TO_SUSPECT, type LimitedClaimRequest } from "../contract.js";
import { mayPrefetch } from "../queue/take.js";
import { flag } from "../sql/fragments.js";
import { literal, type Query, q } from "../sql/query.js";

/** A waiting task, as a limited claim reads it before it chooses. */
export interface Candidate {
  readonly seq: number;
  readonly rank: number;
  readonly fence: number;
  readonly version: number;
  readonly crashes: number;
  readonly failures: number;
  readonly runAt: number;
  readonly isFree: number;
  readonly mayPrefetch: number;
  /** The size of its input, which is read only for batches. */
  readonly bytes: number;
  /** For a batch: all of its tasks, beginning with this one. */
  readonly members?: readonly Candidate[];
}

/** False while a caller's open transaction has locked the task by coalescing into it. No other lock is held for long. */
export function isFree(alias: string): Query {
  const task = literal(alias);
  return q`(${task}.coalesce_key is null
    or (select 1 from watchbill.tasks probe where probe.seq = ${task}.seq for update skip locked) is not null)`;
}

export function candidateColumns(
  alias: string,
  { limits }: Pick<LimitedClaimRequest, "limits">,
  forPrefetch = false,
): Query {
  const task = literal(alias);
  return q`${task}.seq, ${task}.rank, ${task}.fence, ${task}.version, ${task}.crashes, ${task}.failures, ${task}.run_at,
    ${flag(isFree(alias))} as is_free, ${limits.batching ? q`octet_length(${task}.input)` : 0} as bytes,
    ${forPrefetch ? flag(mayPrefetch(task)) : 0} as may_prefetch`;
}

/** `version` is the node's, and no task after `lastSeq` may start. */
export const mayStart = (task: Candidate, version: number, lastSeq: number): boolean =>
  task.version <= version && task.seq <= lastSeq && task.isFree === 1;

interface Line {
  readonly rank: number;
  readonly heads: readonly Candidate[];
  readonly hasMore: boolean;
}

export interface PickLimits {
  readonly slots: number;
  readonly prefetch: number;
  readonly maySuspect: boolean;
  /** No task after this `seq` may start. */
  readonly lastSeq: number;
  /** Whether there are open queues that were not read. */
  readonly hasUnread: boolean;
}

/** Chooses tasks from key queues: by priority, and then one from each queue in turn. No task overtakes another of its key. */
export function pickInTurns<Queue extends Line>(
  queues: readonly Queue[],
  request: Pick<LimitedClaimRequest, "version" | "minPriority">,
  limits: PickLimits,
): { queue: Queue; task: Candidate }[] {
  const fronts = queues.flatMap((queue, place) =>
    queue.heads[0] ? [{ queue, task: queue.heads[0], round: 0, place }] : [],
  );
  const heap = new TinyQueue(fronts, (a, b) => a.task.rank - b.task.rank || a.round - b.round || a.place - b.place);
  const picks: { queue: Queue; task: Candidate }[] = [];
  let { maySuspect } = limits;
  // Tasks that were not read may be better than any beyond this rank, and the next claim will see them.
  const unreadRank = limits.hasUnread ? queues.at(-1)?.rank : undefined;
  let worstRank = Math.min(unreadRank ?? Infinity, -(request.minPriority ?? -Infinity));
  for (let next = heap.pop(); next && next.task.rank <= worstRank; next = heap.pop()) {
    const { queue, task, round } = next;
    const isPrefetch = picks.length >= limits.slots;
    if (picks.length === limits.slots + limits.prefetch || (isPrefetch && !task.mayPrefetch)) break;
    if (!mayStart(task, request.version, limits.lastSeq)) continue;
    if (task.crashes >= CRASHES_TO_SUSPECT) {
      if (!maySuspect) continue;
      maySuspect = false;
    }
    picks.push({ queue, task });
    const following = queue.heads[round + 1];
    if (following) heap.push({ ...next, task: following, round: round + 1 });
    else if (queue.hasMore) worstRank = Math.min(worstRank, task.rank);
  }
  return picks;
}
