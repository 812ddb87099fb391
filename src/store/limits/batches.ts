import { type Batching, CRASHES_TO_SUSPECT } from "../contract.js";
import type { Candidate } from "./candidates.js";

// A batch is chosen like one task: its first task stands for it, and carries the others as `members`.
//
// Only tasks that have failed equally often go together, and each failure halves their batches. So a task that makes its
// batches fail ends up alone, and never holds fresh tasks back.

/** A batch is also full when its inputs come to this size, so that a node's memory follows its slots. */
const MAX_BATCH_BYTES = 16_000_000;

export interface Gathered {
  readonly ready: Candidate[];
  /** When the first batch that is not full will have waited long enough. */
  readonly nextAt: number | undefined;
}

export function maxSizeAfter(failures: number, { max, aloneAfter }: Batching): number {
  return failures >= aloneAfter ? 1 : Math.max(1, Math.floor(max / 2 ** failures));
}

const asBatch = (members: readonly Candidate[]): Candidate => ({ ...(members[0] as Candidate), members });

const readyAt = (members: readonly Candidate[], { waitMs }: Batching): number =>
  Math.min(...members.map(({ runAt }) => runAt)) + waitMs;

/** Divides tasks that have no key into batches. */
export function gather(tasks: readonly Candidate[], batching: Batching, now: number): Gathered {
  const batches: Candidate[][] = [];
  const open = new Map<number, { members: Candidate[]; bytes: number }>();
  for (const task of tasks) {
    let batch = open.get(task.failures);
    if (!batch || batch.bytes + task.bytes > MAX_BATCH_BYTES) {
      batch = { members: [], bytes: 0 };
      batches.push(batch.members);
    }
    batch.bytes += task.bytes;
    if (batch.members.push(task) < maxSizeAfter(task.failures, batching)) open.set(task.failures, batch);
    else open.delete(task.failures);
  }
  const early = Array.from(open.values(), ({ members }) => members).filter(
    (members) => readyAt(members, batching) > now,
  );
  return {
    ready: batches.filter((members) => !early.includes(members)).map(asBatch),
    nextAt: early.length > 0 ? Math.min(...early.map((members) => readyAt(members, batching))) : undefined,
  };
}

/** The first batch of a key. It ends before a task that cannot join it, because no task may overtake another of its key. */
export function gatherFirst(
  tasks: readonly Candidate[],
  batching: Batching,
  now: number,
  mayStart: (task: Candidate) => boolean,
): Gathered {
  const [first] = tasks;
  if (!first) return { ready: [], nextAt: undefined };
  const fits = (task: Candidate): boolean =>
    mayStart(task) && task.crashes < CRASHES_TO_SUSPECT && task.failures === first.failures;
  const front = tasks.slice(0, maxSizeAfter(first.failures, batching));
  const end = front.findIndex((task) => !fits(task));
  // A batch that nothing more can join has no reason to wait.
  const { ready, nextAt } =
    end === -1 ? gather(front, batching, now) : gather(front.slice(0, end || 1), batching, Infinity);
  return ready.length > 0 ? { ready: ready.slice(0, 1), nextAt: undefined } : { ready, nextAt };
}
