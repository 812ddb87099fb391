import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Duration } from "../base/duration.js";
import type { Storable } from "../base/values.js";
import type { SqlStatement } from "../store/statements.js";
import type { InputAnd, Item, Placement, SpawnOptions } from "./enqueue-options.js";
import type { ErrorData } from "./error-data.js";
import type { Message } from "./message.js";
import type { Context } from "./register.js";
import type { TaskRef } from "./task-ref.js";
import type { Transaction } from "./transaction.js";
import type { Tuple } from "./tuple.js";

/** `Input` is what the handler gets, and `Given` is what callers pass. They differ if a schema transforms it. */
export type Handler<Input, Returned, Given = Input> = (input: Input, run: Run<NoInfer<Given>>) => Returned;

/**
 * `never` if the value can be stored. While `Value` is a type parameter, TypeScript takes this type to be its branch that
 * is not `any`. That lets a generic function pass, whose values can be checked only at run time.
 */
// oxlint-disable-next-line typescript/no-explicit-any
type UnlessStorable<Value> = [Value] extends [Storable<Value>] ? never : any;

/** Makes a function fail to compile if its result could not be stored. */
export type ReturnsStorable<Returned> = [UnlessStorable<Awaited<Returned>>] extends [never]
  ? unknown
  : { readonly "its result cannot be stored": never };

export interface StepContext {
  /** The same on every try of this step. Pass it to services that accept an idempotency key. */
  readonly idempotencyKey: string;
  readonly signal: AbortSignal;
  /**
   * Appends a chunk to the task's stream, for `client.watch`. Awaiting it is optional, and waits only if the store is behind.
   *
   * @throws `NOT_STORABLE`, or `VALUE_TOO_LARGE` for the chunk or the whole stream. The step then fails.
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * task("example", async (text: string, run) => {
   *   await run.step("spell", async ({ emit }) => {
   *     for (const word of text.split(" ")) await emit(word);
   *   });
   * });
   * ```
   */
  readonly emit: (value: unknown) => Promise<void>;
}

export interface StepOptions {
  /** How many times this step is retried. Default: the task's `retries`. */
  retries?: number;
  timeout?: Duration;
}

export interface WaitForOptions {
  /** The wait returns `undefined` after this long. Default: no limit. */
  timeout?: Duration;
  space?: string;
  /** Removes the tuple, in the same transaction that records the step. */
  take?: boolean;
}

/** A handle on a child task. */
export interface Child<Output = unknown> {
  readonly id: string;
  /** Only for type inference. It is never set. */
  readonly output?: Output;
}

export type Settled<Output = unknown> =
  | { readonly status: "fulfilled"; readonly id: string; readonly value: Output }
  | { readonly status: "rejected"; readonly id: string; readonly reason: ErrorData };

export type RaceResult<Waits> = {
  [Label in keyof Waits & string]: { readonly winner: Label; readonly value: Awaited<Waits[Label]> };
}[keyof Waits & string];

export type RunLog = Record<
  "debug" | "info" | "warn" | "error",
  (fieldsOrMessage: object | string, message?: string) => void
>;

/** One attempt at a task. A resumed handler runs again from its start, and recorded steps return their saved values. */
export interface Run<Input = unknown> {
  readonly id: string;
  /** 1 at first. A retry or a takeover raises it; waking from a wait does not. */
  readonly attempt: number;
  /** A fencing token that rises with every claim. Other systems can use it to refuse a stale writer. */
  readonly fence: number;
  readonly version: number;
  /** When the task was first due: for a cron task, its tick. */
  readonly scheduledAt: Date;
  /** The same on every attempt, until `continueAsNew`. Each step has its own as well. */
  readonly idempotencyKey: string;
  /** Aborts on cancel, timeout, takeover or stop. Its reason is a `WatchbillError`. */
  readonly signal: AbortSignal;
  readonly context: Context;
  readonly meta: unknown;
  readonly log: RunLog;
  /**
   * Stores a value that callers read as `client.get(id).progress`. The promise need not be awaited.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * task("example", async (id: string, run) => {
   *   await run.progress({ done: 3, total: 10 });
   * });
   * ```
   */
  readonly progress: (value: unknown) => Promise<void>;
  /**
   * Runs `fn` and records its result. It runs at least once, and never again once the result is recorded.
   *
   * @throws `StepError` once its retries are used up.
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * task("example", async (id: string, run) => {
   *   return run.step("charge", async ({ idempotencyKey, signal }) => {
   *     const headers = { "Idempotency-Key": idempotencyKey };
   *     return (await fetch(`https://example.com/charge/${id}`, { method: "POST", headers, signal })).status;
   *   });
   * });
   * ```
   */
  readonly step: <Returned>(
    name: string,
    fn: ((step: StepContext) => Returned) & ReturnsStorable<Returned>,
    options?: StepOptions,
  ) => Promise<Awaited<Returned>>;
  /**
   * A step whose writes to the store's database commit exactly once. `fn` itself may run more than once.
   *
   * @throws `StepError` once its retries are used up.
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * task("example", async (id: string, run) => {
   *   await run.transaction("ship", async (tx) => {
   *     await tx.sql`update orders set shipped = true where id = ${id}`;
   *     await tx.enqueue("send-receipt", id);
   *   });
   * });
   * ```
   */
  readonly transaction: <Returned>(
    name: string,
    fn: ((tx: Transaction) => Returned) & ReturnsStorable<Returned>,
    options?: StepOptions,
  ) => Promise<Awaited<Returned>>;
  /**
   * A faster form of `transaction`, for statements that are known in advance and return nothing.
   *
   * @throws `StepError` once its retries are used up. `INVALID_STATEMENT` for a statement that changes no data.
   * @example
   * ```ts
   * import { sql, task } from "watchbill";
   *
   * task("example", async (id: string, run) => {
   *   await run.write("ship", sql`update orders set shipped = true where id = ${id}`);
   * });
   * ```
   */
  readonly write: (name: string, ...statements: SqlStatement[]) => Promise<void>;
  /**
   * Returns the store's time, and records it so that every replay gets the same.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * task("example", async (id: string, run) => {
   *   const startedAt = await run.now("started");
   * });
   * ```
   */
  readonly now: (name: string) => Promise<Date>;
  /**
   * Waits for a duration. The wait survives restarts. A negative duration does not wait.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * task("example", async (id: string, run) => {
   *   await run.sleep("trial", "14d");
   * });
   * ```
   */
  readonly sleep: (name: string, duration: Duration) => Promise<void>;
  /**
   * Waits until a time on the store's clock. A date in the past does not wait.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * task("example", async (id: string, run) => {
   *   await run.sleepUntil("launch", new Date("2030-01-01T09:00Z"));
   * });
   * ```
   */
  readonly sleepUntil: (name: string, date: Date | number) => Promise<void>;
  /**
   * Waits for a tuple that matches `pattern`. Returns the tuple, or `undefined` after `timeout`.
   *
   * @example
   * ```ts
   * import { ANY, task } from "watchbill";
   *
   * task("example", async (id: string, run) => {
   *   const approval = await run.waitFor("approval", ["approved", id, ANY], { timeout: "3d" });
   * });
   * ```
   */
  readonly waitFor: <Found = unknown[]>(
    name: string,
    pattern: Tuple,
    options?: WaitForOptions & { schema?: StandardSchemaV1<unknown, Found> },
  ) => Promise<NoInfer<Found> | undefined>;
  /**
   * Waits for the oldest unread message of this kind that was sent to the task. Returns `undefined` after `timeout`.
   *
   * @example
   * ```ts
   * import { message, task } from "watchbill";
   *
   * const approval = message<{ ok: boolean }>("approval");
   * task("example", async (id: string, run) => {
   *   const verdict = await run.receive("review", approval, { timeout: "3d" });
   *   return verdict?.ok ?? false;
   * });
   * ```
   */
  readonly receive: {
    <Received = unknown>(name: string, message: Message<unknown, Received> | string): Promise<NoInfer<Received>>;
    <Received = unknown>(
      name: string,
      message: Message<unknown, Received> | string,
      options: { timeout?: Duration | undefined },
    ): Promise<NoInfer<Received> | undefined>;
  };
  /**
   * Returns the wait whose event came first. The others are dropped, and take no tuple or message. Each wait must be the
   * promise that `sleep`, `sleepUntil`, `waitFor`, `receive` or `join` returned, not yet awaited.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * task("example", async (id: string, run) => {
   *   const { winner } = await run.race("paid or late", {
   *     paid: run.waitFor("payment", ["paid", id]),
   *     late: run.sleep("deadline", "7d"),
   *   });
   * });
   * ```
   */
  readonly race: <Waits extends Record<string, Promise<unknown>>>(
    name: string,
    waits: Waits,
  ) => Promise<RaceResult<Waits>>;
  /**
   * Enqueues a child task exactly once, and returns a handle for `join`.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * const resize = task<string, number>("resize");
   * task("example", async (id: string, run) => {
   *   const child = await run.spawn("thumbnail", resize, id, { priority: 1 });
   * });
   * ```
   */
  readonly spawn: <Input = unknown, Output = unknown>(
    name: string,
    task: TaskRef<Input, Output> | string,
    ...rest: InputAnd<NoInfer<Input>, SpawnOptions>
  ) => Promise<Child<Output>>;
  /**
   * Enqueues several children of one task in a single step.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * const resize = task<string, number>("resize");
   * task("example", async (id: string, run) => {
   *   const children = await run.spawnMany("sizes", resize, [{ input: `${id}/small` }, { input: `${id}/large` }]);
   * });
   * ```
   */
  readonly spawnMany: <Input = unknown, Output = unknown>(
    name: string,
    task: TaskRef<Input, Output> | string,
    items: readonly Item<NoInfer<Input>, Placement>[],
    options?: Pick<SpawnOptions, "detached">,
  ) => Promise<Child<Output>[]>;
  /**
   * Waits until all the children have ended, and returns their outcomes in order. After `timeout`, those that have not
   * ended are reported as rejected, with the code `TIMEOUT`.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * const resize = task<string, number>("resize");
   * task("example", async (id: string, run) => {
   *   const child = await run.spawn("thumbnail", resize, id);
   *   const [outcome] = await run.join("wait", [child], { timeout: "1h" });
   *   return outcome.status === "fulfilled" ? outcome.value : undefined;
   * });
   * ```
   */
  readonly join: <const Children extends readonly Child[]>(
    name: string,
    children: Children,
    options?: { timeout?: Duration },
  ) => Promise<{
    -readonly [Index in keyof Children]: Settled<Children[Index] extends Child<infer Output> ? Output : never>;
  }>;
  /**
   * Runs the task again under the same id, with this input, no steps and new idempotency keys. Return what it gives.
   *
   * @throws `INVALID_INPUT` if the input does not fit the task's schema.
   * @example
   * ```ts
   * import { task } from "watchbill";
   *
   * task("example", async (month: number, run) => {
   *   await run.sleep("wait", "30d");
   *   return run.continueAsNew(month + 1);
   * });
   * ```
   */
  continueAsNew(this: void, ...input: undefined extends Input ? [input?: Input] : [input: Input]): Promise<never>;
}

/**
 * Wraps each attempt. If the task suspends, `next()` resolves to `undefined`, and the middleware's result is ignored.
 */
export type Middleware = (
  call: { readonly name: string; readonly input: unknown; readonly run: Run },
  next: () => Promise<unknown>,
) => unknown;
