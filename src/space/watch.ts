import assert from "node:assert/strict";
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
  signal: AbortSignal | undefined,
): AsyncGenerator<Found> {
  try {
    for (;;) {
      const found = await poller.until(check, { signal });
      assert(found !== undefined, "A poll with no timeout ends only with a result or an error.");
      yield found;
    }
  } catch (error) {
    if (!signal?.aborted) throw error;
  }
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

  async function* events(): AsyncGenerator<TupleEvent> {
    let position = await start;
    const nextPage = async () => {
      await maintain();
      const page = await store.readTupleEvents(pattern, position);
      if (page.unordered) await store.endOfTupleEvents();
      return page.position > position || page.unordered ? page : undefined;
    };
    for await (const page of pollRepeatedly(poller, nextPage, signal)) {
      if (page.gap) throw fellBehind();
      position = page.position;
      for (const { kind, body } of page.events) if (kind !== "return") yield { type: kind, tuple: decodeTuple(body) };
    }
  }
  return events();
}

function fellBehind(): WatchbillError {
  return new WatchbillError("WATCH_GAP", {
    message: "This watcher fell more than a minute behind, and some events are gone.",
    remedy: "Watch again, then use `readAll` to catch up.",
  });
}
