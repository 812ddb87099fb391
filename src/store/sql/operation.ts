import assert from "node:assert/strict";
import type { Operation, Query, RoundTrip } from "./query.js";

// Ways to write, combine and run operations.

/** `false` stands for a query that is not needed this time, and gives no rows. */
export type Optional<Result = unknown> = Query<Result> | false;
type RowsOf<Queries> = { -readonly [Index in keyof Queries]: ResultOf<Queries[Index]>[] };
type ResultOf<Item> = Item extends Query<infer Result> ? Result : never;

/** Runs queries in order, as one transaction in one round trip. Each sees what the earlier ones did. */
export function* atomically<const Queries extends readonly Optional[]>(
  optional: Queries,
  mode?: RoundTrip["mode"],
  newTaskName?: string,
): Operation<RowsOf<Queries>> {
  const queries = optional.filter((query) => query !== false);
  const results = queries.length > 0 ? yield { queries, mode, newTaskName } : [];
  let next = 0;
  return optional.map((query) => (query ? results[next++] : [])) as RowsOf<Queries>;
}

/** Like `atomically`, for a long list of queries. The function that it returns gives the rows of any one of them. */
export function* atomicallyByQuery(
  queries: readonly Optional[],
  mode?: RoundTrip["mode"],
): Operation<<Result>(query: Optional<Result>) => Result[]> {
  const results = yield* atomically(queries, mode);
  const rows = new Map(queries.map((query, index) => [query, results[index]]));
  return <Result>(query: Optional<Result>) => (rows.get(query) ?? []) as Result[];
}

/** The row of a query that always gives exactly one. */
export function onlyRow<Result>(rows: readonly Result[]): Result {
  assert(rows.length === 1, `A query that always gives one row gave ${rows.length}.`);
  return rows[0] as Result;
}

export function* one<Result>(query: Query<Result>): Operation<Result> {
  return onlyRow(yield* query);
}

/** Makes a whole operation one transaction. Its locks are then held while JavaScript runs, so only a migration does this. */
export function* asOneTransaction<Result>(operation: Operation<Result>): Operation<Result> {
  let step = operation.next();
  while (!step.done) step = operation.next(yield { ...step.value, mode: "open" });
  return step.value;
}

/** An error that the operation's own code throws becomes a result. An error from the database never reaches it. */
function* settle<Result>(operation: Operation<Result>): Operation<PromiseSettledResult<Result>> {
  try {
    return { status: "fulfilled", value: yield* operation };
  } catch (reason) {
    return { status: "rejected", reason };
  }
}

/** Runs operations one after another. */
export function* inSequence<Result>(
  operations: readonly Operation<Result>[],
): Operation<PromiseSettledResult<Result>[]> {
  const results: PromiseSettledResult<Result>[] = [];
  for (const operation of operations) results.push(yield* settle(operation));
  return results;
}

/** Runs operations side by side, merging their round trips. Many then take as few as the longest of them. */
export function* inLockstep<Result>(
  operations: readonly Operation<Result>[],
): Operation<PromiseSettledResult<Result>[]> {
  const results: PromiseSettledResult<Result>[] = [];
  let running = operations.map((each, index) => ({ operation: settle(each), index, rows: [] as unknown[][] }));
  for (;;) {
    const waiting = running.flatMap((member) => {
      const step = member.operation.next(member.rows);
      if (!step.done) return { member, trip: step.value };
      results[member.index] = step.value;
      return [];
    });
    if (waiting.length === 0) return results;
    const rows = yield {
      queries: waiting.flatMap(({ trip }) => trip.queries),
      mode: waiting.some(({ trip }) => trip.mode === "confirmed") ? "confirmed" : undefined,
      newTaskName: waiting.length === 1 ? waiting[0]?.trip.newTaskName : undefined,
    };
    let next = 0;
    for (const { member, trip } of waiting) member.rows = rows.slice(next, (next += trip.queries.length));
    running = waiting.map(({ member }) => member);
  }
}

export function runSync<Result>(operation: Operation<Result>, perform: (trip: RoundTrip) => unknown[][]): Result {
  let step = operation.next();
  while (!step.done) step = operation.next(perform(step.value));
  return step.value;
}

export async function runAsync<Result>(
  operation: Operation<Result>,
  perform: (trip: RoundTrip) => Promise<unknown[][]>,
): Promise<Result> {
  let step = operation.next();
  while (!step.done) step = operation.next(await perform(step.value));
  return step.value;
}
