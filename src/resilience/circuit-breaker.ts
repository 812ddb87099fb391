import { onAbort } from "../base/abort.js";
import { type Clock, realClock } from "../base/clock.js";
import { type Duration, formatDuration, positiveMs, toMs } from "../base/duration.js";
import { hasCode, WatchbillError } from "../base/errors.js";
import { checkOptions, type OptionRules, wholeNumber } from "../base/options.js";
import { Observable } from "./observable.js";
import {
  callWith,
  ENVIRONMENT,
  type Environment,
  type ErrorFilter,
  errorFilter,
  type Policy,
  type SafeErrorFilter,
  type Work,
} from "./policy.js";
import { ConsecutiveFailuresRule, type FailureRate, FailureRateRule, type TripRule } from "./trip-rules.js";

export type BreakerState = "closed" | "open" | "half-open";

export interface CircuitBreakerOptions extends Environment {
  /** Opens after this many failures in a row. Default: 5, unless `failureRate` is given. */
  consecutiveFailures?: number;
  /** Opens when this fraction of recent calls has failed. If both rules are given, either one opens the breaker. */
  failureRate?: FailureRate;
  /** How long the breaker stays open. Default: 10 s. */
  coolDown?: Duration;
  /** How many trial calls are allowed while half-open. All must succeed to close the breaker. Default: 1. */
  trials?: number;
  /** A trial call that takes longer is disregarded, and another call may take its place. Default: 1 minute. */
  trialTimeout?: Duration;
  /** Which errors are failures. Other errors count as successes, because the service did respond. Default: all. */
  when?: ErrorFilter;
}

export interface CircuitBreakerEvents {
  /** `error` is the failure that opened the breaker. */
  change: { state: BreakerState; previous: BreakerState; error?: unknown };
  success: { durationMs: number };
  failure: { durationMs: number; error: unknown };
  refused: { state: BreakerState };
}

/**
 * The period between two changes of state. A call's outcome counts only in the phase that admitted the call, so a slow
 * call from an earlier phase can neither close the breaker nor extend a cool-down.
 */
type Phase =
  | { readonly state: "closed" }
  | { readonly state: "open"; readonly untilMs: number }
  | { readonly state: "half-open"; readonly trials: Set<Permit>; passed: number };

/** One admitted call. */
interface Permit {
  readonly phase: Phase;
  readonly startedAtMs: number;
}

const OPTIONS: OptionRules<CircuitBreakerOptions> = {
  consecutiveFailures: "value",
  failureRate: "value",
  coolDown: "value",
  trials: "value",
  trialTimeout: "value",
  when: "function",
  ...ENVIRONMENT,
};

/** The breaker has no timer, and so needs no `stop`. Each call, and each read of `state`, checks the cool-down. */
export class CircuitBreaker extends Observable<CircuitBreakerEvents> implements Policy {
  readonly #rules: TripRule[] = [];
  readonly #coolDownMs: number;
  readonly #trials: number;
  readonly #trialTimeoutMs: number;
  readonly #when: SafeErrorFilter;
  readonly #clock: Clock;
  #phase: Phase = { state: "closed" };
  #openedBy: unknown;

  constructor(options: CircuitBreakerOptions) {
    super();
    checkOptions("circuitBreaker", options, OPTIONS);
    const { failureRate, consecutiveFailures = failureRate === undefined ? 5 : undefined } = options;
    if (consecutiveFailures !== undefined) this.#rules.push(new ConsecutiveFailuresRule(consecutiveFailures));
    if (failureRate !== undefined) this.#rules.push(new FailureRateRule(failureRate));
    this.#coolDownMs = toMs(options.coolDown ?? "10s", "coolDown");
    this.#trials = wholeNumber("trials", options.trials ?? 1, 1);
    this.#trialTimeoutMs = positiveMs(options.trialTimeout ?? "1m", "trialTimeout");
    // An error that makes the filter throw is one that it did not expect, and counts as a failure.
    this.#when = errorFilter(options.when, () => true);
    this.#clock = options.clock ?? realClock;
  }

  get state(): BreakerState {
    return this.#phaseAt(this.#clock.now()).state;
  }

  /**
   * Calls `fn` and records its outcome.
   *
   * @throws `BREAKER_OPEN`, without calling `fn`, while the breaker is open or all trial calls are taken.
   */
  async execute<Value>(fn: Work<Value>, signal?: AbortSignal): Promise<Value> {
    signal?.throwIfAborted();
    const permit = this.#admit();
    // Handle an abort as soon as it happens, because `fn` may ignore the signal and never settle.
    const stopListening = signal && onAbort(signal, () => this.#onAbort(permit, signal.reason));
    try {
      const value = await fn(callWith(signal));
      if (!signal?.aborted) this.#record(permit, false);
      return value;
    } catch (error) {
      if (signal?.aborted) throw error;
      // The outcome is known, so an abort while an async `when` decides must not record a second one.
      stopListening?.();
      await this.#classify(error, (isFailure) => this.#record(permit, isFailure, error));
      throw error;
    } finally {
      stopListening?.();
    }
  }

  /**
   * An abort says nothing about the service, so it is not counted, unless a timeout caused it. A service that always
   * hangs must open the breaker even when the timeout policy wraps the breaker.
   */
  #onAbort(permit: Permit, reason: unknown): void {
    const timedOut = hasCode(reason, "TIMEOUT") || (reason instanceof Error && reason.name === "TimeoutError");
    const settle = (isFailure: boolean): void => {
      if (isFailure) this.#record(permit, true, reason);
      else if (permit.phase.state === "half-open") permit.phase.trials.delete(permit);
    };
    if (timedOut) void this.#classify(reason, settle);
    else settle(false);
  }

  #classify(error: unknown, then: (isFailure: boolean) => void): void | Promise<void> {
    const isFailure = this.#when(error);
    return isFailure instanceof Promise ? isFailure.then(then) : then(isFailure);
  }

  #phaseAt(nowMs: number): Phase {
    if (this.#phase.state === "open" && nowMs >= this.#phase.untilMs) {
      this.#enter({ state: "half-open", trials: new Set(), passed: 0 });
    }
    return this.#phase;
  }

  #admit(): Permit {
    const nowMs = this.#clock.now();
    const phase = this.#phaseAt(nowMs);
    const permit = { phase, startedAtMs: nowMs };
    if (phase.state === "closed") return permit;
    if (phase.state === "open") throw this.#refuse(phase.untilMs - nowMs);
    for (const trial of phase.trials) {
      if (nowMs - trial.startedAtMs >= this.#trialTimeoutMs) phase.trials.delete(trial);
    }
    if (phase.passed + phase.trials.size >= this.#trials) throw this.#refuse(undefined);
    phase.trials.add(permit);
    return permit;
  }

  #record(permit: Permit, failed: boolean, error?: unknown): void {
    const nowMs = this.#clock.now();
    const durationMs = nowMs - permit.startedAtMs;
    if (failed) this.events.emit("failure", { durationMs, error });
    else if (this.events.hasListeners("success")) this.events.emit("success", { durationMs });

    const { phase } = permit;
    if (phase !== this.#phase) return;
    if (phase.state !== "half-open") {
      if (this.#rules.some((rule) => rule.record(failed, nowMs))) this.#open(nowMs, error);
    } else if (phase.trials.delete(permit)) {
      if (failed) this.#open(nowMs, error);
      else if (++phase.passed === this.#trials) this.#enter({ state: "closed" });
    }
  }

  #open(nowMs: number, error: unknown): void {
    for (const rule of this.#rules) rule.reset();
    this.#openedBy = error;
    this.#enter({ state: "open", untilMs: nowMs + this.#coolDownMs });
  }

  #enter(phase: Phase): void {
    const change = { state: phase.state, previous: this.#phase.state };
    this.#phase = phase;
    this.events.emit("change", phase.state === "open" ? { ...change, error: this.#openedBy } : change);
  }

  #refuse(retryAfterMs: number | undefined): WatchbillError {
    const { state } = this.#phase;
    this.events.emit("refused", { state });
    return new WatchbillError("BREAKER_OPEN", {
      message: `The circuit breaker is ${state} after repeated failures, so the call was not made.`,
      remedy: `Try again ${retryAfterMs ? `in ${formatDuration(retryAfterMs)}` : "once its trial calls have ended"}.`,
      details: { state, retryAfterMs },
      cause: this.#openedBy,
    });
  }
}

/**
 * Stops calling a service that keeps failing, and tries it again after a cool-down. Create one for each service.
 *
 * @throws `INVALID_OPTION` for a bad or unknown option. `execute` rejects with `BREAKER_OPEN` while the breaker is
 * open.
 * @example
 * ```ts
 * import { circuitBreaker } from "watchbill/resilience";
 *
 * const search = circuitBreaker({ consecutiveFailures: 3, coolDown: "30s" });
 * const response = await search.execute(({ signal }) => fetch("https://search.example/?q=tea", { signal }));
 * ```
 */
export function circuitBreaker(options: CircuitBreakerOptions = {}): CircuitBreaker {
  return new CircuitBreaker(options);
}
