import { WatchbillError } from "../base/errors.js";
import { callable, checkOptions, invalidOption, label } from "../base/options.js";
import { Observable } from "./observable.js";
import {
  type Call,
  callWith,
  ENVIRONMENT,
  type Environment,
  type ErrorFilter,
  errorFilter,
  type SafeErrorFilter,
  type Work,
} from "./policy.js";

/** One alternative in a fallback chain. */
export interface Rung<Name extends string = string, Value = unknown> {
  readonly name: Name;
  /** `error` is what the previous rung threw. */
  readonly run: Work<Value, Call & { readonly error: unknown }>;
}

export interface Answer<Value, Name extends string = string> {
  readonly value: Value;
  /** The name of the rung that produced `value`. The function given to `execute` is `"primary"`. */
  readonly rung: Name | "primary";
  /** What the earlier rungs threw, in order. */
  readonly errors: readonly unknown[];
}

export interface FallbackOptions extends Environment {
  /** Which errors lead to the next rung. Any other is rethrown. Default: all. */
  when?: ErrorFilter;
}

export interface FallbackEvents {
  failure: { rung: string; error: unknown };
  answer: { rung: string };
}

type ValueOf<SomeRung extends Rung> = Awaited<ReturnType<SomeRung["run"]>>;

export class Fallback<FallbackValue, Name extends string = string> extends Observable<FallbackEvents> {
  readonly #rungs: readonly Rung<Name, FallbackValue>[];
  readonly #when: SafeErrorFilter;

  constructor(rungs: readonly Rung<Name, FallbackValue>[], options: FallbackOptions) {
    super();
    if (!Array.isArray(rungs)) throw invalidOption("rungs", rungs, "an array of { name, run }");
    const names = new Set(["primary"]);
    for (const rung of rungs as readonly Rung[]) {
      checkOptions("A rung", rung, { name: "value", run: "function" });
      callable("run", rung.run);
      if (names.has(label("name", rung.name))) {
        throw invalidOption("name", rung.name, 'each rung a name of its own, other than "primary"');
      }
      names.add(rung.name);
    }
    checkOptions("fallback", options, { when: "function", ...ENVIRONMENT });
    this.#rungs = [...rungs];
    this.#when = errorFilter(options.when);
  }

  /** Tries `fn`, then each rung in order. Rejects with `FALLBACK_EXHAUSTED` if all of them fail. */
  async execute<Value>(fn: Work<Value>, signal?: AbortSignal): Promise<Answer<Value | FallbackValue, Name>> {
    signal?.throwIfAborted();
    const chain: Rung<Name | "primary", Value | FallbackValue>[] = [{ name: "primary", run: fn }, ...this.#rungs];
    const errors: unknown[] = [];
    for (const { name: rung, run } of chain) {
      try {
        const value = await run(Object.assign(callWith(signal), { error: errors.at(-1) }));
        this.events.emit("answer", { rung });
        return { value, rung, errors };
      } catch (error) {
        signal?.throwIfAborted();
        if (!(await this.#when(error))) throw error;
        signal?.throwIfAborted();
        errors.push(error);
        this.events.emit("failure", { rung, error });
      }
    }
    const rungs = chain.map(({ name }) => name);
    throw new WatchbillError("FALLBACK_EXHAUSTED", {
      message: `Every rung of the fallback chain failed: ${rungs.join(", ")}.`,
      remedy: "`details.errors` has each one's error. End the chain with a rung that cannot fail.",
      details: { rungs, errors },
      cause: errors[0],
    });
  }
}

/**
 * Creates a chain of alternatives ("rungs"), which are tried in order when a call fails.
 *
 * @throws `INVALID_OPTION` for a bad option or a duplicate name. `execute` rejects with `FALLBACK_EXHAUSTED` if every
 * rung fails.
 * @example
 * ```ts
 * import { fallback } from "watchbill/resilience";
 *
 * const chain = fallback([{ name: "default", run: () => "Welcome!" }]);
 * const { value, rung } = await chain.execute(async () => (await fetch("https://cms.example/banner")).text());
 * ```
 */
export function fallback<const Rungs extends readonly Rung[]>(
  rungs: Rungs,
  options?: FallbackOptions,
): Fallback<ValueOf<Rungs[number]>, Rungs[number]["name"]>;
export function fallback(rungs: readonly Rung[], options: FallbackOptions = {}): Fallback<unknown> {
  return new Fallback(rungs, options);
}
