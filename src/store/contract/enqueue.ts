import type { WatchbillError } from "../../base/errors.js";
import type { Grouped } from "./tasks.js";

/** Putting tasks into the queue. */
export interface EnqueueStore {
  /** Enqueues independent tasks, one in each request. */
  enqueueEach(requests: readonly EnqueueRequest[]): Promise<Grouped<EnqueueResult>[]>;
  /** Enqueues all of the tasks, or throws. */
  enqueueAll(request: EnqueueRequest): Promise<Enqueued[]>;
  /** The same inside a caller's transaction. It is synchronous if `tx` is a better-sqlite3 database. */
  enqueueInside(tx: unknown, request: EnqueueRequest): Enqueued[] | Promise<Enqueued[]>;
}

export const MAX_TAGS = 16;

export interface NewTask {
  readonly id: string;
  /** The caller chose the id, so another task may have it. */
  readonly hasOwnId?: boolean;
  /** Tells a repeat of this very call, whose reply was lost, from another call with the same id. */
  readonly nonce: number;
  readonly input: string;
  readonly priority: number;
  readonly delayMs?: number | undefined;
  readonly at?: number | undefined;
  readonly key?: string | undefined;
  readonly coalesce?: string | undefined;
  /** Debounces a coalescing task: its delay begins again, but ends at most this long after the task was made. */
  readonly maxWaitMs?: number | undefined;
  /** Distinct. A child also gets those of its parent. */
  readonly tags?: readonly string[] | undefined;
  readonly meta?: string | undefined;
  readonly trace?: string | undefined;
}

export interface EnqueueRequest {
  readonly name: string;
  /** Where `version` or `maxWaiting` is left out, the value that nodes last declared applies. */
  readonly version?: number | undefined;
  readonly maxWaiting?: number | undefined;
  /** The enqueuer has applied the task's `tags` option, if there is one. Otherwise a node does that later. */
  readonly hasDefinition?: boolean;
  readonly tasks: readonly NewTask[];
  readonly parent?: { readonly seq: number; readonly detached: boolean };
}

export interface Enqueued {
  readonly id: string;
  readonly created: boolean;
}

/** A refused task gives its error. */
export type EnqueueResult = Enqueued | WatchbillError;
