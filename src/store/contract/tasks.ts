import type { Query } from "../sql/query.js";

export const TASK_STATES = ["scheduled", "waiting", "running", "suspended", "done", "dead", "cancelled"] as const;

export type TaskState = (typeof TASK_STATES)[number];

export function hasEnded({ state }: { readonly state: TaskState }): boolean {
  return state === "done" || state === "dead" || state === "cancelled";
}

/** A node's right to write for a task. Every such write names all three. */
export interface Claim {
  readonly seq: number;
  readonly owner: string;
  readonly fence: number;
}

export const claimKey = ({ seq, fence }: Pick<Claim, "seq" | "fence">): string => `${seq}/${fence}`;

export const DEFAULTS = { maxWaiting: 1_000_000, keepDoneMs: 7 * 86_400_000, keepDeadMs: 30 * 86_400_000 } as const;

export const MAX_BACKOFF_MS = 3_600_000;

/** A task that has been through this many crashes is a suspect. A node runs one suspect at a time. */
export const CRASHES_TO_SUSPECT = 2;

/** After this many crashes, a node runs the task with no other. Only a crash in which the task ran alone counts beyond this. */
export const CRASHES_TO_ISOLATE = 4;

export const CRASHES_TO_DIE = 5;

export const onDeadName = (name: string): string => `${name}:onDead`;

/** A manual pause lasts until this time. One that a `RetryAfterError` set ends sooner. */
export const FOR_EVER = Number.MAX_SAFE_INTEGER;

export interface Throttle {
  readonly max: number;
  readonly perMs: number;
}

/** How many tasks may run at once, and how many may start in a window. A batch counts as one. */
export interface Allowance {
  readonly concurrency?: number | undefined;
  readonly throttle?: Throttle | undefined;
}

/** A limit that tasks of several names share. */
export interface SharedLimit extends Allowance {
  readonly name: string;
}

export interface Batching {
  readonly max: number;
  readonly waitMs: number;
  /** A task that has failed this many times runs alone, because its next failure is its last. */
  readonly aloneAfter: number;
}

export interface Limits extends Allowance {
  readonly keyed: boolean;
  readonly concurrencyPerKey?: number | undefined;
  readonly throttlePerKey?: Throttle | undefined;
  readonly shared?: SharedLimit | undefined;
  readonly batching?: Batching | undefined;
}

/** What a stored override applies to: a task name, one of its keys, or a shared limit. */
export interface LimitTarget {
  readonly scope: "task" | "limit";
  readonly name: string;
  readonly key?: string | undefined;
}

export interface ClaimedTask extends Claim {
  readonly priority: number;
  /** The same number for all tasks of one batch. */
  readonly batch?: number | undefined;
  readonly id: string;
  readonly name: string;
  readonly input: string;
  readonly version: number;
  readonly attempts: number;
  /** Errors thrown outside any step. */
  readonly failures: number;
  readonly crashes: number;
  readonly key: string | null;
  readonly parent: number | null;
  readonly meta: string | null;
  readonly trace: string | null;
  /** The handler is known to await work of its own when it has begun this many steps, and is not suspended there. */
  readonly busySteps: number | null;
  /** The claim in which it last died, if it has been retried since. */
  readonly retriedFence: number | null;
  /** Rises whenever steps that succeeded are to run again, so that they get new idempotency keys. */
  readonly round: number;
  /** Whether an earlier claim has emitted a chunk. */
  readonly hasStream: boolean;
  readonly scheduledAt: number;
  readonly runAt: number;
  readonly startedAt: number;
  readonly steps: readonly StoredStep[];
}

export type StepKind =
  "step" | "transaction" | "write" | "now" | "sleep" | "waitFor" | "receive" | "race" | "spawn" | "join";

/** `done` and `failed` are final. */
export type StepStatus = "waiting" | "retrying" | "done" | "failed";

export interface StoredStep {
  readonly name: string;
  readonly kind: StepKind;
  readonly status: StepStatus;
  /** The result, or the last error, or what the step is waiting for. */
  readonly value: string | null;
  readonly failures: number;
  /** The order in which the handler learnt of its steps' outcomes. A replay keeps it. */
  readonly position: number;
  readonly wakeAt: number | null;
  /** The claim that recorded it. */
  readonly fence: number;
}

export interface StepRecord extends Omit<StoredStep, "wakeAt" | "fence"> {
  readonly task: ClaimedTask;
  /** When a wait or a backoff is over, as a time or from now. */
  readonly wakeAt?: number | undefined;
  readonly wakeInMs?: number | undefined;
  /** The record is final, and the store has no earlier one of the step. Such a row is cheaper to write. */
  readonly isFirstAndLast?: boolean;
  /** The user's statements, which commit with the record. */
  readonly writes?: readonly Query[] | undefined;
  /** The `seq` of the message that the step receives. It is marked as read in the commit of the record. */
  readonly message?: number | undefined;
}

/** A pattern or tuple as the store's index knows it: one key for its space and length, and one for each value. */
export type TupleKeys = readonly string[];

/** What a suspended task waits for, besides time. */
export type WaitTarget =
  | { readonly step: string; readonly children: readonly string[] }
  | { readonly step: string; readonly message: string }
  | {
      readonly step: string;
      readonly pattern: TupleKeys;
      readonly takes: boolean;
      readonly rejected: readonly number[];
    };

export interface Suspension {
  readonly step: string;
  readonly wakeAt: number | undefined;
  readonly targets: readonly WaitTarget[];
  /** Set if a step is waiting to be tried again. */
  readonly retry?: { readonly error: string | undefined } | undefined;
}

export interface NextRound {
  readonly input: string;
  /** The key of that input, and the version of the code that made it. */
  readonly key: string | null;
  readonly version: number;
  /** About how many bytes the store must write and delete to end the present round. */
  readonly bytes: number;
}

/** The ways in which a claim's holder can move its task out of `running`. */
export type Outcome = { readonly task: ClaimedTask } & (
  | { readonly kind: "done"; readonly result: string }
  | { readonly kind: "dead"; readonly error: string }
  | { readonly kind: "failed"; readonly error: string; readonly delayMs: number }
  | { readonly kind: "postponed"; readonly delayMs: number }
  /** A retried task has thrown for failures that are on record. They are forgotten, and it runs again at once. */
  | { readonly kind: "reset"; readonly steps: readonly string[] }
  /** `run.continueAsNew`: the steps are forgotten, and the task runs again at once. */
  | ({ readonly kind: "continued" } & NextRound)
  /** For `recheckForMs`, the task is woken if this node's lease ends. */
  | ({ readonly kind: "suspended"; readonly recheckForMs?: number | undefined } & Suspension)
);

/** What an attempt adds to its task's history, apart from its steps and its outcome. */
export interface Note {
  readonly kind: "refused" | "dropped" | "tuple-rejected" | "message-rejected";
  readonly step?: string | undefined;
  readonly error?: string | undefined;
}

export type EventKind =
  Outcome["kind"] | Note["kind"] | "handed-back" | "taken-over" | "cancelled" | "retried" | "rescheduled";

export interface TaskFilter {
  readonly name?: string | undefined;
  readonly state?: TaskState | undefined;
  readonly unfinished?: boolean;
  readonly key?: string | undefined;
}

export const matches = (pattern: TupleKeys, tuple: TupleKeys): boolean => pattern.every((key) => tuple.includes(key));

/**
 * The result of a write that shares a transaction with others. A promise stands for one that is being tried again, because
 * another member made the group fail. Undefined means that it was not written, and must be sent alone.
 */
export type Grouped<Result> = Result | undefined | Promise<Result | undefined>;
