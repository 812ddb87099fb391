import type { Clock } from "../base/clock.js";
import { EarliestTimer } from "../base/earliest-timer.js";
import type { Hint } from "../store/contract.js";

/** The least time between two broadcasts. That a task is done is less urgent, and far more frequent. */
const GAP_MS = { usual: 25, done: 250, overheard: 400 } as const;

/** Merges a node's hints for its peers. After a quiet spell the first goes out at once. */
export class HintOutbox {
  readonly #clock: Clock;
  readonly #send: (hints: Hint[]) => void;
  readonly #pending = new Map<string, Hint>();
  readonly #timer: EarliestTimer;
  #sentAt = -Infinity;

  constructor(clock: Clock, send: (hints: Hint[]) => void) {
    this.#clock = clock;
    this.#send = send;
    this.#timer = new EarliestTimer(clock, () => this.flush());
  }

  add(hint: Hint): void {
    const key = hint.kind === "work" ? `work ${hint.name}` : hint.kind;
    const known = this.#pending.get(key);
    if (known && urgency(known) >= urgency(hint)) return;
    this.#pending.set(key, hint);
    this.#timer.fireBy(this.#sentAt + (hint.kind === "done" ? GAP_MS.done : GAP_MS.usual));
  }

  /** A peer's "done" makes the whole fleet look, so ours waits until peers fall silent. One busy node speaks for all. */
  overhear(hint: Hint): void {
    if (hint.kind !== "done" || this.#pending.size > 1 || !this.#pending.has("done")) return;
    this.#timer.cancel();
    this.#timer.fireBy(this.#clock.now() + GAP_MS.overheard);
  }

  flush(): void {
    this.#timer.cancel();
    if (this.#pending.size === 0) return;
    this.#sentAt = this.#clock.now();
    this.#send([...this.#pending.values()]);
    this.#pending.clear();
  }
}

const urgency = (hint: Hint): number => (hint.kind === "work" ? (hint.priority ?? Infinity) : 0);
