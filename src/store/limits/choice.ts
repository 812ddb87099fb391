import type { LimitedClaimRequest } from "../contract.js";
import { gather } from "./batches.js";
import { type Candidate, pickInTurns } from "./candidates.js";
import { afterTaking, isMisranked, type KeyQueue, type QueueUpdate } from "./key-queues.js";
import { SlidingWindow } from "./sliding-window.js";
import type { Snapshot } from "./snapshot.js";

export type Picked = Candidate & { readonly key?: string };

export interface Choice {
  /** A suspect, and tasks or batches from key queues, in the order in which to start them. */
  readonly picked: readonly Picked[];
  readonly plain: readonly Candidate[];
  readonly updates: readonly QueueUpdate[];
  readonly starts: SlidingWindow;
  /** Whether something would have started but for the shared limit. */
  readonly lacksSharedPlace: boolean;
  /** When another claim may find more, if that is known. */
  readonly againAt: number | undefined;
}

/** Decides what a limited claim takes, and counts those starts in the windows. */
export function choose(request: LimitedClaimRequest, snapshot: Snapshot): Choice {
  const { batching } = request.limits;
  const { now, queues, suspects, allowance, shared, hasUnreadQueues: hasUnread } = snapshot;
  const starts = new SlidingWindow(snapshot.starts, allowance.throttle, now);
  const ownRoom = snapshot.isPaused ? 0 : Math.min(starts.room, (allowance.concurrency ?? Infinity) - snapshot.running);
  const allowed = Math.min(ownRoom, shared?.room ?? Infinity);
  const slots = Math.min(request.slots, allowed);
  const { ready, nextAt } = batching ? gather(snapshot.plain, batching, now) : { ready: snapshot.plain };
  const mayOpenMore = snapshot.hasQueuesToOpen === 1 || snapshot.unkeyed.length > 0;
  const againAt = (hasMore: boolean, updates: readonly QueueUpdate[]): number | undefined => {
    if (mayOpenMore || hasMore) return now;
    const usedUp = [starts, shared?.starts].flatMap((window) => (window?.room === 0 && window.easesAt) || []);
    if (usedUp.length > 0) return Math.max(...usedUp);
    const closed = updates.flatMap(({ staysOpen, wakeAt }) => (!staysOpen && wakeAt) || []);
    const at = Math.min(snapshot.nextQueueAt ?? Infinity, nextAt ?? Infinity, ...closed);
    return at === Infinity ? undefined : at;
  };
  if (slots <= 0) {
    const hasWork = suspects.length + ready.length > 0 || queues.some(({ heads }) => heads.length > 0);
    const lacksSharedPlace = hasWork && ownRoom > 0;
    return { picked: [], plain: [], updates: [], starts, lacksSharedPlace, againAt: againAt(false, []) };
  }

  const picks = pickInTurns(queues, request, {
    slots: slots - suspects.length,
    // A prefetched task would use up a start or a place that all keys share, and might then not run.
    prefetch: allowed === Infinity ? request.prefetch : 0,
    maySuspect: request.maySuspect && suspects.length === 0,
    lastSeq: snapshot.firstUnkeyed,
    hasUnread,
  });
  const keyed = picks.map(({ queue, task }) => ({ ...task, key: queue.key }));
  const picked = [...suspects, ...keyed];
  const plain = ready.slice(0, Math.max(0, slots - picked.length));
  const started = picked.length + plain.length;
  starts.add(started);
  shared?.starts.add(started);

  const takenFrom = new Map<KeyQueue, number>();
  for (const { queue } of picks) takenFrom.set(queue, (takenFrom.get(queue) ?? 0) + 1);
  // A queue that only lacked a slot keeps its turn.
  const lackedSlot = (queue: KeyQueue): boolean =>
    picked.length >= slots && !takenFrom.has(queue) && queue.heads.length > 0 && !isMisranked(queue);
  const updates = queues
    .filter((queue) => !lackedSlot(queue))
    .map((queue) => afterTaking(queue, takenFrom.get(queue) ?? 0, now));
  const closed = updates.filter(({ staysOpen }) => !staysOpen).length;
  const madeProgress = keyed.length + closed > 0 || queues.some(isMisranked);
  const hasMoreTasks =
    (madeProgress && (closed < queues.length || hasUnread)) ||
    (plain.length > 0 && snapshot.hasUnreadPlain) ||
    started >= request.slots;
  const hasMore = hasMoreTasks && started < allowed;
  return { picked, plain, updates, starts, lacksSharedPlace: false, againAt: againAt(hasMore, updates) };
}
