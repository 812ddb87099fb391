import type { UserFunction } from "../database.js";
import type { EnqueueRequest, EnqueueStore } from "./enqueue.js";
import type { Claim, ClaimedTask, Grouped, Limits, Note, Outcome, StepRecord, StoredStep, TaskState } from "./tasks.js";

/** Finding and claiming tasks. */
export interface ClaimStore {
  poll(request: PollRequest): Promise<PollResult>;
  /** Gives undefined for a name that has nothing to start. */
  readPriorities(requests: readonly PriorityRequest[]): Promise<(PriorityRange | undefined)[]>;
  /** Claims tasks of names that have no keys or limits. */
  claim(request: ClaimRequest): Promise<ClaimResult>;
  claimLimited(request: LimitedClaimRequest): Promise<LimitedClaimResult>;
  assignKeys(name: string, keys: readonly { readonly seq: number; readonly key: string }[]): Promise<void>;
  /** The claims that a node holds. With `among`, it looks only at those tasks, which is cheaper. */
  readClaims(owner: string, among?: readonly number[]): Promise<Claim[]>;
  /** Gives back tasks that the node has not started. */
  release(claims: readonly Claim[]): Promise<void>;
}

/** What a worker writes for a task. Each write is fenced: it takes effect only while its claim is held. */
export interface AttemptStore {
  recordSteps(records: readonly StepRecord[]): Promise<Grouped<StoredStep>[]>;
  /** Records steps together with their users' statements. */
  recordWrites(records: readonly StepRecord[]): Promise<Grouped<StoredStep>[]>;
  /** Records one step of either kind. Throws what its statements throw, and if the claim is stale. */
  recordStepAlone(record: StepRecord): Promise<StoredStep | undefined>;
  recordTransaction<Value>(run: UserFunction<Value>, record: (value: Value) => StepRecord): Promise<StoredStep>;
  recordSpawn(record: StepRecord, children: EnqueueRequest): Promise<StoredStep>;
  /** For a step whose commit failed or went unanswered. Gives undefined if the step is still to be recorded. */
  explainFailure(claim: Claim, step: string): Promise<StoredStep | Refusal | undefined>;
  addNotes(claim: Claim, notes: readonly Note[]): Promise<void>;
  saveProgress(reports: readonly { task: ClaimedTask; progress: string }[]): Promise<void>;
  /** Says of each outcome whether it was accepted. */
  finish(outcomes: readonly Outcome[]): Promise<boolean[]>;
  /** The same, and also claims successors. They count as prefetched, and have not run before. */
  finishAndClaim(
    outcomes: readonly Outcome[],
    requests: readonly SuccessorRequest[],
  ): Promise<{ accepted: boolean[]; successors: ClaimedTask[] }>;
  /** Wakes a task that was suspended while its handler was still at work. */
  resumeEarly(claim: Claim, stepsBegun: number): Promise<void>;
  /** Records that the task is the only one on its node. */
  markAlone(claim: Claim): Promise<void>;
}

/** Background work that any node may do. A method that gives a boolean does one piece, and gives true if more remains. */
export interface MaintenanceStore {
  wakeDue(): Promise<boolean>;
  wakeForTuples(): Promise<boolean>;
  expireTuples(): Promise<boolean>;
  /** Goes on with a cancel or retry of descendants. */
  continueCascade(nonce: number): Promise<boolean>;
  prune(): Promise<boolean>;
  /** Publishes the hints that calls from SQL have left. */
  relaySqlHints(): Promise<boolean>;
}

export type QueueStore = EnqueueStore & ClaimStore & AttemptStore & MaintenanceStore;

/** A task name, and the highest version of it that a node can run. */
export interface TaskType {
  readonly name: string;
  readonly version: number;
}

export interface Wanted extends TaskType {
  /** How many more to take than there are free slots. */
  readonly prefetch: number;
  /** The most slots that this name may fill, if that is fewer than are free. */
  readonly maxSlots?: number | undefined;
  /** Leaves tasks of a lower priority, because another name has better ones. */
  readonly minPriority?: number | undefined;
}

export interface ClaimRequest {
  readonly owner: string;
  /** At equal priority the names take turns, in this order. */
  readonly wanted: readonly Wanted[];
  /** With none, the claim only prefetches. */
  readonly slots: number;
  /** The names among which to look for one task that may be crashing nodes. */
  readonly suspects: readonly TaskType[];
}

export interface ClaimResult {
  /** In the order in which to start them. */
  readonly tasks: ClaimedTask[];
  /** If true, `tasks[0]` is the task that may be crashing nodes. */
  readonly foundSuspect: boolean;
  /** Names that gave fewer tasks than were asked of them. */
  readonly exhausted: string[];
  /** The priority of the first waiting task of each name from which it took none, if it read that. */
  readonly fronts: readonly { readonly name: string; readonly priority: number }[];
}

export interface LimitedClaimRequest extends Wanted {
  readonly owner: string;
  readonly limits: Limits;
  readonly slots: number;
  readonly maySuspect: boolean;
  /** The node's names that have the same shared limit. */
  readonly sharedWith?: readonly string[] | undefined;
  /** Whether throttle windows are lengthened for the delay between a claim and its handler's start. */
  readonly padsThrottles?: boolean | undefined;
  /** Opens the key queues that are closed until a batch has waited for up to this long. */
  readonly reopensWithinMs?: number | undefined;
}

/** Asks for the next task of each of these tasks' keys, in the commit that ends them. Each key runs one task at a time. */
export interface SuccessorRequest extends TaskType {
  readonly of: readonly ClaimedTask[];
}

export interface LimitedClaimResult {
  readonly tasks: ClaimedTask[];
  /** When another claim may find more, if that is known. */
  readonly againInMs?: number | undefined;
  /** Tasks that were enqueued by name alone. No later task starts until they have their keys. */
  readonly unkeyed?: readonly { readonly seq: number; readonly input: string }[];
}

export interface PriorityRequest extends TaskType {
  /** Whether to look at the name's keys too: at the `open` ones, or also at those that its next claim may open. */
  readonly keys: "none" | "open" | "all";
}

/** The highest and the lowest priority among the tasks that a name may be able to start. */
export interface PriorityRange {
  readonly highest: number;
  readonly lowest: number;
}

export interface PollRequest {
  readonly types: readonly TaskType[];
  readonly singletons: readonly string[];
}

export interface PollResult {
  readonly now: number;
  /** The names that are not paused. */
  readonly names: readonly {
    readonly name: string;
    readonly hasPlain: boolean;
    readonly hasSuspects: boolean;
    readonly hasKeyQueues: boolean;
    /** `setLimit` has given the name a limit, so its tasks need a limited claim. */
    readonly hasOverride: boolean;
  }[];
  /** When the next scheduled or suspended task is due. */
  readonly nextTaskAt: number | null;
  /** When a suspension must next be checked for having outlived its node. */
  readonly nextRecheckAt: number | null;
  /** When the next tuple or loan runs out. */
  readonly nextTupleAt: number | null;
  /** When `wakeForTuples` next has something to do. */
  readonly nextWakeUpAt: number | null;
  /** When the first schedule of a name that is not paused is due. */
  readonly nextTickAt: number | null;
  /** Rises with each call of `watchbill.enqueue` or `watchbill.send` on PostgreSQL. */
  readonly sqlCalls: number;
  /** The nonce of a cancel or retry of descendants that nobody is working on. */
  readonly abandonedCascade: number | null;
  readonly heldSingletons: readonly { readonly name: string; readonly owner: string }[];
}

/** A write was refused, because its claim is stale. `state` is what has become of the task. */
export interface Refusal {
  readonly refused: true;
  readonly state: TaskState | undefined;
}
