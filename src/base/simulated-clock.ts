import TinyQueue from "tinyqueue";
import type { Cancel, Clock } from "./clock.js";

interface Timer {
  readonly atMs: number;
  /** Timers that are due together fire in the order in which they were set. */
  readonly order: number;
  callback: (() => void) | undefined;
}

const promisesHaveRun = (): Promise<void> => new Promise((resolve) => setImmediate(resolve));

/** A clock that moves only when told to. The same calls always fire the same timers in the same order. */
export class SimulatedClock implements Clock {
  readonly #timers = new TinyQueue<Timer>([], (a, b) => a.atMs - b.atMs || a.order - b.order);
  readonly #epochMs: number;
  #nowMs = 0;
  #timersSet = 0;

  constructor(epochMs = Date.UTC(2030, 0, 1)) {
    this.#epochMs = epochMs;
  }

  now(): number {
    return this.#nowMs;
  }

  wallNow(): number {
    return this.#epochMs + Math.floor(this.#nowMs);
  }

  after(delayMs: number, callback: () => void): Cancel {
    const timer: Timer = { atMs: this.#nowMs + Math.max(0, delayMs), order: this.#timersSet++, callback };
    this.#timers.push(timer);
    return () => {
      timer.callback = undefined;
    };
  }

  defer(callback: () => void): void {
    this.after(0, callback);
  }

  /** When the next timer is due, if one is set. */
  nextTimerAt(): number | undefined {
    while (this.#timers.length > 0 && !this.#timers.peek()?.callback) this.#timers.pop();
    return this.#timers.peek()?.atMs;
  }

  /** Moves time on, and lets promises settle after each timer, as the event loop would. */
  async advance(durationMs: number): Promise<void> {
    const untilMs = this.#nowMs + durationMs;
    do await promisesHaveRun();
    while (this.#fireNext(untilMs));
  }

  /** Like `advance` and many times faster, for code that uses no promises. */
  advanceSync(durationMs: number): void {
    const untilMs = this.#nowMs + durationMs;
    while (this.#fireNext(untilMs));
  }

  #fireNext(untilMs: number): boolean {
    const atMs = this.nextTimerAt();
    const due = atMs !== undefined && atMs <= untilMs;
    this.#nowMs = Math.max(this.#nowMs, due ? atMs : untilMs);
    if (due) this.#timers.pop()?.callback?.();
    return due;
  }
}
