import type { Clock } from "../../base/clock.js";
import { EarliestTimer } from "../../base/earliest-timer.js";
import type { Unsubscribe } from "../../base/emitter.js";
import type { Hints } from "../hints.js";

const INTERVAL_MS = { least: 1, most: 500 } as const;

/** Tells waiters when to look at the store again. They all look at the same moment, so their reads can be batched. */
export class PollRounds {
  /** How many hints have come that may end a wait. */
  hints = 0;
  readonly #clock: Clock;
  readonly #gapMsPerWaiter: number;
  readonly #waiters = new Set<() => void>();
  readonly #timer: EarliestTimer;
  #isRoundDeferred = false;
  #lastRoundAt = -Infinity;
  #lastArrivalAt = 0;

  /** The pause between rounds grows with the number of waiters, so that hints cannot make them swamp the store. */
  constructor(clock: Clock, hints: Hints, gapMsPerWaiter: number) {
    this.#clock = clock;
    this.#gapMsPerWaiter = gapMsPerWaiter;
    this.#timer = new EarliestTimer(clock, () => this.#round());
    hints.on(({ kind }) => {
      if (kind === "work" || kind === "limit" || kind === "stream") return;
      this.hints++;
      if (this.#waiters.size > 0) this.#roundIn(0);
    });
  }

  /** Call when a wait begins. The longer ago the latest one began, the less often the store is polled. */
  noteArrival(): void {
    this.#lastArrivalAt = this.#clock.now();
  }

  /** Calls `onRound` in every round, and for the first time within about `atMostMs`. */
  subscribe(onRound: () => void, atMostMs = Infinity): Unsubscribe {
    this.#waiters.add(onRound);
    this.#roundIn(Math.min(atMostMs, this.#intervalMs));
    return () => {
      if (this.#waiters.delete(onRound) && this.#waiters.size === 0) this.#timer.cancel();
    };
  }

  get #intervalMs(): number {
    return Math.min(INTERVAL_MS.most, Math.max(INTERVAL_MS.least, (this.#clock.now() - this.#lastArrivalAt) / 5));
  }

  #roundIn(delayMs: number): void {
    const notBefore = this.#lastRoundAt + this.#waiters.size * this.#gapMsPerWaiter;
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
    for (const onRound of this.#waiters) onRound();
    if (this.#waiters.size > 0) this.#roundIn(this.#intervalMs);
  }
}
