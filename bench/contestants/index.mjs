/**
 * A contestant is a module with these exports. Every job's input is `{ n }`, its number.
 *
 * - `openProducer(store, settings)` makes the tables, and gives `{ add(input), addMany(inputs) }`.
 * - `startWorker(store, settings, { work, begin })` runs jobs until its process ends. A handler's first line is
 *   `await begin(n)`. The rest is the `work`: `noop`, `write` (one row for the ledger), `transaction`, `steps`, or
 *   `keyed`, a no-op under one of `settings.keys` keys, each of which runs one job at a time.
 * - `countWaiting(store)` and `hasUnfinished(store)` read the store itself. A failed job counts as unfinished.
 * - Optionally `ageLocks(store)`, for one whose lease no setting shortens: it leaves every lock 2 s to run.
 */
export const loadContestant = (name) => import(`./${name}.mjs`);
