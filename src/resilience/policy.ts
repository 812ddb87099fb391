import type { Clock } from "../base/clock.js";
import { callable } from "../base/options.js";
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
