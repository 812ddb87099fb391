import type { Unsubscribe } from "../base/emitter.js";
import type { Hint } from "./contract.js";

/** One process's hints. Those that begin here are for its peers too. */
export class Hints {
  readonly #listeners = new Set<(hint: Hint, isOwn: boolean) => void>();

  on(listener: (hint: Hint, isOwn: boolean) => void): Unsubscribe {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  publish(hint: Hint): void {
    for (const listener of this.#listeners) listener(hint, true);
  }

  receive(hint: Hint): void {
    for (const listener of this.#listeners) listener(hint, false);
  }
}
