import type { Duration } from "../base/duration.js";
import type { CallerTransaction } from "./caller-transaction.js";

export interface Placement {
  /** Enqueueing the same id again creates no second task, for as long as the first is kept. Default: a new id. */
  id?: string;
  delay?: Duration;
  at?: Date | number;
  /** A task with a higher priority starts sooner. Default: 0. */
  priority?: number;
  /** Any storable value, which the handler reads as `run.meta`. */
  meta?: unknown;
  /** Labels by which to find, cancel or delete the task. With those of its `tags` option and its parent, up to 16. */
  tags?: readonly string[];
}

export interface Debounce {
  /** Calls with the same text share one task. Default: the task's `key`, or its name if it has none. */
  key?: string;
  /** The task starts once no call has come for this long. */
  wait: Duration;
  /** However many calls come, the task is due this long after the first. Default: ten times `wait`. */
  maxWait?: Duration;
}

export interface ItemOptions extends Placement {
  /**
   * At most one task with this text waits. It takes the latest input, the earliest time and the highest priority.
   * `true` means the task's `key`.
   */
  coalesce?: string | boolean;
  /** Turns a burst of calls into one task, which gets the last input and starts when the burst is over. */
  debounce?: Debounce;
  /** The key of a task that is enqueued by name. Without it, the first node to see the task works the key out. */
  key?: string;
}

export interface BatchOptions {
  /** The caller's own open transaction: a pg client, a better-sqlite3 database, or one from `watchbill/orm`. */
  tx?: CallerTransaction;
  /** What to do when `maxWaiting` is reached: throw `QUEUE_FULL` (the default), or wait until there is capacity. */
  whenFull?: "throw" | "wait";
  /** Aborts the wait of `whenFull: "wait"`. */
  signal?: AbortSignal;
}

export interface EnqueueOptions extends ItemOptions, BatchOptions {}

export interface SpawnOptions extends Placement {
  /** Keeps running when its parent is cancelled. */
  detached?: boolean;
}

export type InputAnd<Input, Options> = undefined extends Input
  ? [input?: Input, options?: Options]
  : [input: Input, options?: Options];

export type Item<Input, Options> = Options & (undefined extends Input ? { input?: Input } : { input: Input });
