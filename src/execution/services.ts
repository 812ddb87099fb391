import type { Unsubscribe } from "../base/emitter.js";
import type { Logger } from "../base/logger.js";
import type { Producer } from "../client/producer.js";
import type { Requests } from "../client/requests.js";
import type { Middleware } from "../definitions/run.js";
import type { StoreAccess } from "../store/access.js";
import type { ClaimedTask, Note, Outcome, Refusal, StepRecord, StoredStep } from "../store/contract.js";
import type { TestHooks } from "./test-hooks.js";

// Everything that an attempt needs from the node that runs it. The worker implements these interfaces, so nothing in
// this folder imports the worker.

/** Writes steps to the store, repeating through outages. */
export interface StepRecorder {
  /** Writes a record that needs nothing else in its commit. */
  record(record: StepRecord): Promise<StoredStep | Refusal>;
  /** Repeats `send`, which commits the record of `step` with other writes, until it is known to have committed once. */
  commit<Result>(task: ClaimedTask, step: string, send: () => Promise<Result>): Promise<Result | StoredStep | Refusal>;
}

/** An attempt's outcome on its way to the store. */
export interface PendingOutcome {
  readonly outcome: Outcome;
  /** Told whether the store accepted the outcome, or `undefined` if the node stopped before the store answered. */
  settled(isAccepted: boolean | undefined): void;
  /** The store keeps refusing the outcome. Replaces it with a failure of the attempt. */
  failInstead(error: unknown): void;
}

/** Writes what is about the attempt as a whole. */
export interface AttemptRecorder {
  finish(pending: PendingOutcome): void;
  progress(task: ClaimedTask, progress: string): Promise<unknown>;
  /** Adds to the task's history. Never rejects. */
  note(task: ClaimedTask, notes: readonly Note[]): Promise<void>;
}

export interface WaitWatcher {
  /** Calls `onCheckDue` whenever the tuple, message or children that the task waits for may have come. */
  watch(task: ClaimedTask, onCheckDue: () => void): Unsubscribe;
}

/** What a node has learnt about one of its task names. */
export interface NameKnowledge {
  /** Its tasks have been measured to take only moments. */
  readonly isShort: boolean;
  /** It has a key or a limit, from its definition or from `setLimit`. */
  readonly isLimited: boolean;
}

/** What all of a node's attempts share. */
export interface AttemptServices {
  readonly access: StoreAccess;
  readonly recorder: StepRecorder & AttemptRecorder;
  readonly waits: WaitWatcher;
  /** Builds the enqueue requests of `run.spawn`. */
  readonly requests: Requests;
  /** Enqueues for `tx.enqueue`. */
  readonly producer: Producer;
  /** For the library's own warnings. */
  readonly logger: Logger;
  /** The base of `run.log`. */
  readonly handlerLogger: Logger;
  /** The value of `run.context`. */
  readonly context: unknown;
  readonly middleware: readonly Middleware[];
  /** Gives undefined for a task name that this node does not run. */
  readonly knowledgeOf: (name: string) => NameKnowledge | undefined;
  readonly testHooks: TestHooks | undefined;
}
