import { type Announced, workHints } from "../hints.js";
import { lockTasks } from "../queue/fence.js";
import { orderTupleEvents } from "../space/tuple-events.js";
import { findOldest, IS_AVAILABLE, oldestMatches } from "../space/tuple-index.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, NOW } from "../sql/fragments.js";
import { atomically, atomicallyByQuery, type Optional } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { deliverMessages } from "./message-waits.js";
import { type AppearedTuple, toWaiter, WAIT_COLUMNS, type Waiter, WaiterLists, type WaitRow } from "./waiter-lists.js";
import { wake } from "./wake.js";

// A tuple that appears and a task that suspends each leave a row in `wake_ups` as they commit. A node reads such a row
// first and looks for the other side afterwards. So whichever side committed last, the look that follows sees both.
//
// No lock is held during a look, and two nodes may do the same one. A row is deleted only together with what it leads to.
//
// A message that is sent in a caller's transaction leaves such a row too, and is delivered here.

const WAKE_UPS_AT_ONCE = 250;
const MAX_TAKERS_TO_WAKE = 1024;
/** A tuple wakes one taker. If it is still there after this long, it wakes twice as many, and so on. */
const NEXT_TAKERS_MS = 500;

/** A take that arrived after its node had given up on it may have ended the wait `w` just before the task suspended. */
const IS_RECORDED = hasAny(q`from watchbill.steps s where s.task = w.task and s.name = w.step and s.status = 'done'`);

interface WakeUp extends AppearedTuple {
  readonly seq: number;
  /** Set instead of `tuple` for a task that has suspended. */
  readonly task: number | null;
  /** Set instead for a task that has been sent a message. */
  readonly receiver: number | null;
  readonly takersToWake: number;
}

type FollowUp = Pick<WakeUp, "seq" | "tuple" | "readersAfter" | "takersAfter" | "takersToWake"> & { delayMs: number };

/** Wakes the tasks whose tuples have come, and puts tuple events in order for watchers. Returns true if more remain. */
export function* wakeForTuples(since: number): Operation<Announced<boolean>> {
  const [wakeUps, ...ordering] = yield* atomically([
    q<WakeUp>`
      select seq, task, receiver, tuple, readers_after, takers_after, takers_to_wake,
        (select t.keys from watchbill.tuples t where t.seq = u.tuple and ${IS_AVAILABLE}) as keys
      from watchbill.wake_ups u where due_at between ${since} and ${NOW} order by due_at, seq limit ${WAKE_UPS_AT_ONCE}`,
    ...orderTupleEvents(since),
  ]);
  const hasUnordered = ordering.at(-1)?.length === 1;
  if (wakeUps.length === 0) return { result: hasUnordered, hints: [] };

  const lists = new WaiterLists(wakeUps);
  const suspended = wakeUps.flatMap(({ task }) => task ?? []);
  const [listed, newWaits] = yield* atomically([
    lists.query,
    suspended.length > 0 &&
      q<WaitRow & { isRecorded: number }>`
        select ${WAIT_COLUMNS}, ${IS_RECORDED} as is_recorded from watchbill.waits w
        where w.task ${isIn(suspended)} and w.pattern is not null`,
  ]);
  lists.fill(listed);
  const chosen = yield* findServed(newWaits.map(toWaiter));
  for (const { task, fence, isRecorded } of newWaits) if (isRecorded) chosen.set(task, fence);
  const followUps = wakeUps.flatMap((wakeUp) => chooseWaiters(wakeUp, lists, chosen));

  const seqs = isIn(wakeUps.map(({ seq }) => seq));
  const tasks = [...chosen.keys()];
  // A task that has run since the look has another fence, and may now be asleep for another reason.
  const claims = [...chosen].map(([task, fence]) => `${task} ${fence}`);
  const [woken, ...afterWaking] = wake(tasks, q`t.seq || ' ' || t.fence ${isIn(claims)}`);
  const receivers = [...new Set(wakeUps.flatMap(({ receiver }) => receiver ?? []))];
  const [wokenReceivers, ...afterDelivering] = deliverMessages(receivers);
  const rowsOf = yield* atomicallyByQuery([
    q`select count(*) from (select 1 from watchbill.wake_ups where seq ${seqs} order by seq for update) locked`,
    tasks.length + receivers.length > 0 && lockTasks([...tasks, ...receivers]),
    woken,
    ...afterWaking,
    wokenReceivers,
    ...afterDelivering,
    addFollowUps(followUps),
    q`delete from watchbill.wake_ups where seq ${seqs}`,
  ]);
  const hasMore = hasUnordered || wakeUps.length === WAKE_UPS_AT_ONCE || followUps.some(({ delayMs }) => delayMs === 0);
  return { result: hasMore, hints: workHints([...rowsOf(woken), ...rowsOf(wokenReceivers)]) };
}

const hasRejected = ({ rejected }: Waiter): boolean => rejected.length > 0;

/** The tasks, with their fences, for whose waits a tuple is there already. */
function* findServed(waiters: readonly Waiter[]): Operation<Map<number, number>> {
  const [plain, picky] = [waiters.filter((each) => !hasRejected(each)), waiters.filter(hasRejected)];
  const found = yield* findOldest(plain, false);
  const others = yield* atomically(
    picky.map(({ pattern, rejected }) => oldestMatches(pattern, { limit: 1, except: rejected })),
  );
  const served = [...plain.filter((_, index) => found[index]), ...picky.filter((_, index) => others[index]?.length)];
  return new Map(served.map(({ task, fence }) => [task, fence]));
}

/** Adds to `chosen` the tasks that one tuple wakes: every reader, and a few takers. Returns what remains to be done. */
function chooseWaiters(wakeUp: WakeUp, lists: WaiterLists, chosen: Map<number, number>): FollowUp[] {
  const { seq, tuple, readersAfter, takersAfter, takersToWake } = wakeUp;
  const followUps: FollowUp[] = [];
  const done = { seq, tuple, readersAfter: null, takersAfter: null, takersToWake, delayMs: 0 };
  if (readersAfter !== null) {
    const { waiters, stoppedAt } = lists.matching(wakeUp, false);
    for (const { task, fence } of waiters) chosen.set(task, fence);
    if (stoppedAt !== undefined) followUps.push({ ...done, readersAfter: stoppedAt });
  }
  if (takersAfter !== null) {
    const { waiters, stoppedAt } = lists.matching(wakeUp, true);
    const free = waiters.filter(({ task }) => !chosen.has(task));
    for (const { task, fence } of free.slice(0, takersToWake)) chosen.set(task, fence);
    if (free.length === 0 && stoppedAt !== undefined) {
      followUps.push({ ...done, takersAfter: stoppedAt });
    } else if (free.length > takersToWake || stoppedAt !== undefined) {
      // The taker that wakes may be cancelled or paused, or take another tuple, so others may have to follow.
      const doubled = Math.min(2 * takersToWake, MAX_TAKERS_TO_WAKE);
      followUps.push({ ...done, takersAfter: 0, takersToWake: doubled, delayMs: NEXT_TAKERS_MS });
    }
  }
  return followUps;
}

/** A follow-up is added only if its wake-up is still there. Otherwise another node has added it. */
function addFollowUps(followUps: readonly FollowUp[]): Optional {
  if (followUps.length === 0) return false;
  const batch = table(followUps, {
    seq: "int",
    tuple: "int",
    readersAfter: "int",
    takersAfter: "int",
    takersToWake: "int",
    delayMs: "int",
  });
  return q`
    insert into watchbill.wake_ups (due_at, tuple, readers_after, takers_after, takers_to_wake)
    select ${NOW} + r.delay_ms, r.tuple, r.readers_after, r.takers_after, r.takers_to_wake from ${batch} r
    where ${hasAny(q`from watchbill.wake_ups u where u.seq = r.seq`)}`;
}
