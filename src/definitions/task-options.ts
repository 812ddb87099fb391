import type { Duration } from "../base/duration.js";
import type { Backoff } from "../resilience/backoff.js";
import type { Level } from "../resilience/degradation.js";
import type { ErrorData } from "./error-data.js";
import type { Limit, LimitOptions, Rate } from "./limit.js";
import type { Run } from "./run.js";

export interface CronOptions {
  pattern: string;
  /** An IANA name, such as `"Europe/Oslo"`. Default: `"UTC"`. */
  timeZone?: string;
  /** Whether a tick enqueues a task while the previous tick's task has not ended. Default: `"skip"`. */
  overlap?: "skip" | "allow";
  /** Which of the ticks that were missed while no node ran are enqueued afterwards. Default: `"latest"`. */
  missed?: "skip" | "latest" | "all";
}

export interface DeadLetter<Input = unknown> {
  readonly id: string;
  readonly input: Input;
  readonly error: ErrorData;
}

export interface TaskOptions<Parsed = unknown, Input = Parsed> extends LimitOptions {
  /** How many times each step, and the code between steps, is retried. Default: 10. */
  retries?: number;
  /** The delay before a retry. Default: 1 s, doubling up to 1 h, with up to half subtracted at random. */
  backoff?: Backoff;
  /** The time limit of one attempt, not counting time suspended. Default: 1 h. */
  timeout?: Duration;
  /** How many of these tasks may wait before an enqueue is refused. Default: 1,000,000. */
  maxWaiting?: number;
  /** How long a task that has ended is kept. A cancelled one counts as done. Default: 7 and 30 days. */
  keep?: { done?: Duration; dead?: Duration };
  /** Stored with each task when it is enqueued. A node claims only versions up to its own. Default: 1. */
  version?: number;
  /** How many one node runs at once. The others wait in the store, and hold no slot. */
  slots?: number;
  /** A limit that this task shares with others, on top of its own. */
  limit?: Limit;
  /** Tasks of one key start in enqueue order, and keys take turns. */
  key?: (input: Parsed) => string;
  concurrencyPerKey?: number;
  throttlePerKey?: Rate;
  /** Up to 16 labels by which to find, cancel or delete the task. Its children and its `onDead` task inherit them. */
  tags?: (input: Parsed) => readonly string[];
  cron?: string | CronOptions;
  /** A node whose `degradation` is at this level, or worse, leaves these tasks waiting. Default: `"maintenance"`. */
  shedAt?: Exclude<Level, "normal">;
  /** Runs as a separate task after one of these tasks has died, whatever the cause. */
  onDead?: (dead: DeadLetter<Input>, run: Run) => unknown;
}
