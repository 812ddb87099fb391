import { formatDuration } from "../../base/duration.js";
import { backoffDelays } from "../../resilience/backoff.js";
import {
  CRASHES_TO_DIE,
  CRASHES_TO_ISOLATE,
  type Declaration,
  type Grounds,
  type Claim,
  MAX_BACKOFF_MS,
  type TaskState,
} from "../contract.js";
import { isIn } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";

// Decides what happens to each task of an evicted node. A task dies only on evidence that it caused the crash.

export interface LostLease {
  readonly grounds: Grounds;
  readonly blockedBy: number | null;
  readonly declarations: string | null;
}

export interface HeldTask extends Claim {
  readonly id: string;
  readonly name: string;
  readonly key: string | null;
  readonly parent: number | null;
  readonly attempts: number;
  readonly failures: number;
  readonly crashes: number;
  /** The task had only been prefetched, and may not have started. */
  readonly prefetched: number;
  readonly batch: number | null;
  readonly aloneFence: number | null;
  readonly startedAt: number;
}

interface Fate extends Pick<HeldTask, "crashes" | "failures"> {
  readonly state: TaskState;
  /** The next claim goes on with this attempt, instead of beginning another. */
  readonly resuming: boolean;
  readonly error?: string;
  readonly delayMs?: number;
  /** The count is taken back if the node turns out to be alive. */
  readonly isCrash?: true | undefined;
}

const asError = (code: string, message: string): string => JSON.stringify({ name: "WatchbillError", code, message });

const CRASHED = asError(
  "CRASHED",
  `The task was running on ${CRASHES_TO_DIE} nodes that crashed, on the last of them alone, and recorded no step in ` +
    "between. Find what ends the process, such as running out of memory, then retry it.",
);

/** The task that blocked the node's event loop, with the others of its batch: any of their inputs may be the cause. */
export function findBlockers(held: readonly HeldTask[], { blockedBy }: Pick<LostLease, "blockedBy">): Set<HeldTask> {
  const batch = held.find(({ seq }) => seq === blockedBy)?.batch ?? undefined;
  return new Set(held.filter((task) => task.seq === blockedBy || task.batch === batch));
}

export function fateOf(task: HeldTask, lease: LostLease, blockers: ReadonlySet<HeldTask>): Fate {
  const unharmed = { state: "waiting", crashes: task.crashes, failures: task.failures, resuming: false } as const;
  if (blockers.has(task)) return { ...unharmed, ...timedOut(task, lease, blockers.size > 1) };
  if (lease.grounds === "left" || lease.blockedBy !== null) return { ...unharmed, resuming: true };
  if (task.prefetched) return unharmed;
  const mayBeAlive = lease.grounds === "silent" || lease.grounds === "expired";
  const isCrash = mayBeAlive || undefined;
  if (task.aloneFence !== task.fence)
    return { ...unharmed, isCrash, crashes: Math.max(task.crashes, Math.min(task.crashes + 1, CRASHES_TO_ISOLATE)) };
  const crashes = task.crashes + 1;
  // A node that has only gone silent may be paused, and a death cannot be undone. So it takes one more crash to die.
  const dies = crashes >= CRASHES_TO_DIE + (mayBeAlive ? 1 : 0);
  return dies ? { ...unharmed, crashes, state: "dead", error: CRASHED } : { ...unharmed, isCrash, crashes };
}

/** Does what the task's own node would have done at the timeout, had its event loop been free. */
function timedOut({ id, name, failures }: HeldTask, lease: LostLease, sharesBlame: boolean): Partial<Fate> {
  const declarations = JSON.parse(lease.declarations as string) as Declaration[];
  const { timeoutMs, retries, backoff } = declarations.find((each) => each.name === name) as Declaration;
  const error = asError(
    "TIMEOUT",
    `Task ${JSON.stringify(id)} blocked its event loop past its timeout of ${formatDuration(timeoutMs)}. ` +
      "Make it quicker, move the work to a thread, or raise its `timeout`.",
  );
  if (failures >= retries && !sharesBlame) return { state: "dead", error };
  const delayMs = backoffDelays(backoff, () => 0, MAX_BACKOFF_MS)(failures + 1);
  return { state: "scheduled", error, delayMs, failures: failures + 1 };
}

/** Records that the task is the only one on its node. Call before its handler starts. */
export function* markAlone({ seq, owner, fence }: Claim): Operation<void> {
  yield* atomically([
    q`update watchbill.tasks set alone_fence = fence where seq = ${seq} and owner = ${owner} and fence = ${fence}`,
  ]);
}

/** For a node that was evicted, and is alive: it was only paused or cut off, so its tasks have been through no crash. */
export function* uncountCrashes(node: string): Operation<void> {
  const crashes = q`from watchbill.events where node = ${node} and is_crash = 1`;
  const counted = q`select seq from watchbill.tasks where seq ${isIn(q`select task ${crashes}`)} order by seq for update`;
  yield* atomically([
    // The lock makes a repeat of this call wait for the first, and then find nothing left to take back.
    q`select 1 ${crashes} for update`,
    q`update watchbill.tasks set crashes = crashes - 1 where seq ${isIn(counted)} and crashes > 0 and state <> 'dead'`,
    // The history of a deleted task is waiting to be removed, and takes no more writes.
    q`update watchbill.events set is_crash = null where node = ${node} and is_crash = 1 and task ${isIn(counted)}`,
  ]);
}
