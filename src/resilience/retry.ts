import { type Clock, realClock, sleep } from "../base/clock.js";
import { checkOptions, countOrInfinity, share, wholeNumber } from "../base/options.js";
import { realRandom } from "../base/random.js";
import { readProperty } from "../base/read-property.js";
import { PERMANENT, RETRY_AFTER } from "../base/retry-symbols.js";
import { type Backoff, backoffDelays } from "./backoff.js";
import { Observable } from "./observable.js";
import {
  type Call,
  callWith,
  ENVIRONMENT,
  type Environment,
  type ErrorFilter,
  errorFilter,
  type Policy,
  type SafeErrorFilter,
  type Work,
} from "./policy.js";

/**
 * A token bucket for the retries of all calls together, so that retries do not multiply the load on a failing service.
 */
export interface RetryBudget {
  /** The fraction of a retry that each call adds to the budget. Default: 0.2. */
  ratio?: number;
  /** The most retries that the budget holds. It starts full. Default: 10. */
  burst?: number;
}

export interface RetryOptions extends Environment {
  /** Tries after the first; `Infinity` is allowed. Default: 3. */
  retries?: number;
  backoff?: Backoff;
  /** Which errors are worth another try. It may be async. Default: all. A `PermanentError` never is. */
  when?: ErrorFilter;
  budget?: RetryBudget;
}

export interface Attempt extends Call {
  /** 1 on the first try. */
  readonly attempt: number;
}

export interface RetryEvents {
  retry: { error: unknown; attempt: number; delayMs: number };
  "gave-up": { error: unknown; attempt: number; reason: "retries" | "budget" };
}

// The balance is an integer in millionths of a retry. In floating point, ten deposits of 0.1 add up to less than 1.
const ONE_RETRY = 1_000_000;

class Budget {
  readonly #deposit: number;
  readonly #maxBalance: number;
  #balance: number;

  constructor(options: RetryBudget) {
    checkOptions("budget", options, { ratio: "value", burst: "value" });
    this.#deposit = Math.round(share("budget.ratio", options.ratio ?? 0.2) * ONE_RETRY);
    this.#maxBalance = wholeNumber("budget.burst", options.burst ?? 10, 1) * ONE_RETRY;
    this.#balance = this.#maxBalance;
  }

  earn(): void {
    this.#balance = Math.min(this.#maxBalance, this.#balance + this.#deposit);
  }

  trySpend(): boolean {
    if (this.#balance < ONE_RETRY) return false;
    this.#balance -= ONE_RETRY;
    return true;
  }
}

export class Retry extends Observable<RetryEvents> implements Policy<Attempt> {
  readonly #retries: number;
  readonly #delayMs: (failures: number) => number;
  readonly #when: SafeErrorFilter;
  readonly #budget: Budget | undefined;
  readonly #clock: Clock;

  constructor(options: RetryOptions) {
    super();
    checkOptions("retry", options, {
      retries: "value",
      backoff: "value",
      when: "function",
      budget: "value",
      ...ENVIRONMENT,
    });
    this.#retries = countOrInfinity("retries", options.retries ?? 3, 0);
    this.#delayMs = backoffDelays(options.backoff ?? {}, options.random ?? realRandom);
    this.#when = errorFilter(options.when);
    this.#budget = options.budget === undefined ? undefined : new Budget(options.budget);
    this.#clock = options.clock ?? realClock;
  }

  /** Calls `fn` until it succeeds. Rejects with the last error on giving up, and with the signal's reason on abort. */
  async execute<Value>(fn: Work<Value, Attempt>, signal?: AbortSignal): Promise<Value> {
    signal?.throwIfAborted();
    this.#budget?.earn();
    for (let attempt = 1; ; attempt++) {
      try {
        return await fn(Object.assign(callWith(signal), { attempt }));
      } catch (error) {
        signal?.throwIfAborted();
        if (readProperty(error, PERMANENT) || !(await this.#when(error))) throw error;
        signal?.throwIfAborted();
        if (!this.#mayRetry(error, attempt)) throw error;
        // The backoff comes on top, so that callers who were all told the same time do not return at the same moment.
        const delayMs = this.#requestedWaitMs(error) + this.#delayMs(attempt);
        this.events.emit("retry", { error, attempt, delayMs });
        await sleep(this.#clock, delayMs, signal);
        signal?.throwIfAborted();
      }
    }
  }

  /** How long the error itself says to wait: a `RetryAfterError`'s time, or the rest of an open breaker's cool-down. */
  #requestedWaitMs(error: unknown): number {
    const isBreakerOpen = readProperty(error, "code") === "BREAKER_OPEN";
    const when = isBreakerOpen
      ? readProperty(readProperty(error, "details"), "retryAfterMs")
      : readProperty(error, RETRY_AFTER);
    const waitMs = when instanceof Date ? when.getTime() - this.#clock.wallNow() : when;
    return typeof waitMs === "number" && waitMs > 0 ? Math.ceil(waitMs) : 0;
  }

  #mayRetry(error: unknown, attempt: number): boolean {
    const exhausted = attempt > this.#retries;
    if (!exhausted && (this.#budget?.trySpend() ?? true)) return true;
    this.events.emit("gave-up", { error, attempt, reason: exhausted ? "retries" : "budget" });
    return false;
  }
}

/**
 * Retries a call that fails, with exponential backoff and jitter. Retry only what is safe to repeat. A
 * `PermanentError` ends the tries, and the wait of a `RetryAfterError` or an open breaker is added to the backoff.
 *
 * @throws `INVALID_OPTION` for a bad or unknown option. `execute` rejects with the call's last error when it gives up.
 * @example
 * ```ts
 * import { retry } from "watchbill/resilience";
 *
 * const policy = retry({ retries: 5, backoff: { initial: "200ms", max: "10s" } });
 * const response = await policy.execute(({ signal }) => fetch("https://rates.example/eur", { signal }));
 * ```
 */
export function retry(options: RetryOptions = {}): Retry {
  return new Retry(options);
}
