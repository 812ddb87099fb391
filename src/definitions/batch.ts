import type { StandardSchemaV1 as Schema } from "@standard-schema/spec";
import { type Duration, toMs } from "../base/duration.js";
import { callable, checkOptions, wholeNumber } from "../base/options.js";
import type { BatchHandler } from "./batch-run.js";
import { DEFINITION, makeDefinition, TASK_OPTIONS, type TaskDefinition } from "./definition.js";
import type { NoHandler } from "./task.js";
import type { TaskOptions } from "./task-options.js";
import type { TaskRef } from "./task-ref.js";

const MAX_BATCH = 1000;

export interface BatchTaskOptions<Parsed = unknown, Input = Parsed, Returned = unknown, Output = Returned>
  extends TaskOptions<NoInfer<Parsed>, NoInfer<Input>> {
  /** The most inputs for one call of the handler, up to 1,000. A batch is also full at 16 MB of input. */
  max: number;
  /** How long after its oldest task was due a batch that is not full may wait for more. Default: 0. */
  wait?: Duration;
  /** Checks each input. */
  input?: Schema<Input, Parsed>;
  /** Checks each result. */
  output?: Schema<Returned, Output>;
}

/** A task whose handler takes many inputs at once, as `batch()` returns it. */
export interface BatchTask<Input = unknown, Output = unknown, Parsed = Input, Returned = Output>
  extends TaskRef<Input, Output> {
  /**
   * Returns a copy of this task with a handler, for the processes that run it.
   *
   * @example
   * ```ts
   * import { batch, start } from "watchbill";
   *
   * const index = batch<string>("index", { max: 100 }); // Shared with the web app.
   * await start({ tasks: [index.handle((texts) => console.log(texts))] });
   * ```
   */
  handle(handler: BatchHandler<Parsed, Returned>): BatchTask<Input, Output, Parsed, Returned>;
}

/**
 * Defines a task whose handler gets many inputs at once. Each is enqueued, retried and read like any task.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { batch, connect } from "watchbill";
 *
 * const measure = batch("measure", { max: 100, wait: "1s" }, (texts: string[]) => texts.map((text) => text.length));
 *
 * await connect().enqueue(measure, "one of many");
 * ```
 */
export function batch<Parsed = unknown, Returned = void, Input = Parsed, Output = Returned>(
  name: string,
  options: BatchTaskOptions<Parsed, Input, Returned, Output>,
  handler: BatchHandler<Parsed, Returned> | undefined,
): BatchTask<Input, Output, Parsed, Returned>;
export function batch<Parsed = unknown, Returned = void, Input = Parsed, Output = Returned>(
  name: string,
  options: BatchTaskOptions<Parsed, Input, Returned, Output>,
): BatchTask<Input, Output, Parsed, Returned> & NoHandler;
export function batch(name: string, options: BatchTaskOptions, handler?: BatchHandler<unknown, unknown>): BatchTask {
  checkOptions(`Batch ${JSON.stringify(name)}`, options, { ...TASK_OPTIONS, max: "value", wait: "value" });
  const { max, wait = 0, ...taskOptions } = options;
  const definition = makeDefinition(name, taskOptions as TaskOptions);
  const batching = {
    max: wholeNumber("max", max, 1, MAX_BATCH),
    waitMs: Math.ceil(toMs(wait, "wait")),
    aloneAfter: Math.max(1, definition.retries),
  };
  const declared = fromDefinition({ ...definition, limits: { keyed: false, ...definition.limits, batching } });
  return handler === undefined ? declared : declared.handle(handler);
}

function fromDefinition(definition: TaskDefinition): BatchTask {
  const handle = (handler: BatchHandler<unknown, unknown>): BatchTask =>
    fromDefinition({ ...definition, batchHandler: callable("handler", handler) });
  return Object.freeze({ name: definition.name, handle, [DEFINITION]: definition });
}
