import type { ErrorGroup, Selection } from "../../api/types.js";
import { type Failure, type Params, read, refreshViews, send } from "../api.js";
import { mergeGroups } from "../error-group.js";

export type BulkAction = "retry" | "cancel" | "delete";

/** Counts the tasks of a filter, and then changes exactly those, a batch at a time. */
export class BulkJob {
  phase: "counting" | "counted" | "changing" | "finished" = "counting";
  /** Why the phase was interrupted. `proceed` takes it up again. */
  failure: Failure | undefined;
  /** How many tasks the server has answered for, and how many of those it changed. */
  handled = 0;
  changed = 0;
  /** What the filter's `group` stands for, once a task of it has been found. */
  group: ErrorGroup | undefined;
  readonly #action: BulkAction;
  readonly #filter: Params;
  readonly #onProgress: () => void;
  readonly #found = new Set<number>();
  #last: Selection | undefined;
  #isStopped = false;

  constructor(action: BulkAction, filter: Params, onProgress: () => void) {
    this.#action = action;
    this.#filter = filter;
    this.#onProgress = onProgress;
  }

  get total(): number {
    return this.#found.size;
  }

  /** Counts, or once that is done, changes the tasks. Never rejects. */
  async proceed(): Promise<void> {
    this.failure = undefined;
    try {
      await (this.phase === "counting" ? this.#count() : this.#change());
    } catch (error) {
      this.failure = error as Failure;
    }
    this.#onProgress();
  }

  /** The request that is under way is the last. */
  stop(): void {
    this.#isStopped = true;
  }

  async #count(): Promise<void> {
    while (this.phase === "counting" && !this.#isStopped) {
      this.#onProgress();
      const { cursor, beforeSeq } = this.#last ?? {};
      this.#last = await read<Selection>("select", { ...this.#filter, cursor, beforeSeq: beforeSeq?.toString() });
      for (const seq of this.#last.seqs) this.#found.add(seq);
      if (this.#last.group) this.group = mergeGroups(this.group, this.#last.group);
      if (this.#last.cursor === undefined) this.phase = "counted";
    }
  }

  async #change(): Promise<void> {
    const { batchSize, nonce } = this.#last as Selection;
    const params = { state: this.#filter.state, nonce: String(nonce) };
    const seqs = [...this.#found];
    this.phase = "changing";
    try {
      while (this.handled < seqs.length && !this.#isStopped) {
        this.#onProgress();
        const batch = seqs.slice(this.handled, this.handled + batchSize);
        this.changed += (await send(`${this.#action}-many`, params, batch.join())).changed;
        this.handled += batch.length;
      }
      if (this.handled === seqs.length) this.phase = "finished";
    } finally {
      refreshViews();
    }
  }
}
