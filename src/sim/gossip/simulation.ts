import type { Random } from "../../base/random.js";
import { seededRandom } from "../../base/seeded-random.js";
import { SimulatedClock } from "../../base/simulated-clock.js";

const PORT = 7946;
export const ipOf = (slot: number): string => `10.0.${Math.floor(slot / 250)}.${(slot % 250) + 1}`;
export const addressOf = (slot: number): string => `${ipOf(slot)}:${PORT}`;

/** The time and the chance of one seeded run. */
export abstract class Simulation {
  readonly clock = new SimulatedClock();
  readonly random: Random;
  /** How far `until` moves time between two looks, unless it is told. */
  protected abstract readonly stepMs: number;

  constructor(seed: number) {
    this.random = seededRandom(seed);
  }

  run(durationMs: number): void {
    this.clock.advanceSync(durationMs);
  }

  /** Runs until `isDone`, and tells how long that took: `Infinity` if it was not within `limitMs`. */
  until(isDone: () => boolean, limitMs: number, stepMs = this.stepMs): number {
    const startedMs = this.clock.now();
    while (!isDone()) {
      if (this.clock.now() - startedMs >= limitMs) return Infinity;
      this.run(stepMs);
    }
    return this.clock.now() - startedMs;
  }
}
