import { abandonOnAbort, onAbort } from "../../base/abort.js";
import { checkOptions, label } from "../../base/options.js";
import type { StoreAccess } from "../../store/access.js";
import { notFound } from "../not-found.js";
import type { SharedReads } from "./shared-reads.js";
import { badCursor, readCursor, type StreamEvent, StreamView } from "./stream-view.js";

export interface WatchOptions {
  /** The `cursor` of the last event that was handled. Default: the task's start. */
  after?: string | undefined;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal | undefined;
}

/** Implements `client.watch`. It holds nothing before the first `next()`, or after `return()` or an abort. */
export function watch(
  access: StoreAccess,
  reads: SharedReads,
  id: string,
  options: WatchOptions = {},
): AsyncIterableIterator<StreamEvent> {
  label("id", id);
  checkOptions("watch", options, { after: "value", signal: "signal" });
  const after = options.after === undefined ? undefined : readCursor(options.after);
  const { signal } = options;
  const ended = new AbortController();
  let hasReturned = false;

  async function* events(): AsyncGenerator<StreamEvent, undefined> {
    const { store, calls, stopping } = access;
    if (signal?.aborted) return;
    stopping.throwIfAborted();
    for (const source of signal ? [signal, stopping] : [stopping])
      onAbort(
        ended.signal,
        onAbort(source, () => ended.abort()),
      );
    try {
      const task = await abandonOnAbort(
        calls.briefly(() => store.findStream(id)),
        ended.signal,
      );
      ended.signal.throwIfAborted();
      if (task === undefined) throw notFound(id);
      if (after && after.task !== task) throw badCursor(options.after);
      const reader = reads.subscribe(task, ended.signal);
      const view = new StreamView(id, task, after);
      while (!view.isOver) {
        const page = await reader.read(view.position);
        if (!page) throw notFound(id);
        const news = view.eventsOf(page);
        if (news.length > 0) reader.noteNews();
        for (const event of news) {
          ended.signal.throwIfAborted();
          yield event;
        }
      }
    } catch (error) {
      if (!ended.signal.aborted) throw error;
      if (!signal?.aborted && !hasReturned) throw stopping.reason;
    } finally {
      ended.abort();
    }
  }

  const iterator = events();
  return {
    [Symbol.asyncIterator]() {
      return this;
    },
    next: () => iterator.next(),
    // A generator's own `return` would wait for a pending `next`, and so for the task's next event.
    return() {
      hasReturned = true;
      ended.abort();
      return iterator.return(undefined);
    },
  };
}
