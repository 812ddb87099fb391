import type { Cancel, Clock } from "../base/clock.js";
import type { Hint } from "../store/contract.js";

/** The least time between two broadcasts. That a task is done is less urgent, and far more frequent. */
const GAP_MS = { usual: 25, done: 250 } as const;

/** Merges a node's hints for its peers. After a quiet spell the first goes out at once. */
export class HintOutbox {
  readonly #clock: Clock;
  readonly #send: (hints: Hint[]) => void;
  readonly #pending = new Map<string, Hint>();
  #sentAt = -Infinity;
  #timer: { readonly atMs: number; readonly cancel: Cancel } | undefined;

  constructor(clock: Clock, send: (hints: Hint[]) => void) {
    this.#clock = clock;
    this.#send = send;
  }

  add(hint: Hint): void {
    const key = hint.kind === "work" ? `work ${hint.name}` : hint.kind;
    const known = this.#pending.get(key);
    if (known && urgency(known) >= urgency(hint)) return;
    this.#pending.set(key, hint);
    const atMs = this.#sentAt + (hint.kind === "done" ? GAP_MS.done : GAP_MS.usual);
    if (this.#timer && this.#timer.atMs <= atMs) return;
    this.#timer?.cancel();
    this.#timer = { atMs, cancel: this.#clock.after(atMs - this.#clock.now(), () => this.flush()) };
  }

  flush(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
    if (this.#pending.size === 0) return;
    this.#sentAt = this.#clock.now();
    this.#send([...this.#pending.values()]);
    this.#pending.clear();
  }
}

const urgency = (hint: Hint): number => (hint.kind === "work" ? (hint.priority ?? Infinity) : 0);
