import type { Clock } from "../../../base/clock.js";
import { EarliestTimer } from "../../../base/earliest-timer.js";
import { inEmptyContext } from "../../../base/empty-context.js";
import { table } from "../../sql/batch.js";
import { type Query, q } from "../../sql/query.js";

/** A transaction is checked again after this share of its age, within these bounds. */
const INTERVAL = { divisor: 8, leastMs: 1, mostMs: 100 } as const;
/** After this long, the nodes' own polls must find what the transaction wrote. */
const GIVE_UP_MS = 60_000;

interface Status {
  readonly id: string;
  readonly status: string | null;
}

/** Finds out when callers' transactions commit, by asking the server on a connection of our own. */
export class CommitWatcher {
  readonly #ask: (query: Query<Status>) => Promise<Status[]>;
  readonly #clock: Clock;
  readonly #timer: EarliestTimer;
  readonly #open = new Map<string, { lastWriteAt: number; readonly callbacks: (() => void)[] }>();
  #checking: Promise<void> | undefined;
  #isStopped = false;

  constructor(ask: (query: Query<Status>) => Promise<Status[]>, clock: Clock) {
    this.#ask = ask;
    this.#clock = clock;
    this.#timer = new EarliestTimer(clock, () => {
      this.#checking ??= this.#check().finally(() => {
        this.#checking = undefined;
        this.#schedule();
      });
    });
  }

  add(id: string, callback: () => void): void {
    const transaction = this.#open.get(id) ?? { lastWriteAt: 0, callbacks: [] };
    transaction.lastWriteAt = this.#clock.now();
    transaction.callbacks.push(callback);
    this.#open.set(id, transaction);
    if (!this.#isStopped) inEmptyContext(() => this.#timer.fireBy(this.#clock.now() + INTERVAL.leastMs));
  }

  /** Checks once more, for a caller that commits and then stops at once. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#timer.cancel();
    await this.#checking;
    await this.#check();
  }

  #schedule(): void {
    if (this.#isStopped || this.#open.size === 0) return;
    const now = this.#clock.now();
    const youngestMs = [...this.#open.values()].reduce(
      (least, { lastWriteAt }) => Math.min(least, now - lastWriteAt),
      Infinity,
    );
    this.#timer.fireBy(now + Math.min(INTERVAL.mostMs, Math.max(INTERVAL.leastMs, youngestMs / INTERVAL.divisor)));
  }

  async #check(): Promise<void> {
    const ids = Array.from(this.#open.keys(), (id) => ({ id }));
    if (ids.length === 0) return;
    const query = q<Status>`select r.id, txid_status(r.id::bigint) as status from ${table(ids, { id: "text" })} r`;
    // After a failover the server may not know an id. A hint may be lost.
    const statuses = await this.#ask(query).catch(() => ids.map(({ id }) => ({ id, status: null })));
    for (const { id, status } of statuses) {
      const transaction = this.#open.get(id);
      if (!transaction || (status === "in progress" && this.#clock.now() - transaction.lastWriteAt < GIVE_UP_MS))
        continue;
      this.#open.delete(id);
      if (status === "committed") for (const callback of transaction.callbacks) callback();
    }
  }
}
