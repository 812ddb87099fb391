import { onAbort } from "../../base/abort.js";
import { Batcher } from "../../base/batcher.js";
import type { Cancel } from "../../base/clock.js";
import { type Deferred, deferred } from "../../base/deferred.js";
import { EarliestTimer } from "../../base/earliest-timer.js";
import { inEmptyContext } from "../../base/empty-context.js";
import { hasCode } from "../../base/errors.js";
import type { StoreAccess } from "../../store/access.js";
import type { StreamPage, StreamRequest } from "../../store/contract.js";
import type { Hint } from "../../store/hints.js";

/** On PostgreSQL, the connection that listens for hints outlasts its last reader by this much, so that the next need not open one. */
const LINGER_MS = 1000;
/** Any hint may be lost, so a stream is also polled: after a tenth of the time since it last changed, within these bounds. */
const POLL = { divisor: 10, leastMs: 10, mostMs: 500 } as const;
/** After a hint that names no task, every stream is read. Such reads are this many times as far apart as they are long. */
const SWEEP_GAP = 4;
const READERS_PER_READ = 250;
/** A `Batcher` is full at four million. */
const READER_WEIGHT = 4_000_000 / READERS_PER_READ;

/** One watcher's subscription to a task's stream. */
export interface StreamReader {
  /** Gives the next page once the stream may have changed, or undefined if the task is gone. */
  read(after: number): Promise<StreamPage | undefined>;
  /** The last page had news, so more is likely soon. */
  noteNews(): void;
}

interface Subscriber {
  readonly task: number;
  /** Whether the stream may have changed since its last read began. */
  isStale: boolean;
  changedAt: number;
  pollAt: number;
  /** Set while the watcher waits for a page. */
  request: (StreamRequest & { readonly page: Deferred<StreamPage | undefined>; isQueued: boolean }) | undefined;
}

/** Reads streams for all of a client's watchers, in shared statements. With no watchers it has no timer and no listener. */
export class SharedReads {
  readonly #access: StoreAccess;
  readonly #byTask = new Map<number, Set<Subscriber>>();
  readonly #batcher: Batcher<Subscriber, never>;
  readonly #pollTimer: EarliestTimer;
  readonly #sweepTimer: EarliestTimer;
  #nextSweepAt = 0;
  #lastReadMs = 0;
  #cancelLinger: Cancel | undefined;
  #listening: AbortController | undefined;

  constructor(access: StoreAccess) {
    const { clock } = access;
    this.#access = access;
    this.#batcher = new Batcher(clock, (subscribers) => this.#readFor(subscribers).then(() => []));
    this.#pollTimer = new EarliestTimer(clock, () => this.#poll());
    this.#sweepTimer = new EarliestTimer(clock, () => this.#sweep());
  }

  /** The subscription lasts until `signal` aborts, which it must not have yet. A pending `read` then rejects. */
  subscribe(task: number, signal: AbortSignal): StreamReader {
    const { clock } = this.#access;
    const subscriber: Subscriber = { task, isStale: true, changedAt: clock.now(), pollAt: 0, request: undefined };
    this.#byTask.set(task, (this.#byTask.get(task) ?? new Set()).add(subscriber));
    this.#cancelLinger?.();
    this.#listening ??= inEmptyContext(() => this.#listen());
    onAbort(signal, () => this.#unsubscribe(subscriber, signal.reason));
    return {
      read: (after) => {
        signal.throwIfAborted();
        const page = deferred<StreamPage | undefined>();
        subscriber.request = { task, after, page, isQueued: false };
        this.#schedule(subscriber);
        return page.promise;
      },
      noteNews() {
        subscriber.changedAt = clock.now();
        subscriber.pollAt = subscriber.changedAt + POLL.leastMs;
      },
    };
  }

  #listen(): AbortController {
    const listening = new AbortController();
    onAbort(
      listening.signal,
      this.#access.hints.on((hint) => this.#onHint(hint)),
    );
    onAbort(
      listening.signal,
      onAbort(this.#access.stopping, () => this.#stopListening()),
    );
    this.#access.store.listenUntil(listening.signal);
    return listening;
  }

  #unsubscribe(subscriber: Subscriber, reason: unknown): void {
    subscriber.request?.page.reject(reason);
    subscriber.request = undefined;
    const others = this.#byTask.get(subscriber.task);
    others?.delete(subscriber);
    if (others?.size === 0) this.#byTask.delete(subscriber.task);
    if (this.#byTask.size > 0) return;
    this.#pollTimer.cancel();
    this.#sweepTimer.cancel();
    if (this.#access.stopping.aborted || this.#access.store.dialect === "sqlite") this.#stopListening();
    else this.#cancelLinger = inEmptyContext(() => this.#access.clock.after(LINGER_MS, () => this.#stopListening()));
  }

  #stopListening(): void {
    this.#cancelLinger?.();
    this.#listening?.abort();
    this.#listening = undefined;
  }

  #onHint(hint: Hint): void {
    if (hint.kind === "work" || hint.kind === "message") return;
    if (hint.kind !== "stream" || !Array.isArray(hint.tasks)) return this.#sweepTimer.fireBy(this.#nextSweepAt);
    for (const task of hint.tasks) for (const subscriber of this.#byTask.get(task) ?? []) this.#markStale(subscriber);
  }

  #sweep(): void {
    let count = 0;
    for (const subscribers of this.#byTask.values()) {
      count += subscribers.size;
      for (const subscriber of subscribers) this.#markStale(subscriber);
    }
    const durationMs = this.#lastReadMs * Math.ceil(count / READERS_PER_READ);
    this.#nextSweepAt = this.#access.clock.now() + Math.min(POLL.mostMs, SWEEP_GAP * durationMs);
  }

  #poll(): void {
    // Polls that are nearly due go too, so that they share a read.
    const dueBy = this.#access.clock.now() + POLL.leastMs / 2;
    for (const subscribers of this.#byTask.values())
      for (const subscriber of subscribers) {
        if (subscriber.pollAt <= dueBy) subscriber.isStale = true;
        this.#schedule(subscriber);
      }
  }

  #markStale(subscriber: Subscriber): void {
    subscriber.isStale = true;
    this.#schedule(subscriber);
  }

  /** Nothing is read for a watcher that is not waiting, so a slow one costs nothing. */
  #schedule(subscriber: Subscriber): void {
    const { request } = subscriber;
    if (!request || request.isQueued) return;
    if (!subscriber.isStale) return this.#pollTimer.fireBy(subscriber.pollAt);
    request.isQueued = true;
    this.#batcher.post(subscriber, READER_WEIGHT);
  }

  async #readFor(subscribers: readonly Subscriber[]): Promise<void> {
    const { store, clock } = this.#access;
    const requests = subscribers.flatMap(({ request }) => request ?? []);
    if (requests.length === 0) return;
    const waiting = subscribers.filter(({ request }) => request);
    for (const subscriber of waiting) subscriber.isStale = false;
    const startedAt = clock.now();
    const read = await store.readStreams(requests).catch((error: unknown) => ({ error }));
    const now = clock.now();
    this.#lastReadMs = now - startedAt;
    for (const [index, subscriber] of waiting.entries()) {
      const { request, changedAt } = subscriber;
      if (!request) continue;
      subscriber.pollAt = now + Math.min(POLL.mostMs, Math.max(POLL.leastMs, (now - changedAt) / POLL.divisor));
      if (!("error" in read)) {
        subscriber.isStale ||= read[index]?.hasMore === true;
        subscriber.request = undefined;
        request.page.resolve(read[index]);
      } else if (hasCode(read.error, "STORE_UNAVAILABLE")) {
        // A watcher waits through an outage.
        request.isQueued = false;
        this.#schedule(subscriber);
      } else request.page.reject(read.error);
    }
  }
}
