import type { Random } from "../../base/random.js";
import { seededRandom } from "../../base/seeded-random.js";

/** The source of every random choice in a run, so that the seed determines the run. */
export class Rng {
  readonly random: Random;

  constructor(seed: number) {
    this.random = seededRandom(seed);
  }

  chance(probability: number): boolean {
    return this.random() < probability;
  }

  /** A whole number from `least` to `most`. */
  between(least: number, most: number): number {
    return least + Math.floor(this.random() * (most - least + 1));
  }

  /** A duration of up to 1.5 s, and most often a short one. */
  shortMs(): number {
    return Math.floor(this.random() ** 3 * 1500);
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.between(0, items.length - 1)] as Item;
  }

  /**
   * Picks about `share` of the items, and at least one. This is swarm testing: runs that each omit many features find
   * more bugs than runs that use them all.
   */
  some<Item>(items: readonly Item[], share: number): Item[] {
    const chosen = items.filter(() => this.chance(share));
    return chosen.length > 0 ? chosen : [this.pick(items)];
  }
}
