import assert from "node:assert/strict";
import { abandonOnAbort, onAbort } from "../base/abort.js";
import { WatchbillError } from "../base/errors.js";
import type { StoreAccess } from "../store/access.js";
import type { TupleKeys } from "../store/contract.js";
import type { Poller } from "../store/retrying/poller.js";
import { decodeTuple, type Tuple } from "../definitions/tuple.js";

/** A change to a space. A `take` is reported when its loan is acknowledged; a released loan causes no event. */
export interface TupleEvent<Changed extends Tuple = Tuple> {
  readonly type: "write" | "take" | "expire";
  readonly tuple: Changed;
}

/** Polls `check`, and yields each result that is not undefined. An abort ends the iteration without an error. */
export async function* pollRepeatedly<Found>(
  poller: Poller,
  check: () => Promise<Found | undefined>,
  signal: AbortSignal,
): AsyncGenerator<Found> {
  try {
    for (;;) {
      const found = await poller.until(check, { signal });
      assert(found !== undefined, "A poll with no timeout ends only with a result or an error.");
      yield found;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  }
}

/**
 * Lets `return()` and `throw()` end a watch while a `next()` waits. A generator queues those calls behind that `next()`,
 * so they first abort the signal that it waits with.
 */
export function interruptible(
  watch: (signal: AbortSignal) => AsyncGenerator<TupleEvent>,
  signal: AbortSignal | undefined,
): AsyncIterableIterator<TupleEvent> {
  const ended = new AbortController();
  async function* run(): AsyncGenerator<TupleEvent> {
    if (signal?.aborted) ended.abort();
    const stopListening = signal?.aborted === false ? onAbort(signal, () => ended.abort()) : undefined;
    try {
      yield* watch(ended.signal);
    } finally {
      stopListening?.();
    }
  }
  // It stays a generator object, so that `await using` works where the runtime has it.
  const events = run();
  const [finish, fail] = [events.return.bind(events), events.throw.bind(events)];
  events.return = (value) => {
    ended.abort();
    return finish(value);
  };
  events.throw = (error) => {
    ended.abort();
    return fail(error);
  };
  return events;
}

export function watchTuples(
  pattern: TupleKeys,
  access: StoreAccess,
  maintain: () => Promise<void>,
  signal: AbortSignal | undefined,
): AsyncIterableIterator<TupleEvent> {
  const { store, calls, poller } = access;
  // Read the starting position now, not at the first `next()`, and make this client's later writes wait for that read.
  // Otherwise the watcher could miss a write made just after `watch()`.
  const start = access.beforeNextWrite(calls.briefly(() => store.endOfTupleEvents()));

  async function* events(ended: AbortSignal): AsyncGenerator<TupleEvent> {
    const first = await abandonOnAbort(start, ended).catch((error) =>
      ended.aborted ? undefined : Promise.reject(error),
    );
    if (first === undefined) return;
    let position = first;
    const nextPage = async () => {
      await maintain();
      const page = await store.readTupleEvents(pattern, position);
      if (page.unordered) await store.endOfTupleEvents();
      return page.position > position || page.unordered ? page : undefined;
    };
    for await (const page of pollRepeatedly(poller, nextPage, ended)) {
      if (page.gap) throw fellBehind();
      position = page.position;
      for (const { kind, body } of page.events) if (kind !== "return") yield { type: kind, tuple: decodeTuple(body) };
    }
  }
  return interruptible(events, signal);
}

function fellBehind(): WatchbillError {
  return new WatchbillError("WATCH_GAP", {
    message: "This watcher fell more than a minute behind, and some events are gone.",
    remedy: "Watch again, then use `readAll` to catch up.",
  });
}
