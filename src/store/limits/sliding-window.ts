import type { Throttle } from "../contract.js";
import { NOW } from "../sql/fragments.js";
import { type Query, q } from "../sql/query.js";

/** Starts that are close together share one entry, with the later time. That bounds the size, and can only delay a start. */
const ENTRIES_PER_WINDOW = 64;

/** The recent starts of a throttled name or key. No window of `perMs`, wherever it begins, gets more than `max`. */
export class SlidingWindow {
  readonly #throttle: Throttle | undefined;
  readonly #now: number;
  readonly #entries: [at: number, count: number][];

  constructor(stored: string | null, throttle: Throttle | undefined, now: number) {
    this.#throttle = throttle;
    this.#now = now;
    const entries = throttle && stored ? (JSON.parse(stored) as [number, number][]) : [];
    this.#entries = entries.filter(([at]) => at + this.#perMs > now);
  }

  get #perMs(): number {
    return this.#throttle?.perMs ?? 0;
  }

  get room(): number {
    return Math.max(0, (this.#throttle?.max ?? Infinity) - this.#entries.reduce((sum, [, count]) => sum + count, 0));
  }

  /** The time at which the oldest start leaves the window. Undefined if the window is empty. */
  get easesAt(): number | undefined {
    const oldest = this.#entries[0];
    return oldest && oldest[0] + this.#perMs;
  }

  add(count: number): void {
    if (!this.#throttle || count === 0) return;
    const slotOf = (at: number): number => Math.floor((at * ENTRIES_PER_WINDOW) / this.#perMs);
    const last = this.#entries.at(-1);
    const shared = last && slotOf(last[0]) >= slotOf(this.#now) ? this.#entries.pop() : undefined;
    this.#entries.push([Math.max(this.#now, shared?.[0] ?? 0), count + (shared?.[1] ?? 0)]);
  }

  toStored(): string | null {
    return this.#entries.length > 0 ? JSON.stringify(this.#entries) : null;
  }
}

/**
 * A stored window whose entry for `readAt` is moved to the time of this statement. On a busy node, a claim may commit long
 * after it read the clock, and its starts must count from then.
 */
export function stampedNow(stored: Query, readAt: number): Query {
  return q`replace(${stored}, ${`[${readAt},`}, '[' || ${NOW} || ',')`;
}
