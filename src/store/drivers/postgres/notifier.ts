import { type Clock, sleep } from "../../../base/clock.js";
import { inEmptyContext } from "../../../base/empty-context.js";
import { ignore } from "../../../base/ignore.js";
import { type Hint, PendingHints } from "../../hints.js";
import { table } from "../../sql/batch.js";
import { type Query, q } from "../../sql/query.js";

/** The least time between two notifications. Each wakes every listener. */
const GAP_MS = 2;

/**
 * Sends hints by NOTIFY, in a transaction that writes nothing else. A commit with a NOTIFY holds a lock of the whole server
 * until it is durable, so in the write itself it would make all such commits go one by one.
 */
export class Notifier {
  readonly #send: (query: Query) => Promise<unknown>;
  readonly #sender: string;
  readonly #clock: Clock;
  readonly #pending = new PendingHints();
  #sending: Promise<void> | undefined;
  #announcedAt = -Infinity;
  #announcedSeq: number | undefined;

  /** `sender` comes first in each payload, so that a process can ignore the echo of its own hints. */
  constructor(send: (query: Query) => Promise<unknown>, sender: string, clock: Clock) {
    this.#send = send;
    this.#sender = sender;
    this.#clock = clock;
  }

  /**
   * A statement that announces the task which its session has just inserted, or undefined if hints are being merged just now.
   * Pass the `seq` that it gives to `announced`.
   */
  announcementOf(name: string): Query<{ seq: number }> | undefined {
    if (this.#sending || this.#clock.now() < this.#announcedAt + GAP_MS) return undefined;
    this.#announcedAt = this.#clock.now();
    const start = `${this.#sender}\n{"kind":"work","name":${JSON.stringify(name)},"from":`;
    return q`select seq, pg_notify('watchbill', ${start} || seq || '}') from currval('watchbill.tasks_seq_seq') seq`;
  }

  announced(seq: number): void {
    this.#announcedSeq = seq;
  }

  add(hint: Hint): void {
    if (hint.kind === "work" && hint.from !== undefined && hint.from === this.#announcedSeq) {
      this.#announcedSeq = undefined;
      return;
    }
    this.#pending.add(hint);
    this.#sending ??= inEmptyContext(() => this.#sendAll());
  }

  /** Resolves when nothing is left to send. */
  async flush(): Promise<void> {
    await this.#sending;
  }

  async #sendAll(): Promise<void> {
    // The other hints of the same write are added first.
    await Promise.resolve();
    while (!this.#pending.isEmpty) {
      const payloads = this.#pending.takeAll().map((hint) => ({ payload: `${this.#sender}\n${JSON.stringify(hint)}` }));
      // A hint may be lost.
      await this.#send(
        q`select pg_notify('watchbill', r.payload) from ${table(payloads, { payload: "text" })} r`,
      ).catch(ignore);
      if (!this.#pending.isEmpty) await sleep(this.#clock, GAP_MS);
    }
    this.#sending = undefined;
  }
}
