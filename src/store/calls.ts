import type { Clock } from "../base/clock.js";
import { hasCode, type WatchbillError } from "../base/errors.js";
import type { Random } from "../base/random.js";
import { type Retry, retry } from "../resilience/retry.js";

export const isStoreError = (error: unknown): error is WatchbillError =>
  hasCode(error, "STORE_UNAVAILABLE", "STORE_REFUSED");

/** A caller is not kept waiting by further tries once this much time has gone. */
const BRIEF_MS = 4000;

/** How calls to the store are repeated. Every operation is safe to repeat. */
export class StoreCalls {
  readonly #clock: Clock;
  readonly #stopping: AbortSignal;
  readonly #brief: Retry;
  readonly #persistent: Retry;
  readonly #late = new WeakSet<object>();

  constructor(parts: { clock: Clock; random: Random }, stopping: AbortSignal) {
    const { clock, random } = parts;
    const shared = { retries: Infinity, backoff: { initial: 25, max: 1000 }, clock, random };
    this.#clock = clock;
    this.#stopping = stopping;
    this.#brief = retry({ ...shared, when: (error) => hasCode(error, "STORE_UNAVAILABLE") && !this.#late.has(error) });
    this.#persistent = retry({ ...shared, when: isStoreError });
  }

  /** For a user's call: it rides out a blip, and reports an outage. */
  briefly<Result>(call: () => Promise<Result>): Promise<Result> {
    const giveUpAt = this.#clock.now() + BRIEF_MS;
    const noteIfLate = (error: unknown): never => {
      if (isStoreError(error) && this.#clock.now() >= giveUpAt) this.#late.add(error);
      throw error;
    };
    return this.#brief.execute(() => call().catch(noteIfLate), this.#stopping);
  }

  /** For what must be written: it outlasts any outage. */
  persistently<Result>(call: (tries: number) => Promise<Result>): Promise<Result> {
    return this.#persistent.execute(({ attempt }) => call(attempt), this.#stopping);
  }
}
