import type { Handle } from "./bindings/binding.js";
import { afterCall } from "./bindings/patch.js";

const opened = new WeakMap<Handle, IterableIterator<unknown>[]>();

/**
 * While an iterator is open better-sqlite3 will not commit, roll back or close. A transaction that is cancelled in the
 * middle of a loop would keep the write lock for ever, so its iterators are tracked for `endIterators` to close.
 */
export function trackIterators(handle: Handle): void {
  const iterators: IterableIterator<unknown>[] = [];
  opened.set(handle, iterators);
  afterCall(handle, "prepare", (_handle, _sql, statement) =>
    afterCall(statement as object, "iterate", (_statement, _value, iterator) =>
      iterators.push(iterator as IterableIterator<unknown>),
    ),
  );
}

export function endIterators(handle: Handle): void {
  for (const iterator of opened.get(handle)?.splice(0) ?? []) iterator.return?.();
}
