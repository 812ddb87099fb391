import type { CancelToken } from "../../base/cancel-token.js";
import { AsyncContext } from "../../base/async-context.js";
import type { ClaimedTask, Refusal, StepRecord, StoredStep, WaitTarget } from "../../store/contract.js";
import type { TaskDefinition } from "../../definitions/definition.js";
import type { AttemptServices } from "../services.js";

// The interfaces between the journal and the kinds of step.

/** The attempt in which a step runs. */
export interface StepHost {
  readonly task: ClaimedTask;
  readonly definition: TaskDefinition;
  readonly services: AttemptServices;
  readonly cancelToken: CancelToken;
  /** Set for a task that runs in a batch. */
  readonly batch: { sharesBlame(member: StepHost): boolean } | undefined;
  readonly isOpen: boolean;
  /** The writer of the task's stream, which is made when first asked for. */
  readonly stream: ChunkSink;
  /** The same if it has been made, as it has for a task that ever emitted a chunk. */
  readonly openedStream: ChunkSink | undefined;
  /** The store's time. It may lag, but is never ahead, whatever this machine's clock says. */
  storeNow(): number;
  /** Moves `storeNow` forward to a time that the store is known to have reached. */
  observeStoreTime(at: number): void;
  backoffMs(failures: number): number;
  /** Gives a promise if the attempt has given up its slot. None of the handler's code may run before it resolves. */
  whenInSlot(): Promise<void> | undefined;
  /** The function of a retried task's step threw before it had awaited anything. */
  onThrewAtOnce(step: string): void;
}

/** What steps use of a `StreamWriter`. */
export interface ChunkSink {
  beginRun(step: string): Promise<void>;
  add(step: string, chunk: unknown): Promise<void>;
  flush(): Promise<void>;
}

export type StepEntry = Pick<StepRecord, "status" | "value"> &
  Partial<Pick<StepRecord, "failures" | "wakeInMs" | "wakeAt" | "writes" | "message">>;

/** One step of one attempt, as its executor sees it. */
export interface Step {
  readonly name: string;
  /** What the store has of it so far. */
  readonly stored: StoredStep | undefined;
  /** Makes the record of `entry`, which takes the next position. */
  toRecord(entry: StepEntry): StepRecord;
  /** Sends a record. Throws if the attempt has been aborted, or the store says that it has lost the task. */
  save<Saved extends StoredStep | undefined>(send: () => Promise<Saved | Refusal>): Promise<Saved>;
  /** Makes and saves a record that needs nothing else in its commit. */
  record(entry: StepEntry): Promise<StoredStep>;
  /** Makes a record that is saved only if the step is still unfinished when the task is suspended, or goes on with other work. */
  recordLater(entry: StepEntry): void;
}

/** The executor cannot go on before `until`, and is then called again. */
export interface Pause {
  readonly until: number;
  /** Set for a backoff, with the error that caused it. There is none after a `RetryAfterError`. */
  readonly retry?: { readonly error: string | undefined };
}

export const isPause = (block: Pause | Wait): block is Pause => "until" in block;

/** A sleep, or a wait for a tuple, a message or children. The journal ends a handler's waits in the order of their events. */
export interface Wait {
  readonly deadline: number | null;
  /** Records that the deadline has passed. */
  expire(): Promise<StoredStep>;
  /** Asks the store whether the event has happened. */
  check?(): Promise<WaitEvent | undefined>;
  /** What the store must wake the task for, as of the last check. */
  target?(): WaitTarget;
  /** Whether the last check gave reason to expect the event within moments. */
  endsSoon?(): boolean;
}

export interface WaitEvent {
  /** When it happened, by the store's clock. */
  readonly at: number;
  /** Orders the events of one millisecond. */
  readonly seq: number;
  /** Whether recording it uses up a tuple or a message. */
  readonly consumes: boolean;
  /** Returns `undefined` if the tuple or message was taken meanwhile. It may take another from before `notAfter`. */
  record(notAfter: number | null): Promise<StoredStep | undefined>;
}

/** Takes a step as far as it can go for now. */
export type StepExecutor = (step: Step) => Promise<StoredStep | Pause | Wait>;

/** The step whose function the calling code is in. */
export const insideStep = new AsyncContext<{
  readonly host: StepHost;
  readonly name: string;
  readonly holdsLocks?: true;
}>();
