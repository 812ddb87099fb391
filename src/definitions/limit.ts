import { type Duration, positiveMs } from "../base/duration.js";
import { checkOptions, invalidOption, label, wholeNumber } from "../base/options.js";
import type { Allowance, SharedLimit, Throttle } from "../store/contract.js";

const LIMIT = Symbol.for("watchbill.limit");

export interface Rate {
  max: number;
  per: Duration;
}

export interface LimitOptions {
  /** How many may run at once in the whole fleet. */
  concurrency?: number;
  /** How many may start in any window of time in the whole fleet. */
  throttle?: Rate;
}

/** A limit that several tasks share, as `limit()` returns it. */
export interface Limit {
  readonly name: string;
  readonly [LIMIT]: SharedLimit;
}

/**
 * Defines one fleet-wide limit for all the tasks that have it as their `limit` option.
 *
 * @throws `INVALID_OPTION` for a bad name or option.
 * @example
 * ```ts
 * import { limit, task } from "watchbill";
 *
 * const crm = limit("crm", { concurrency: 5, throttle: { max: 100, per: "1m" } });
 * const push = task("push-contact", { limit: crm }, (url: string) => fetch(url).then(({ status }) => status));
 * ```
 */
export function limit(name: string, options: LimitOptions): Limit {
  checkOptions(`Limit ${JSON.stringify(label("name", name))}`, options, { concurrency: "value", throttle: "value" });
  return Object.freeze({ name, [LIMIT]: { name, ...toAllowance(options) } });
}

export const isLimit = (value: unknown): value is Limit =>
  typeof value === "object" && value !== null && LIMIT in value;

export function toSharedLimit(given: Limit | undefined): SharedLimit | undefined {
  if (given === undefined || isLimit(given)) return given?.[LIMIT];
  throw invalidOption("limit", given, "what `limit()` returned");
}

/** Checks the two options, of which at least one must be set. */
export function toAllowance({ concurrency, throttle }: LimitOptions): Allowance {
  if (concurrency === undefined && throttle === undefined)
    throw invalidOption("concurrency", undefined, "a `concurrency`, a `throttle`, or both");
  return { concurrency: toCount("concurrency", concurrency), throttle: toThrottle("throttle", throttle) };
}

export function toCount(option: string, value: number | undefined): number | undefined {
  return value === undefined ? undefined : wholeNumber(option, value, 1);
}

export function toThrottle(option: string, rate: Rate | undefined): Throttle | undefined {
  if (rate === undefined) return undefined;
  checkOptions(option, rate, { max: "value", per: "value" });
  return { max: wholeNumber(`${option}.max`, rate.max, 1), perMs: Math.ceil(positiveMs(rate.per, `${option}.per`)) };
}
