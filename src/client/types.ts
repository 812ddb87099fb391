import type { Duration } from "../base/duration.js";
import type { Space } from "../space/space.js";
import type { Tuple } from "../definitions/tuple.js";
import type { Enqueued, TaskState } from "../store/contract.js";
import type { Messaging } from "./messaging.js";
import type { Schedules } from "./schedules/schedules.js";
import type { TaskInfo, TaskSummary } from "./task-info.js";
import type { BatchOptions, EnqueueOptions, InputAnd, Item, ItemOptions } from "../definitions/enqueue-options.js";
import type { TaskRef } from "../definitions/task-ref.js";

export interface Filter {
  name?: TaskRef | string | undefined;
  state?: TaskState | undefined;
  key?: string | undefined;
}

export interface ListOptions extends Filter {
  /** The most tasks in one page, up to 1,000. Default: 100. */
  limit?: number | undefined;
  /** The `cursor` of the previous page. */
  cursor?: string | undefined;
}

export interface TaskPage {
  /** Newest first. */
  readonly tasks: TaskSummary[];
  /** Pass this to `list` for the next page. It is `undefined` on the last page. */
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

export interface Client extends Messaging {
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
   * Counts the tasks in each state, for one name or for all.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const { waiting, running } = await client.counts({ name: "welcome" });
   * ```
   */
  counts(options?: Pick<Filter, "name">): Promise<Counts>;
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
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const wasRetried = await client.retry("welcome:17");
   * ```
   */
  retry(id: string): Promise<boolean>;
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
