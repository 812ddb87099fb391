import { WatchbillError } from "../base/errors.js";
import { decodeValue } from "../base/values.js";
import type { TupleKeys } from "../store/contract.js";
import type { SpaceParts } from "./space.js";
import type { Tuple } from "./tuple.js";

/** A `take` is told when it is acknowledged. A loan that returns changes nothing, and is not told. */
export interface TupleEvent<Changed extends Tuple = Tuple> {
  readonly type: "write" | "take" | "expire";
  readonly tuple: Changed;
}

export function watchTuples(
  pattern: TupleKeys,
  { access, tidy }: SpaceParts,
  signal: AbortSignal | undefined,
): AsyncIterableIterator<TupleEvent> {
  const { store, calls, poller } = access;
  // Begun at once, not at the first `next`, and the client's later writes wait for it: none of them is missed.
  const start = access.beforeNextWrite(calls.briefly(() => store.endOfTupleEvents()));

  async function* events(): AsyncGenerator<TupleEvent> {
    let position = await start;
    const nextPage = async () => {
      await tidy();
      const page = await store.readTupleEvents(pattern, position);
      if (page.unordered) await store.wakeSignalled();
      return page.position > position || page.unordered ? page : undefined;
    };
    while (!signal?.aborted) {
      const page = await poller
        .until(nextPage, { signal })
        .catch((error) => (signal?.aborted ? undefined : Promise.reject(error)));
      if (!page) return;
      if (page.gap) throw fellBehind();
      position = page.position;
      for (const { kind, body } of page.events)
        if (kind !== "return") yield { type: kind, tuple: decodeValue(body) as Tuple };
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
