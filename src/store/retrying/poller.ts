import { abandonOnAbort, onAbort } from "../../base/abort.js";
import type { Clock } from "../../base/clock.js";
import { EarliestTimer } from "../../base/earliest-timer.js";
import { hasCode } from "../../base/errors.js";
import type { Hints } from "../hints.js";

const INTERVAL_MS = { least: 1, most: 500 } as const;
/** The pause between rounds grows with the number of waiters, so that hints cannot make them swamp the store. */
const GAP_MS_PER_WAITER = 0.05;
const TIMED_OUT = Symbol("timed out");

export interface PollOptions<Found> {
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Receives a check that was still running when the wait ended, so that the caller can release what it finds. */
  readonly discard?: (late: Promise<Found | undefined>) => void;
}

/** Lets callers wait for something in the store. All waiters poll at the same moment, so their reads can be batched. */
export class Poller {
  readonly #clock: Clock;
  readonly #stopping: AbortSignal;
  readonly #waiters = new Set<() => void>();
  readonly #timer: EarliestTimer;
  readonly #onWait: () => void;
  #isRoundDeferred = false;
  #lastRoundAt = -Infinity;
  #lastArrivalAt = 0;
  #hints = 0;

  /** `onWait` is called as each wait begins, before its first check. */
  constructor(clock: Clock, hints: Hints, stopping: AbortSignal, onWait: () => void) {
    this.#onWait = onWait;
    this.#clock = clock;
    this.#stopping = stopping;
    this.#timer = new EarliestTimer(clock, () => this.#round());
    hints.on(({ kind }) => {
      if (kind === "work" || kind === "limit" || kind === "stream") return;
      this.#hints++;
      if (this.#waiters.size > 0) this.#roundIn(0);
    });
  }

  /** Checks until something is found, and gives `undefined` on timeout. It waits through a store outage. */
  async until<Found>(check: () => Promise<Found | undefined>, options: PollOptions<Found>): Promise<Found | undefined> {
    const { timeoutMs = Infinity, signal, discard } = options;
    signal?.throwIfAborted();
    this.#stopping.throwIfAborted();
    this.#onWait();
    const ended = new AbortController();
    const cleanUp = [signal, this.#stopping].map(
      (source) => source && onAbort(source, () => ended.abort(source.reason)),
    );
    const deadline = (this.#lastArrivalAt = this.#clock.now()) + timeoutMs;
    // The extra second lets the first check finish, even if the timeout is shorter than a round trip.
    if (timeoutMs < Infinity) cleanUp.push(this.#clock.after(timeoutMs + 1000, () => ended.abort(TIMED_OUT)));
    let checking: Promise<Found | undefined> | undefined;
    try {
      for (;;) {
        const hintsBefore = this.#hints;
        checking = check().catch((error) => (hasCode(error, "STORE_UNAVAILABLE") ? undefined : Promise.reject(error)));
        const found = await abandonOnAbort(checking, ended.signal);
        checking = undefined;
        const leftMs = deadline - this.#clock.now();
        if (found !== undefined || leftMs <= 0) return found;
        await this.#nextRound(this.#hints === hintsBefore ? leftMs : 0, ended.signal);
      }
    } catch (error) {
      if (checking) discard?.(checking);
      if (error === TIMED_OUT) return undefined;
      throw error;
    } finally {
      for (const cancel of cleanUp) cancel?.();
    }
  }

  async #nextRound(atMostMs: number, signal: AbortSignal): Promise<void> {
    let wake!: () => void;
    const round = new Promise<void>((resolve) => this.#waiters.add((wake = resolve)));
    // Back off: the longer ago the latest wait began, the less often the store is polled.
    const waitedMs = this.#clock.now() - this.#lastArrivalAt;
    this.#roundIn(Math.min(atMostMs, INTERVAL_MS.most, Math.max(INTERVAL_MS.least, waitedMs / 5)));
    try {
      await abandonOnAbort(round, signal);
    } finally {
      if (this.#waiters.delete(wake) && this.#waiters.size === 0) this.#timer.cancel();
    }
  }

  #roundIn(delayMs: number): void {
    const notBefore = this.#lastRoundAt + this.#waiters.size * GAP_MS_PER_WAITER;
    const now = this.#clock.now();
    if (delayMs > 0 || notBefore > now) return this.#timer.fireBy(Math.max(now + delayMs, notBefore));
    // Even the shortest timer takes a millisecond, which is as long as a whole task may take.
    if (this.#isRoundDeferred) return;
    this.#isRoundDeferred = true;
    this.#clock.defer(() => {
      this.#isRoundDeferred = false;
      this.#timer.cancel();
      this.#round();
    });
  }

  #round(): void {
    this.#lastRoundAt = this.#clock.now();
    const waiters = [...this.#waiters];
    this.#waiters.clear();
    for (const wake of waiters) wake();
  }
}
