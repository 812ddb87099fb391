import type { Clock } from "../base/clock.js";
import { type Duration, toMs } from "../base/duration.js";
import { invalidOption } from "../base/options.js";
import type { Random } from "../base/random.js";

/** What a policy hands to the function that it guards. */
export interface Call {
  readonly signal: AbortSignal;
}

export type Work<Value, Context = Call> = (call: Context) => Value | PromiseLike<Value>;

export interface Policy<Context extends Call = Call> {
  execute<Value>(fn: Work<Value, Context>, signal?: AbortSignal): Promise<Value>;
}

/** Every policy accepts both, so that one object can put them all on simulated time. */
export interface Environment {
  clock?: Clock;
  random?: Random;
}

export const ENVIRONMENT = ["clock", "random"] as const;

/**
 * Makes a signal only for a function that asks for one. A signal costs more than the rest of a call, and a shared one
 * that never aborts would collect every listener that its users forget.
 */
class LazyCall implements Call {
  #signal: AbortSignal | undefined;

  get signal(): AbortSignal {
    return (this.#signal ??= new AbortController().signal);
  }
}

/** The caller's signal is a plain field, because `{ ...call }` would drop a getter and the abort with it. */
export const callWith = (signal: AbortSignal | undefined): Call => (signal ? { signal } : new LazyCall());

export type ErrorFilter = (error: unknown) => boolean;

export function errorFilter(when: ErrorFilter = () => true): ErrorFilter {
  return callable("when", when);
}

export function callable<Fn>(option: string, value: Fn): Fn {
  if (typeof value === "function") return value;
  throw invalidOption(option, value, "a function");
}

export function share(option: string, value: unknown): number {
  if (typeof value === "number" && value >= 0 && value <= 1) return value;
  throw invalidOption(option, value, "a number from 0 to 1");
}

export function countOrInfinity(option: string, value: number, min: number): number {
  if (value === Infinity || (Number.isInteger(value) && value >= min)) return value;
  throw invalidOption(option, value, `a whole number from ${min} up, or Infinity`);
}

export function positiveMs(duration: Duration, option: string): number {
  const ms = toMs(duration, option);
  if (ms > 0) return ms;
  throw invalidOption(option, duration, "a duration above zero");
}
