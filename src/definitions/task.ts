import type { StandardSchemaV1 as Schema } from "@standard-schema/spec";
import { callable } from "../base/options.js";
import { makeDefinition, DEFINITION, type TaskDefinition } from "./definition.js";
import type { Handler, ReturnsStorable } from "./run.js";
import type { TaskOptions } from "./task-options.js";
import type { TaskRef } from "./task-ref.js";

/**
 * A task, as `task()` returns it. `Input` is what callers pass, and `Parsed` is what the input schema makes of it.
 * `Returned` is what the handler returns, and `Output` is what the output schema makes of that.
 */
export interface Task<Input = unknown, Output = unknown, Parsed = Input, Returned = Output>
  extends TaskRef<Input, Output> {
  /**
   * Returns a copy of this task with a handler, for the processes that run it.
   *
   * @example
   * ```ts
   * import { start, task } from "watchbill";
   *
   * const greet = task<string, string>("greet"); // Shared with the web app.
   * await start({ tasks: [greet.handle((name) => `Hello, ${name}`)] });
   * ```
   */
  handle<Actual extends Returned | PromiseLike<Returned>>(
    handler: Handler<Parsed, Actual, Input> & ReturnsStorable<Actual>,
  ): Task<Input, unknown extends Output ? Awaited<Actual> : Output, Parsed, Returned>;
}

/** Marks the type of a task that has no handler, so that `start` refuses it at compile time. The property is never set. */
export type NoHandler = { readonly handler?: "missing: pass what `.handle(fn)` returns" };

/**
 * Defines a task.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { connect, task } from "watchbill";
 *
 * const greet = task("greet", async (name: string) => `Hello, ${name}`);
 *
 * await connect().enqueue(greet, "Ada");
 * ```
 */
export function task<Input = unknown, Returned = unknown>(
  name: string,
  handler: Handler<Input, Returned> & ReturnsStorable<Returned>,
): Task<Input, Awaited<Returned>>;
/**
 * Defines a task whose input and result are both checked by a schema.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { task } from "watchbill";
 * import { z } from "zod";
 *
 * const double = task("double", { input: z.number(), output: z.number() }, (n) => n * 2);
 * ```
 */
export function task<Input, Parsed, Returned, Output>(
  name: string,
  options: TaskOptions<NoInfer<Parsed>, NoInfer<Input>> & {
    input: Schema<Input, Parsed>;
    output: Schema<Returned, Output>;
  },
  handler: Handler<NoInfer<Parsed>, NoInfer<Returned | PromiseLike<Returned>>, NoInfer<Input>> | undefined,
): Task<Input, Output, Parsed, Returned>;
/**
 * Defines a task whose result is checked by a schema.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { task } from "watchbill";
 * import { z } from "zod";
 *
 * const size = task("size", { output: z.number() }, (text: string) => text.length);
 * ```
 */
export function task<Input, Returned, Output>(
  name: string,
  options: TaskOptions<Input> & { input?: undefined; output: Schema<Returned, Output> },
  handler: Handler<Input, NoInfer<Returned | PromiseLike<Returned>>> | undefined,
): Task<Input, Output, Input, Returned>;
/**
 * Defines a task whose input is checked by a schema, both when it is enqueued and when it runs.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { task } from "watchbill";
 * import { z } from "zod";
 *
 * const greet = task("greet", { input: z.object({ name: z.string() }) }, ({ name }) => `Hello, ${name}`);
 * ```
 */
export function task<Input, Parsed, Returned = unknown>(
  name: string,
  options: TaskOptions<NoInfer<Parsed>, NoInfer<Input>> & { input: Schema<Input, Parsed>; output?: undefined },
  handler: (Handler<NoInfer<Parsed>, Returned, NoInfer<Input>> & ReturnsStorable<Returned>) | undefined,
): Task<Input, Awaited<Returned>, Parsed>;
/**
 * Defines a task with options and no schema.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { task } from "watchbill";
 *
 * const ping = task("ping", { retries: 3, timeout: "30s" }, async (url: string) => (await fetch(url)).status);
 * ```
 */
export function task<Input = unknown, Returned = unknown>(
  name: string,
  options: (TaskOptions<Input> & { input?: undefined; output?: undefined }) | undefined,
  handler: (Handler<Input, Returned> & ReturnsStorable<Returned>) | undefined,
): Task<Input, Awaited<Returned>>;
/**
 * Declares a task whose input and result are both checked by a schema. `handle` gives it its handler.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { task } from "watchbill";
 * import { z } from "zod";
 *
 * const double = task("double", { input: z.number(), output: z.number() });
 * ```
 */
export function task<Input, Parsed, Returned, Output>(
  name: string,
  options: TaskOptions<NoInfer<Parsed>, NoInfer<Input>> & {
    input: Schema<Input, Parsed>;
    output: Schema<Returned, Output>;
  },
): Task<Input, Output, Parsed, Returned> & NoHandler;
/**
 * Declares a task whose result is checked by a schema. `handle` gives it its handler.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { task } from "watchbill";
 * import { z } from "zod";
 *
 * const size = task("size", { output: z.number() });
 * ```
 */
export function task<Input, Returned, Output>(
  name: string,
  options: TaskOptions<Input> & { input?: undefined; output: Schema<Returned, Output> },
): Task<Input, Output, Input, Returned> & NoHandler;
/**
 * Declares a task whose input is checked by a schema. `handle` gives it its handler.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { task } from "watchbill";
 * import { z } from "zod";
 *
 * const greet = task("greet", { input: z.string() });
 * ```
 */
export function task<Input, Parsed, Returned = unknown>(
  name: string,
  options: TaskOptions<NoInfer<Parsed>, NoInfer<Input>> & { input: Schema<Input, Parsed>; output?: undefined },
): Task<Input, Awaited<Returned>, Parsed> & NoHandler;
/**
 * Declares a task that is only a typed name, which a web app can import without the worker's code. `handle` gives it
 * its handler.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { task } from "watchbill";
 *
 * const greet = task<string, string>("greet");
 * ```
 */
export function task<Input = unknown, Returned = unknown>(
  name: string,
  options?: TaskOptions<Input> & { input?: undefined; output?: undefined },
): Task<Input, Awaited<Returned>> & NoHandler;
export function task(name: string, optionsOrHandler: object = {}, handler?: unknown): Task {
  if (typeof optionsOrHandler === "function") return task(name, {}, optionsOrHandler as never);
  const defined = fromDefinition(makeDefinition(name, optionsOrHandler));
  return handler === undefined ? defined : defined.handle(handler as never);
}

function fromDefinition(definition: TaskDefinition): Task {
  const handle = (handler: TaskDefinition["handler"]): Task =>
    fromDefinition({ ...definition, handler: callable("handler", handler) });
  return Object.freeze({ name: definition.name, handle, [DEFINITION]: definition }) as Task;
}
