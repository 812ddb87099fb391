/**
 * Works out how many votes a leader needs: a majority of `size`, or of the known voters if there are more of those.
 * Voters are counted by name, so that a restart does not add one.
 */
export class Electorate {
  readonly #size: number;
  readonly #names = new Set<string>();
  readonly #live = new Set<string>();
  readonly #forgotten = new Set<string>();

  constructor(size: number) {
    this.#size = size;
  }

  get majority(): number {
    return Math.floor(Math.max(this.#size, this.#names.size) / 2) + 1;
  }

  add(name: string): void {
    this.#names.add(name);
    this.#live.add(name);
    this.#forgotten.delete(name);
  }

  /** Marks a voter that was declared dead for its silence. It still counts, as it may be voting across a partition. */
  markSilent(name: string): void {
    this.#live.delete(name);
  }

  /** Stops counting a member that is known to have exited, or that does not vote. */
  remove(name: string): void {
    this.#live.delete(name);
    this.#names.delete(name);
    this.#forgotten.delete(name);
  }

  /**
   * Marks a member that SWIM has forgotten after a long silence. It still counts until `removeForgotten` finds it safe
   * to remove.
   */
  forget(name: string): void {
    if (this.#names.has(name)) this.#forgotten.add(name);
  }

  /**
   * Removes forgotten members, but only with a quorum or with `size` voters live. Otherwise the minority side of a
   * partition would shrink the electorate until it was a majority.
   */
  removeForgotten(hasQuorum: boolean): void {
    if (hasQuorum || this.#live.size >= this.#size) for (const name of this.#forgotten) this.remove(name);
  }
}
