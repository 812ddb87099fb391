import type { Clock } from "../base/clock.js";
import type { Random } from "../base/random.js";
import { StoreCalls } from "./retrying/calls.js";
import { stopped } from "./errors.js";
import type { Hints } from "./hints.js";
import { Poller } from "./retrying/poller.js";
import type { Store } from "./store.js";

/** The store, with the retries, polling and shutdown that all parts of one client share. */
export class StoreAccess {
  readonly store: Store;
  readonly clock: Clock;
  readonly random: Random;
  readonly hints: Hints;
  readonly calls: StoreCalls;
  readonly poller: Poller;
  readonly #refuseWrites: (() => void) | undefined;
  readonly #stopping = new AbortController();
  readonly #closing = new AbortController();
  readonly #writes = new Set<Promise<unknown>>();
  #barrier = Promise.resolve();
  #stopped: Promise<void> | undefined;

  constructor(parts: { store: Store; clock: Clock; random: Random; refuseWrites?: () => void }) {
    this.store = parts.store;
    this.hints = parts.store.hints;
    this.clock = parts.clock;
    this.random = parts.random;
    this.#refuseWrites = parts.refuseWrites;
    this.calls = new StoreCalls(parts, this.#closing.signal);
    this.poller = new Poller(parts.clock, this.hints, this.#stopping.signal, () => {
      // Listening to a SQLite file takes no connection, so a plain client does it too.
      if (this.store.dialect === "sqlite") this.store.listen();
    });
  }

  /** Aborts when `stop` is called. */
  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  /** Throws if a user's write is not allowed now. Call it synchronously, so that it sees the user's async context. */
  checkWrite(tx?: unknown): void {
    this.#stopping.signal.throwIfAborted();
    this.#refuseWrites?.();
    if (tx === undefined) this.store.refuseBypass();
  }

  /** Runs a user's write, with brief retries. `stop` waits for it. */
  async write<Result>(call: () => Promise<Result>): Promise<Result> {
    this.checkWrite();
    return this.finishBeforeStop(this.#barrier.then(() => this.calls.briefly(call)));
  }

  /** Holds back writes that are made from now on until `read` has settled. */
  beforeNextWrite<Result>(read: Promise<Result>): Promise<Result> {
    this.#barrier = Promise.allSettled([this.#barrier, read]).then(() => {});
    return read;
  }

  finishBeforeStop<Result>(write: Promise<Result>): Promise<Result> {
    const forget = (): boolean => this.#writes.delete(write);
    this.#writes.add(write);
    write.then(forget, forget);
    return write;
  }

  /** Ends waits, lets writes that have begun finish, and closes the store. */
  stop(): Promise<void> {
    this.#stopped ??= (async () => {
      this.#stopping.abort(stopped());
      while (this.#writes.size > 0) await Promise.allSettled(this.#writes);
      this.#closing.abort(stopped());
      await this.store.close();
    })();
    return this.#stopped;
  }
}
