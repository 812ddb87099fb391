import type { Cancel, Clock } from "../base/clock.js";
import { deferred } from "../base/deferred.js";

interface Timer {
  readonly atMs: number;
  readonly callback: () => void;
}

/** Stands still until it is moved. Whatever needs no time runs by itself, so a test can simply await the node. */
export class TestClock implements Clock {
  readonly #epochMs: number;
  readonly #timers = new Set<Timer>();
  #nowMs = 0;
  #deferred = 0;
  #stirred = deferred();

  constructor(epochMs: number) {
    this.#epochMs = epochMs;
  }

  now(): number {
    return this.#nowMs;
  }

  wallNow(): number {
    return this.#epochMs + this.#nowMs;
  }

  /** It counts whole milliseconds, as the store does. */
  after(delayMs: number, callback: () => void): Cancel {
    const timer = { atMs: this.#nowMs + Math.floor(delayMs), callback };
    this.#timers.add(timer);
    if (timer.atMs <= this.#nowMs) this.defer(() => this.#fire(timer));
    return () => this.#timers.delete(timer);
  }

  defer(callback: () => void): void {
    this.#deferred++;
    setImmediate(() => {
      this.#deferred--;
      this.#stirred.resolve();
      this.#stirred = deferred();
      callback();
    });
  }

  get nextTimerAt(): number {
    return [...this.#timers].reduce((earliest, { atMs }) => Math.min(earliest, atMs), Infinity);
  }

  /** Timers that it passes fire late, in their order. So a loop that polls runs once, however far it goes. */
  moveTo(atMs: number): void {
    this.#nowMs = Math.max(this.#nowMs, atMs);
    const due = [...this.#timers].filter((timer) => timer.atMs <= this.#nowMs).sort((a, b) => a.atMs - b.atMs);
    for (const timer of due) this.defer(() => this.#fire(timer));
  }

  /** Resolves once nothing is left that needs no time. */
  async whenStill(): Promise<void> {
    do await new Promise((resolve) => setImmediate(resolve));
    while (this.#deferred > 0);
  }

  /** Resolves when the node next does anything. */
  whenStirred(): Promise<void> {
    return this.#stirred.promise;
  }

  #fire(timer: Timer): void {
    if (this.#timers.delete(timer)) timer.callback();
  }
}
