import { abandonOnAbort, onAbort } from "../../base/abort.js";
import type { Clock } from "../../base/clock.js";
import { deferred } from "../../base/deferred.js";
import { hasCode } from "../../base/errors.js";
import type { Hints } from "../hints.js";
import { PollRounds } from "./poll-rounds.js";

const GAP_MS_PER_WAITER = 0.05;
const TIMED_OUT = Symbol("timed out");

export interface PollOptions<Found> {
  readonly timeoutMs?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  /** Receives a check that was still running when the wait ended, so that the caller can release what it finds. */
  readonly discard?: (late: Promise<Found | undefined>) => void;
}

/** Lets callers wait for something in the store. */
export class Poller {
  readonly #clock: Clock;
  readonly #stopping: AbortSignal;
  readonly #rounds: PollRounds;
  readonly #onWait: () => void;

  /** `onWait` is called as each wait begins, before its first check. */
  constructor(clock: Clock, hints: Hints, stopping: AbortSignal, onWait: () => void) {
    this.#onWait = onWait;
    this.#clock = clock;
    this.#stopping = stopping;
    this.#rounds = new PollRounds(clock, hints, GAP_MS_PER_WAITER);
  }

  /** Checks until something is found, and gives `undefined` on timeout. It waits through a store outage. */
  async until<Found>(check: () => Promise<Found | undefined>, options: PollOptions<Found>): Promise<Found | undefined> {
    const { timeoutMs = Infinity, signal, discard } = options;
    signal?.throwIfAborted();
    this.#stopping.throwIfAborted();
    this.#onWait();
    const ended = new AbortController();
    const cleanUp = [signal, this.#stopping].map(
      (source) => source && onAbort(source, () => ended.abort(source.reason)),
    );
    this.#rounds.noteArrival();
    const deadline = this.#clock.now() + timeoutMs;
    // The extra second lets the first check finish, even if the timeout is shorter than a round trip.
    if (timeoutMs < Infinity) cleanUp.push(this.#clock.after(timeoutMs + 1000, () => ended.abort(TIMED_OUT)));
    let checking: Promise<Found | undefined> | undefined;
    try {
      for (;;) {
        const hintsBefore = this.#rounds.hints;
        checking = check().catch((error) => (hasCode(error, "STORE_UNAVAILABLE") ? undefined : Promise.reject(error)));
        const found = await abandonOnAbort(checking, ended.signal);
        checking = undefined;
        const leftMs = deadline - this.#clock.now();
        if (found !== undefined || leftMs <= 0) return found;
        await this.#nextRound(this.#rounds.hints === hintsBefore ? leftMs : 0, ended.signal);
      }
    } catch (error) {
      if (checking) discard?.(checking);
      if (error === TIMED_OUT) return undefined;
      throw error;
    } finally {
      for (const cancel of cleanUp) cancel?.();
    }
  }

  async #nextRound(atMostMs: number, signal: AbortSignal): Promise<void> {
    const round = deferred<void>();
    const leave = this.#rounds.subscribe(round.resolve, atMostMs);
    try {
      await abandonOnAbort(round.promise, signal);
    } finally {
      leave();
    }
  }
}
