import type { Duration } from "../base/duration.js";
import type { Space } from "../space/space.js";
import type { Tuple } from "../definitions/tuple.js";
import type { Enqueued, TaskState } from "../store/contract.js";
import type { LimitControls } from "./limits.js";
import type { Messaging } from "./messaging.js";
import type { Schedules } from "./schedules/schedules.js";
import type { StepInfo, TaskInfo, TaskSummary } from "./task-info.js";
import type {
  BatchOptions,
  EnqueueOptions,
  InputAnd,
  Item,
  ItemOptions,
  Placement,
} from "../definitions/enqueue-options.js";
import type { TaskRef } from "../definitions/task-ref.js";

/** A task matches if it meets every condition that is given. */
export interface Filter {
  name?: TaskRef | string | undefined;
  state?: TaskState | undefined;
  key?: string | undefined;
  tag?: string | undefined;
  /** The id of the task that spawned it. */
  parent?: string | undefined;
  /** Enqueued at this time or later. */
  since?: Date | number | undefined;
  /** Enqueued before this time. */
  until?: Date | number | undefined;
}

export interface RetryOptions<Input = unknown> {
  /** Replaces the task's input. Steps that are on record keep their results, unless `from` says otherwise. */
  input?: Input;
  /** Runs this step, and all that were recorded after it, again under new idempotency keys. The task may be `done`. */
  from?: string;
}

export type RescheduleOptions = Pick<Placement, "at" | "delay" | "priority">;

export interface ListOptions extends Filter {
  /** The most tasks in one page, up to 1,000. Default: 100. */
  limit?: number | undefined;
  /** The `cursor` of the previous page. */
  cursor?: string | undefined;
}

export interface TaskPage<Input = unknown, Output = unknown> {
  /** Newest first. */
  readonly tasks: TaskSummary<Input, Output>[];
  /** Pass this to `list` for the next page. It is `undefined` on the last page. */
  readonly cursor: string | undefined;
}

export interface StepsOptions {
  /** The most steps in one page, up to 1,000. A page also ends once its values come to 4 MB. Default: 100. */
  limit?: number | undefined;
  /** The `cursor` of the previous page. */
  cursor?: string | undefined;
}

export interface StepPage {
  /** In the order in which they were recorded. */
  readonly steps: StepInfo[];
  /** Pass this to `steps` for the next page. It is `undefined` on the last page. */
  readonly cursor: string | undefined;
}

export type Counts = Record<TaskState, number> & {
  /** When the task that has waited longest became due. */
  oldestDueAt: Date | undefined;
};

export interface ResultOptions {
  /** Throws `TIMEOUT` after this long, and leaves the task as it is. Default: no limit. */
  timeout?: Duration;
  signal?: AbortSignal;
}

export interface Client extends LimitControls, Messaging {
  /** Schedules that are set while the program runs, such as one for each customer. */
  readonly schedules: Schedules;
  /**
   * Enqueues a task, and resolves once it is on disk. `created` is false if a task with its id already exists, or if it
   * was coalesced.
   *
   * @throws `INVALID_INPUT` if the input does not fit the schema, `QUEUE_FULL` past `maxWaiting`, `ID_CONFLICT` if the
   * id belongs to a task with another name, or `STORE_UNAVAILABLE`.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const { id, created } = await client.enqueue("welcome", "ada@example.com", { id: "welcome:17", delay: "1h" });
   * ```
   */
  enqueue<Input = unknown>(
    task: TaskRef<Input> | string,
    ...rest: InputAnd<NoInfer<Input>, EnqueueOptions>
  ): Promise<Enqueued>;
  /**
   * Enqueues many tasks of one name in one transaction, so either all are stored or none is.
   *
   * @throws The same errors as `enqueue`.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * await client.enqueueMany("welcome", [{ input: "ada@example.com" }, { input: "bo@example.com", priority: 1 }]);
   * ```
   */
  enqueueMany<Input = unknown>(
    task: TaskRef<Input> | string,
    items: readonly Item<NoInfer<Input>, ItemOptions>[],
    options?: BatchOptions,
  ): Promise<Enqueued[]>;
  /**
   * Returns a task with its history, or `undefined` if there is no task with that id.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const info = await client.get("welcome:17");
   * console.log(info?.state, info?.blockedBy);
   * ```
   */
  get(id: string): Promise<TaskInfo | undefined>;
  /**
   * Waits for a task to end, and returns its result.
   *
   * @throws `TASK_DEAD`, `CANCELLED` or `NOT_FOUND` if it has no result, and `TIMEOUT` after `timeout`.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const result = await client.result("welcome:17", { timeout: "30s" });
   * ```
   */
  result(id: string, options?: ResultOptions): Promise<unknown>;
  /**
   * Waits for a task to end, and returns its result with the task's output type.
   *
   * @throws `TASK_DEAD`, `CANCELLED` or `NOT_FOUND` if it has no result, and `TIMEOUT` after `timeout`. `ID_CONFLICT`
   * if the id belongs to a task with another name.
   * @example
   * ```ts
   * import { connect, task } from "watchbill";
   *
   * const client = connect();
   * const count = task<string, number>("count-words");
   * const { id } = await client.enqueue(count, "two words");
   * const words: number = await client.result(count, id);
   * ```
   */
  result<Output>(task: TaskRef<unknown, Output>, id: string, options?: ResultOptions): Promise<Output>;
  /**
   * Returns one page of the tasks of one definition that match, newest first, with their inputs and results typed.
   *
   * @example
   * ```ts
   * import { connect, task } from "watchbill";
   *
   * const client = connect();
   * const { tasks } = await client.list({ name: task<string, number>("count-words"), state: "done" });
   * const words: number | undefined = tasks[0]?.result;
   * ```
   */
  list<Input, Output>(options: ListOptions & { name: TaskRef<Input, Output> }): Promise<TaskPage<Input, Output>>;
  /**
   * Returns one page of the tasks that match, newest first.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const { tasks, cursor } = await client.list({ state: "dead", limit: 20 });
   * if (cursor) await client.list({ state: "dead", limit: 20, cursor });
   * ```
   */
  list(options?: ListOptions): Promise<TaskPage>;
  /**
   * Returns one page of a task's steps, with their whole values.
   *
   * @throws `NOT_FOUND` if there is no task with that id.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const { steps } = await client.steps("order:17");
   * for (const { name, status, result } of steps) console.log(name, status, result);
   * ```
   */
  steps(id: string, options?: StepsOptions): Promise<StepPage>;
  /**
   * Counts the tasks that match, in each state.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const { waiting, running } = await client.counts({ name: "welcome" });
   * ```
   */
  counts(options?: Filter): Promise<Counts>;
  /**
   * Cancels a task, and its children unless they are detached. Returns false if there is no such task, or if it has
   * ended.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const wasCancelled = await client.cancel("welcome:17");
   * ```
   */
  cancel(id: string): Promise<boolean>;
  /**
   * Resumes a dead or cancelled task at the step where it stopped. Returns false for any other task.
   *
   * @throws `INVALID_OPTION` if the task has recorded no step named `from`. `INVALID_INPUT` if this node serves the task,
   * and `input` does not fit its schema.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const wasRetried = await client.retry("welcome:17");
   * ```
   */
  retry(id: string, options?: RetryOptions): Promise<boolean>;
  /**
   * Retries a task, and checks a new `input` against the task's type and schema.
   *
   * @throws `INVALID_INPUT` if `input` does not fit the schema, `INVALID_OPTION` if the task has recorded no step named
   * `from`, and `ID_CONFLICT` if the id belongs to a task with another name.
   * @example
   * ```ts
   * import { connect, task } from "watchbill";
   *
   * const client = connect();
   * await client.retry(task<string>("welcome"), "welcome:17", { input: "ada@example.com", from: "send" });
   * ```
   */
  retry<Input>(task: TaskRef<Input>, id: string, options?: RetryOptions<NoInfer<Input>>): Promise<boolean>;
  /**
   * Gives a task that is `scheduled` or `waiting` another time or priority. Returns false for any other task.
   *
   * @throws `INVALID_OPTION` if none of `at`, `delay` and `priority` is given.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const runsNow = await client.reschedule("welcome:17", { delay: 0 });
   * ```
   */
  reschedule(id: string, options: RescheduleOptions): Promise<boolean>;
  /**
   * Deletes a task in any state, with all of its descendants and everything that is stored for them. A handler that is
   * running is aborted, and the id is free again. Returns false if there is no such task.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const wasDeleted = await client.delete("welcome:17");
   * ```
   */
  delete(id: string): Promise<boolean>;
  /**
   * Cancels the tasks that match, and returns how many it cancelled.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const cancelled = await client.cancelMany({ name: "welcome", state: "scheduled" });
   * ```
   */
  cancelMany(filter: Filter): Promise<number>;
  /**
   * Retries the dead tasks that match, or the cancelled ones if `state` is `"cancelled"`. Returns how many it retried.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const retried = await client.retryMany({ name: "welcome" });
   * ```
   */
  retryMany(filter: Filter): Promise<number>;
  /**
   * Deletes the tasks that match as `delete` does, and returns how many matched.
   *
   * @throws `INVALID_OPTION` if the filter is empty, or one of its conditions is `undefined`. `TIMEOUT` if tasks that may
   * have the tag are still waiting for a node to work their tags out.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const deleted = await client.deleteMany({ tag: "customer:17" });
   * ```
   */
  deleteMany(filter: Filter): Promise<number>;
  /**
   * Stops every node from starting tasks with this name, or with one key of it, until `resume`. Running tasks continue.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * await client.pause("sync", { key: "customer-17" });
   * ```
   */
  pause(task: TaskRef | string, options?: { key?: string }): Promise<void>;
  /**
   * Undoes a `pause` of the same name and key.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * await client.resume("sync", { key: "customer-17" });
   * ```
   */
  resume(task: TaskRef | string, options?: { key?: string }): Promise<void>;
  /**
   * Returns the tuple space with this name. Default: `"default"`.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * await client.space().write(["approved", "order-17", "ada"]);
   * ```
   */
  space<Shape extends Tuple = unknown[]>(name?: string): Space<Shape>;
  /**
   * Lets writes that have begun finish, and closes the connections. Later calls fail with `STOPPED`.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * await client.enqueue("welcome", "ada@example.com");
   * await client.stop();
   * ```
   */
  stop(): Promise<void>;
}
