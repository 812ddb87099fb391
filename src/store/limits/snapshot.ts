import type { Allowance, LimitedClaimRequest, LimitedClaimResult } from "../contract.js";
import { type Cursor, firstReady } from "../queue/ready-queue.js";
import { flag, NOW } from "../sql/fragments.js";
import { IS_PLAIN, IS_SUSPECT } from "../sql/indexes.js";
import { atomicallyByQuery, onlyRow } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { type Candidate, candidateColumns, isFree } from "./candidates.js";
import {
  hasQueuesToOpen,
  type KeyQueue,
  markRestingKeysDirty,
  openKeyQueues,
  readKeyQueues,
  toKeyQueues,
} from "./key-queues.js";
import { allowanceOf, hasOverride, overrideOf } from "./overrides.js";
import { isPaused } from "./pauses.js";
import { countRunning } from "./running.js";
import { addSharedLimit, readSharedLimit, SharedRoom } from "./shared-limits.js";
import { findFirstUnkeyed, readUnkeyed } from "./unkeyed.js";

const MIN_QUEUES_AT_ONCE = 64;
/** About how many tasks a claim reads to make batches of. */
const BATCHED_AT_ONCE = 1000;
/** Most keys have far fewer tasks than a large `max`, so a claim reads this many key queues if it could start so many batches. */
const MIN_BATCHED_QUEUES = 8;

interface NameState {
  readonly now: number;
  /** The token of the name's latest claim. */
  readonly claimedBy: string;
  readonly starts: string | null;
  readonly override: string | null;
  readonly isPaused: number;
  readonly running: number;
  readonly hasQueuesToOpen: number;
  readonly nextQueueAt: number | null;
}

/** All that a limited claim chooses by. */
export interface Snapshot extends NameState {
  readonly allowance: Allowance;
  readonly shared: SharedRoom | undefined;
  readonly suspects: readonly Candidate[];
  readonly queues: readonly KeyQueue[];
  readonly hasUnreadQueues: boolean;
  /** Tasks with no key, under a name that has none. */
  readonly plain: readonly Candidate[];
  readonly hasUnreadPlain: boolean;
  /** Tasks that have yet to be given their keys. */
  readonly unkeyed: NonNullable<LimitedClaimResult["unkeyed"]>;
  /** No task after this `seq` may start. */
  readonly firstUnkeyed: number;
}

/** One round trip, which also opens the key queues that may have something to start. */
export function* readSnapshot(
  request: LimitedClaimRequest,
  token: string,
  cursors: readonly Cursor[],
): Operation<Snapshot> {
  const { name, limits, slots, prefetch } = request;
  const { batching, shared } = limits;
  const mayBeBounded = limits.concurrency ? q`true` : hasOverride(name);
  const state = q<NameState>`
    select ${NOW} as now, claimed_by, starts, ${overrideOf("task", name)} as override, ${flag(isPaused(name))} as is_paused,
      case when ${mayBeBounded} then ${countRunning(q`name = ${name}`)} else 0 end as running,
      ${flag(hasQueuesToOpen(name))} as has_queues_to_open,
      (select wake_at from watchbill.key_queues where name = ${name} and wake_at is not null order by wake_at limit 1) as next_queue_at
    from watchbill.limit_states where name = ${name}`;
  const batchesAtOnce = batching && Math.ceil(BATCHED_AT_ONCE / batching.max);
  const places = Math.min(slots, limits.concurrency ?? Infinity, shared?.concurrency ?? Infinity);
  const queuesAtOnce = batchesAtOnce
    ? Math.max(batchesAtOnce, Math.min(places, MIN_BATCHED_QUEUES))
    : Math.max(MIN_QUEUES_AT_ONCE, slots + prefetch);
  const plainAtOnce = Math.min(slots, batchesAtOnce ?? slots) * (batching?.max ?? 1);
  const columns = candidateColumns("tasks", request);
  const free = { ...request, condition: isFree("tasks") };
  const suspects = request.maySuspect && firstReady<Candidate>(columns, free, IS_SUSPECT, 1);
  const queues = readKeyQueues(request, queuesAtOnce, slots + prefetch);
  const plain = !limits.keyed && firstReady<Candidate>(columns, { ...free, cursors }, IS_PLAIN, plainAtOnce);
  const unkeyed = limits.keyed && readUnkeyed(request);
  const sharedState = shared !== undefined && readSharedLimit(shared);
  // Read on both sides of the queues, because a task may be given its key, or be enqueued without one, in between.
  const barriers = limits.keyed ? [findFirstUnkeyed(name), findFirstUnkeyed(name)] : [];
  const [before = false, after = false] = barriers;
  const rowsOf = yield* atomicallyByQuery([
    request.reopensWithinMs !== undefined && markRestingKeysDirty(name, request.reopensWithinMs),
    ...openKeyQueues(name, token),
    shared !== undefined && addSharedLimit(shared),
    state,
    sharedState,
    suspects,
    before,
    queues,
    after,
    plain,
    unkeyed,
  ]);
  const nameState = onlyRow(rowsOf(state));
  const firstUnkeyed = Math.min(...barriers.map((barrier) => onlyRow(rowsOf(barrier)).seq ?? Infinity));
  const keyQueues = toKeyQueues(rowsOf(queues), request, nameState.now, firstUnkeyed);
  return {
    ...nameState,
    allowance: allowanceOf(limits, nameState.override, request.padsThrottles),
    shared: shared && new SharedRoom(shared, onlyRow(rowsOf(sharedState)), request, nameState.now),
    suspects: rowsOf(suspects),
    queues: keyQueues,
    hasUnreadQueues: keyQueues.length === queuesAtOnce,
    plain: rowsOf(plain),
    hasUnreadPlain: rowsOf(plain).length === plainAtOnce,
    unkeyed: rowsOf(unkeyed),
    firstUnkeyed,
  };
}
