import type { Node, StartOptions } from "./node/options.js";

export type { Duration } from "./base/duration.js";
export { type ErrorCode, WatchbillError } from "./base/errors.js";
export type { Logger } from "./base/logger.js";
export type { Storable } from "./base/values.js";
export type { AskOptions, Cluster, LeaderContext, Member, RequestHandler } from "./cluster/types.js";
export type { Health, HealthCheck } from "./monitoring/health/report.js";
export type { HttpOptions } from "./http/options.js";
export type { Problem } from "./monitoring/diagnosis/problems.js";
export { type ConnectOptions, connect } from "./node/connect.js";
export type { Node, StartOptions } from "./node/options.js";
export type { Backoff } from "./resilience/backoff.js";
export type { BeatTuple } from "./space/system-space.js";
export type { Loan, Space } from "./space/space.js";
export { ANY, type Pattern, type Tuple } from "./definitions/tuple.js";
export type { TupleEvent } from "./space/watch.js";
export type { Enqueued, Grounds, RecordedGrounds, TaskState } from "./store/contract.js";
export type { AdaptedTransaction } from "./store/database.js";
export type { DriverConnection } from "./store/driver-connection.js";
export { type SqlStatement, sql } from "./store/statements.js";
export type { Login, SslOptions, StoreOptions } from "./store/settings/options.js";
export type {
  Client,
  Counts,
  Filter,
  ListOptions,
  RescheduleOptions,
  RetryOptions,
  StepPage,
  StepsOptions,
  TaskPage,
} from "./client/types.js";
export { batch, type BatchTask, type BatchTaskOptions } from "./definitions/batch.js";
export type { BatchRun } from "./definitions/batch-run.js";
export { type Limit, type LimitOptions, limit } from "./definitions/limit.js";
export type { LimitOverride } from "./client/limits.js";
export type {
  LastRun,
  ScheduleInfo,
  ScheduleListOptions,
  ScheduleOptions,
  Schedules,
  ScheduleWriteOptions,
} from "./client/schedules/types.js";
export type { ErrorData } from "./definitions/error-data.js";
export { PermanentError, RetryAfterError, StepError } from "./definitions/errors.js";
export type { DrainResult } from "./worker/idle-detector.js";
export type { NodeEvents } from "./definitions/events.js";
export type { HistoryEntry } from "./client/history.js";
export type { Awaiting, Obstacle } from "./client/obstacle.js";
export type { SendOptions, Sent } from "./client/sender.js";
export { eventStream } from "./client/streams/event-stream.js";
export type { StreamEvent } from "./client/streams/stream-view.js";
export type { WatchOptions } from "./client/streams/watch.js";
export { type Message, message } from "./definitions/message.js";
export { type Singleton, type SingletonContext, singleton } from "./definitions/singleton.js";
export { task } from "./definitions/task.js";
export type { StepInfo, TaskInfo, TaskSummary } from "./client/task-info.js";
export type { Debounce, EnqueueOptions } from "./definitions/enqueue-options.js";
export type { CallerTransaction } from "./definitions/caller-transaction.js";
export type { Register } from "./definitions/register.js";
export type { Child, Middleware, RaceResult, Run, RunLog, Settled, StepContext } from "./definitions/run.js";
export type { CronOptions, DeadLetter, TaskOptions } from "./definitions/task-options.js";
export type { TaskRef } from "./definitions/task-ref.js";
export type { NoHandler, Task } from "./definitions/task.js";
export type { Transaction } from "./definitions/transaction.js";

/**
 * Starts a node: a client that also runs tasks and singletons, and takes over from peers that fail. It rejects with
 * `INVALID_OPTION` for a bad option, and `BUNDLED` in an ESM bundle that defines no `require`. If the store is only unreachable, it
 * resolves and keeps trying.
 *
 * @example
 * ```ts
 * import { start, task } from "watchbill";
 *
 * const greet = task("greet", (name: string) => `Hello, ${name}`);
 * const node = await start({ store: "tasks.db", tasks: [greet] });
 * const { id } = await node.enqueue(greet, "Ada");
 * console.log(await node.result(greet, id));
 * await node.stop();
 * ```
 */
export async function start(options: StartOptions = {}): Promise<Node> {
  // Loaded here, so that a process which only enqueues does not pay for it.
  const { startNode } = await import("./node/start.js");
  return (await startNode(options)).node;
}
