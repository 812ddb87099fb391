import { type Duration, toMs } from "../base/duration.js";
import { WatchbillError } from "../base/errors.js";
import { invalidOption } from "../base/options.js";
import { readProperty } from "../base/read-property.js";
import { PERMANENT, RETRY_AFTER } from "../base/retry-symbols.js";
import { type ErrorData, STEP_FAILURE } from "./error-data.js";

/**
 * Throw this to fail a step or a task at once, with no retries.
 *
 * @example
 * ```ts
 * import { PermanentError, task } from "watchbill";
 *
 * task("fetch", async (url: string) => {
 *   const response = await fetch(url);
 *   if (response.status === 404) throw new PermanentError(`${url} does not exist.`);
 *   return response.text();
 * });
 * ```
 */
export class PermanentError extends Error {
  override name = "PermanentError";

  /** @internal */
  get [PERMANENT](): boolean {
    return true;
  }
}

/**
 * Throw this to run again later without spending a retry. Other tasks with the same key wait until then too.
 *
 * @example
 * ```ts
 * import { RetryAfterError, task } from "watchbill";
 *
 * task("fetch", async (url: string) => {
 *   const response = await fetch(url);
 *   if (response.status === 429) throw new RetryAfterError("30s");
 *   return response.text();
 * });
 * ```
 */
export class RetryAfterError extends Error {
  override name = "RetryAfterError";
  readonly #when: number | Date;

  constructor(when: Duration | Date, options?: ErrorOptions) {
    super(`Retry after ${when instanceof Date ? when.toJSON() : when}.`, options);
    if (when instanceof Date && Number.isNaN(when.getTime()))
      throw invalidOption("when", when, "a valid Date, or a duration");
    this.#when = when instanceof Date ? when : toMs(when, "when");
  }

  /** @internal */
  get [RETRY_AFTER](): number | Date {
    return this.#when;
  }
}

/**
 * Thrown by a step that has failed for good. Every replay of the handler gets the same error.
 *
 * @example
 * ```ts
 * import { StepError, task } from "watchbill";
 *
 * task("notify", async (url: string, run) => {
 *   try {
 *     await run.step("call", async () => (await fetch(url)).status, { retries: 2 });
 *   } catch (error) {
 *     if (!(error instanceof StepError)) throw error;
 *     run.log.warn(`Gave up: ${error.cause.message}`);
 *   }
 * });
 * ```
 */
export class StepError extends WatchbillError {
  override name = "StepError";
  readonly step: string;
  /** What the step threw, as it was recorded. */
  declare readonly cause: ErrorData;
  readonly #failure: ErrorData;

  constructor(step: string, failure: ErrorData) {
    super("STEP_FAILED", {
      message: `Step ${JSON.stringify(step)} failed: ${failure.message.replace(/\.?$/, ".")}`,
      remedy: "Catch this to continue without the step, or fix the cause and retry the task.",
      details: { step },
      cause: failure,
    });
    this.step = step;
    this.#failure = failure;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return readProperty(value, STEP_FAILURE) !== undefined;
  }

  /** @internal */
  get [STEP_FAILURE](): ErrorData {
    return this.#failure;
  }
}
