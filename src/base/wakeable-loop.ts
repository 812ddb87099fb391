import type { Clock } from "./clock.js";
import { EarliestTimer } from "./earliest-timer.js";

/** A loop that sleeps between rounds until it is woken. Wake-ups during a round count as one, and are never lost. */
export class WakeableLoop {
  readonly #clock: Clock;
  readonly #timer: EarliestTimer;
  #woken = false;
  #resume: (() => void) | undefined;
  #stopped = false;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#timer = new EarliestTimer(clock, () => this.wake());
  }

  wake(): void {
    if (this.#woken) return;
    this.#woken = true;
    // Deferred, so that whatever else happens in this turn of the event loop is dealt with in the same round.
    if (this.#resume) this.#clock.defer(this.#resume);
  }

  /**
   * Wakes the loop after a delay. Only the earliest request is kept, so each round must request its next wake-up again.
   */
  wakeIn(delayMs: number): void {
    if (!this.#stopped) this.#timer.fireBy(this.#clock.now() + delayMs);
  }

  /**
   * Runs `round` now and after each wake-up, until the signal aborts or `round` throws. If it gives `"again"`, the next round
   * follows in the same turn of the event loop, so that round must wait for I/O.
   */
  async run(signal: AbortSignal, round: () => Promise<"again" | void>): Promise<void> {
    // Cancel the timer at once, because a round that is waiting for the store may end long after the stop.
    const stop = (): void => {
      this.#stopped = true;
      this.#timer.cancel();
      this.wake();
    };
    signal.addEventListener("abort", stop);
    this.#stopped = false;
    try {
      while (!signal.aborted) {
        this.#woken = false;
        if ((await round()) === "again") continue;
        await new Promise<void>((resolve) => {
          if (this.#woken) this.#clock.defer(resolve);
          else this.#resume = resolve;
        });
        this.#resume = undefined;
      }
    } finally {
      signal.removeEventListener("abort", stop);
      this.#stopped = true;
      this.#timer.cancel();
    }
  }
}
