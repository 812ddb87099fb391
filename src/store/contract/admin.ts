import type { CountRow, RecordedGrounds } from "./monitoring.js";
import type { TaskType } from "./queue.js";
import type { Allowance, EventKind, LimitTarget, StoredStep, TaskFilter, TaskState, TupleKeys } from "./tasks.js";

/** Reading and controlling tasks. */
export interface AdminStore {
  /** Cancels tasks and their descendants. Call it again, with the same nonce, until it is complete. */
  cancel(ids: readonly string[], nonce: number): Promise<ControlResult>;
  /** Retries dead or cancelled tasks. Call it again, with the same nonce, until it is complete. */
  retry(ids: readonly string[], nonce: number, repair?: Repair): Promise<ControlResult>;
  /** Moves a task that is scheduled or waiting, and gives false for any other. */
  reschedule(id: string, change: Rescheduling, nonce: number): Promise<boolean>;
  /** Deletes tasks, their descendants and all of their rows. Call it again, with the same request, until it is complete. */
  delete(request: DeleteRequest): Promise<ControlResult>;
  /** Records a cancel by key, to be applied to tasks that have no key yet once a node works it out. */
  cancelUnkeyed(filter: ListFilter & { readonly key: string }, nonce: number): Promise<void>;
  pause(name: string, key: string | undefined): Promise<void>;
  resume(name: string, key: string | undefined): Promise<void>;
  /** With no `allowance`, it removes the override. */
  setOverride(target: LimitTarget, allowance: Allowance | undefined): Promise<void>;
  /** Of each step's result, only the first `previewLength` characters are loaded. */
  readTask(id: string, previewLength?: number): Promise<TaskDetail | undefined>;
  readStates(ids: readonly string[]): Promise<Pick<Ending, "id" | "state">[]>;
  /** A result or error that is larger than `maxBytes` is left out. */
  readEndings(ids: readonly string[], maxBytes?: number): Promise<Ending[]>;
  listTasks(request: ListRequest): Promise<TaskList>;
  /** The `beforeSeq` with which a filter leaves out every task that is enqueued from now on. */
  readNextSeq(): Promise<number>;
  /** Counts the tasks that match by name and state, and stops once it has found `cap` in all. */
  countMatches(filter: ListFilter, cap?: number): Promise<CountRow[]>;
  /** Says which task has this id, and whether it has recorded `step`. */
  identifyTask(id: string, step?: string): Promise<TaskIdentity | undefined>;
  listSteps(id: string, limit: number, after: StepCursor | undefined): Promise<StepList | undefined>;
  /** The next tasks of a name that need their tags. */
  readUntagged(type: TaskType): Promise<UntaggedTasks>;
  /** Hands `readUntagged` the next piece of the tasks that may be older than their name's `tags` option. */
  markOlderTasks(name: string): Promise<void>;
  /** Gives false if descendants remain, which `continueCascade` then reaches. */
  assignTags(assignments: readonly TagAssignment[], nonce: number): Promise<boolean>;
  /** The names that have tasks below `beforeSeq` which still need their tags. `position` changes as nodes get further. */
  readTaggingProgress(beforeSeq: number): Promise<{ name: string; position: string }[]>;
  listTuples(space: string, pattern: TupleKeys | undefined, limit: number): Promise<TupleRow[]>;
}

export interface ListFilter extends TaskFilter {
  readonly tag?: string | undefined;
  /** The parent's id. */
  readonly parent?: string | undefined;
  /** The tasks that were enqueued at or after `since`, and before `until`. */
  readonly since?: number | undefined;
  readonly until?: number | undefined;
  readonly beforeSeq?: number | undefined;
  /** A bound that the store works out from `since`. */
  readonly afterSeq?: number | undefined;
  /** Checks the time of every task, and so also finds those that were enqueued while the store's clock was wrong. */
  readonly isExhaustive?: boolean;
}

export interface NewInput {
  readonly stored: string;
  /** What the task's definition makes of the input. Without it, a node works that out. */
  readonly derived?: { readonly key: string | undefined; readonly tags: readonly string[] | undefined };
}

/** What a retry changes in one task before it runs again. */
export interface Repair {
  readonly seq: number;
  readonly input?: NewInput | undefined;
  /** This step and all that were recorded after it are forgotten. The task may then also be one that is done. */
  readonly from?: string | undefined;
}

export interface Rescheduling {
  readonly at?: number | undefined;
  readonly delayMs?: number | undefined;
  readonly priority?: number | undefined;
}

export interface DeleteRequest {
  readonly seqs: readonly number[];
  readonly nonce: number;
  /** Spares a task that has left this state since it was listed. */
  readonly state?: TaskState | undefined;
  /** Also removes the pause and the throttle's window of each key that is left with no task. */
  readonly forgetsKeys?: boolean;
}

export interface TaskIdentity {
  readonly seq: number;
  readonly name: string;
  readonly hasStep: number;
}

export interface UntaggedTask {
  readonly seq: number;
  /** Changes whenever the input does. */
  readonly mark: number;
  readonly input: string;
}

export interface UntaggedTasks {
  readonly tasks: UntaggedTask[];
  /** Whether `markOlderTasks` has work to do. */
  readonly hasOlderTasks: boolean;
}

export interface TagAssignment extends Omit<UntaggedTask, "input"> {
  readonly tags: readonly string[] | undefined;
}

export type StepRow = StoredStep & { readonly at: number; readonly node: string };
export type StepCursor = Pick<StoredStep, "position" | "name">;

export interface StepList {
  readonly steps: StepRow[];
  readonly next: StepCursor | undefined;
}

export interface ControlResult {
  /** How many of the named tasks the call has changed. */
  readonly changed: number;
  /** False while descendants remain. */
  readonly isComplete: boolean;
}

export interface TaskRow {
  readonly seq: number;
  readonly id: string;
  readonly name: string;
  readonly state: TaskState;
  readonly key: string | null;
  /** A JSON array. */
  readonly tags: string | null;
  readonly priority: number;
  readonly version: number;
  readonly attempts: number;
  readonly crashes: number;
  readonly fence: number;
  readonly ranOn: string | null;
  readonly parentId: string | null;
  readonly step: string | null;
  readonly input: string | null;
  readonly result: string | null;
  readonly error: string | null;
  readonly meta: string | null;
  readonly progress: string | null;
  readonly createdAt: number;
  readonly runAt: number | null;
  readonly startedAt: number | null;
  readonly endedAt: number | null;
}

/** The columns that hold users' values, and so may be large. */
export const TASK_VALUES = ["input", "result", "error", "meta", "progress"] as const;

export type TaskValue = (typeof TASK_VALUES)[number];

/** How many of a task's latest claims its history covers. */
export const HISTORY_CLAIMS = 50;

export interface EventRow {
  readonly kind: EventKind;
  readonly fence: number;
  readonly step: string;
  readonly at: number;
  readonly node: string | null;
  readonly startedAt: number | null;
  readonly grounds: RecordedGrounds | null;
  readonly error: string | null;
}

/** Why no node starts a waiting task. */
export interface QueueObstacle {
  readonly reason:
    | "paused"
    | "key-paused"
    | "retry-after"
    | "unserved"
    | "version"
    | "concurrency"
    | "key-concurrency"
    | "throttle"
    | "key-throttle"
    | "limit-concurrency"
    | "limit-throttle"
    | "task-slots"
    | "suspect"
    | "batch"
    | "slots";
  /** The name of the shared limit that holds it. */
  readonly limit?: string;
}

export interface TaskDetail {
  readonly task: TaskRow;
  readonly steps: readonly StepRow[];
  readonly events: readonly EventRow[];
  /** Its cancels, retries and reschedules, oldest first. */
  readonly controls: readonly Pick<EventRow, "kind" | "fence" | "at">[];
  readonly obstacle: QueueObstacle | undefined;
}

export interface Ending {
  readonly id: string;
  readonly name: string;
  readonly state: TaskState;
  /** The result of a task that is done, or the error of one that is dead. */
  readonly value: string | null;
  /** The size of that value, also where it is left out. */
  readonly bytes: number;
  readonly parent: number | null;
  readonly endedAt: number | null;
}

/** A task's position in a list. Newest-first lists need only `seq`. */
export interface ListCursor {
  readonly seq: number;
  readonly state?: TaskState;
  /** The value by which that state is sorted ahead of `seq`: the rank if waiting, the end time if done or dead. */
  readonly sortKey?: number;
}

export interface ListRequest extends ListFilter {
  /**
   * `newest` is newest first under every filter, and fills the page however long the search takes.
   * `index` is cheaper. One state, of one name or of all, comes in the order of its index: waiting tasks in the order in
   * which they will run, and done or dead ones by end time. Any other filter may give a short page.
   */
  readonly order: "newest" | "index";
  readonly limit: number;
  readonly after: ListCursor | undefined;
  /** The large columns to load. The others are null. */
  readonly values: readonly TaskValue[];
}

export interface TaskList {
  readonly tasks: TaskRow[];
  /** Where the next page begins. Only its absence means that the list has ended. */
  readonly next: ListCursor | undefined;
}

export interface TupleRow {
  readonly seq: number;
  /** Null if the tuple is longer than `LONGEST_BODY`. */
  readonly body: string | null;
  readonly bytes: number;
  readonly writtenAt: number;
  readonly expiresAt: number | null;
  readonly isOnLoan: number;
  readonly owner: string | null;
}
