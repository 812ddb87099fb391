// The inputs and settings of the simulated application. The checker verifies that the library honours them.

/** The input of every task but a cron tick. */
export interface Job {
  /** Identifies the job. Two tasks with the same `ref` are a duplicate. */
  readonly ref: string;
  readonly workMs?: number;
  readonly key?: string;
  readonly isDoomed?: boolean;
  readonly blocksLoop?: boolean;
  /**
   * Whether the handler starts its wait in an async helper, where the library cannot see that nothing awaits it yet.
   */
  readonly hidesWait?: boolean;
  /** Rises with each enqueue that may be coalesced. */
  readonly edition?: number;
  readonly isDebounced?: boolean;
  /** Whether a batch's handler throws if it gets this job. */
  readonly spoilsBatch?: boolean;
  /** How often the task has continued as new. */
  readonly round?: number;
}

export const RETRIES = 2;
export const KEEP_MS = 6000;
export const TIMEOUT_MS = 1500;
export const KEYED = { concurrency: 2, concurrencyPerKey: 1 } as const;
export const THROTTLED = { throttle: { max: 3, per: 2000 }, throttlePerKey: { max: 1, per: 800 } } as const;
export const BOUNDED = { concurrency: 1, maxWaiting: 2 } as const;
/** The version of the task `deployed` in the new code. The old code has the one before, and no `onDead`. */
export const NEW_VERSION = 2;
export const SINGLETON = "leader";
export const SERIAL = { concurrencyPerKey: 1 } as const;
export const BATCH = { max: 3, wait: 300 } as const;
/** The limit that the tasks named in `SHARING` have together. */
export const SHARED = { concurrency: 2, throttle: { max: 4, per: 1000 } } as const;
export const SHARING: readonly string[] = ["push", "render", "bulk"];
export const RENDER_SLOTS = 1;
export const DEBOUNCE = { key: "record", wait: 400, maxWait: 1000 } as const;
export const CHUNKS_PER_STEP = 3;
/** The task `loop` continues as new this many times. */
export const LAST_ROUND = 3;
/** The steps of the task `redo`. Users retry it from the second. */
export const REDO_STEPS = ["first", "second", "third"] as const;
export const ERRAND_NAMES = ([0, 1, 2, 3, 4, 5, 6, 7, 8, 9] as const).map((index) => `errand${index}` as const);
export const CUSTOMER_TAG = "customer";
/** The tasks that schedules make. They never stop coming. */
export const SCHEDULED: readonly string[] = ["tick", "report"];

export interface Chunk {
  /** Identifies one run of the step's function, which also returns it. */
  readonly answer: number;
  readonly index: number;
  readonly fence: number;
}
