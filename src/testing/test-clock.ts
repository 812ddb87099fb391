import type { Cancel, Clock } from "../base/clock.js";
import { deferred } from "../base/deferred.js";

interface Timer {
  readonly atMs: number;
  readonly callback: () => void;
}

/**
 * A clock that moves only when told to. Callbacks with no delay still run by themselves, so a test can await the node.
 */
export class TestClock implements Clock {
  readonly #epochMs: number;
  readonly #timers = new Set<Timer>();
  #nowMs = 0;
  #deferred = 0;
  #calls = 0;
  #activity = deferred();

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
      this.#noteActivity();
      callback();
    });
  }

  /** Keeps the clock from counting as idle until the returned function is called. It is for calls to a real server. */
  beginCall(): () => void {
    this.#calls++;
    return () => {
      this.#calls--;
      this.#noteActivity();
    };
  }

  get isIdle(): boolean {
    return this.#deferred + this.#calls === 0;
  }

  get nextTimerAt(): number {
    return [...this.#timers].reduce((earliest, { atMs }) => Math.min(earliest, atMs), Infinity);
  }

  /**
   * Jumps to `atMs`. Overdue timers fire late and in order, so a polling loop runs once however far the clock jumps.
   */
  moveTo(atMs: number): void {
    this.#nowMs = Math.max(this.#nowMs, atMs);
    const due = [...this.#timers].filter((timer) => timer.atMs <= this.#nowMs).sort((a, b) => a.atMs - b.atMs);
    for (const timer of due) this.defer(() => this.#fire(timer));
  }

  /** Resolves once no deferred callback and no call is pending. */
  async whenIdle(): Promise<void> {
    do {
      while (this.#calls > 0) await this.whenActive();
      await new Promise((resolve) => setImmediate(resolve));
    } while (!this.isIdle);
  }

  /** Resolves when the node next does anything. */
  whenActive(): Promise<void> {
    return this.#activity.promise;
  }

  #noteActivity(): void {
    this.#activity.resolve();
    this.#activity = deferred();
  }

  #fire(timer: Timer): void {
    if (this.#timers.delete(timer)) timer.callback();
  }
}
