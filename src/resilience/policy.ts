import type { Clock } from "../base/clock.js";
import { isThenable } from "../base/is-thenable.js";
import { messageOf } from "../base/message-of.js";
import { callable, type OptionRules } from "../base/options.js";
import type { Random } from "../base/random.js";

/** The argument that a policy passes to the function that it wraps. */
export interface Call {
  readonly signal: AbortSignal;
}

export type Work<Value, Context = Call> = (call: Context) => Value | PromiseLike<Value>;

export interface Policy<Context extends Call = Call> {
  execute<Value>(fn: Work<Value, Context>, signal?: AbortSignal): Promise<Value>;
}

/**
 * Replacements for real time and randomness. Every policy accepts both, so tests can pass one object to all of them.
 */
export interface Environment {
  clock?: Clock;
  random?: Random;
}

export const ENVIRONMENT: OptionRules<Environment> = { clock: "value", random: "function" };

/**
 * The argument for a call that has no abort signal. It creates one on first use, because an `AbortSignal` costs more
 * than the rest of the call. Sharing one that never aborts would leak every listener that callers forget to remove.
 */
class LazyCall implements Call {
  #signal: AbortSignal | undefined;

  get signal(): AbortSignal {
    return (this.#signal ??= new AbortController().signal);
  }
}

/**
 * Builds a call's argument. The caller's signal is an own property, because `{ ...call }` would drop an inherited
 * getter, and the copy could then not be aborted.
 */
export const callWith = (signal: AbortSignal | undefined): Call => (signal ? { signal } : new LazyCall());

export type ErrorFilter = (error: unknown) => boolean | PromiseLike<boolean>;

/** A checked `when` option. It never throws or rejects, and it answers synchronously unless `when` is async. */
export type SafeErrorFilter = (error: unknown) => boolean | Promise<boolean>;

/**
 * Wraps a policy's `when` option. A filter can throw, for example by reading `error.response.status` of an error that
 * has no response. That must not hide the call's own error, so `onThrow` gives the answer instead.
 */
export function errorFilter(
  when: ErrorFilter = () => true,
  onThrow: (filterError: unknown) => boolean = warnAndDecline,
): SafeErrorFilter {
  callable("when", when);
  return (error) => {
    try {
      const answer = when(error);
      return isThenable(answer) ? Promise.resolve(answer).then(Boolean, onThrow) : answer;
    } catch (filterError) {
      return onThrow(filterError);
    }
  };
}

function warnAndDecline(filterError: unknown): boolean {
  const message = `A policy's \`when\` threw, so the call's own error was rethrown: ${messageOf(filterError)}`;
  process.emitWarning(message, "WatchbillWarning");
  return false;
}
