import { WatchbillError } from "../base/errors.js";
import { ADAPTED, type AdaptedTransaction } from "../store/database.js";

/** Runs one statement, whose placeholders are `$1`, `$2`… on PostgreSQL and `?` on SQLite, and gives its rows. */
// The values are `never[]` so that they fit whatever type a driver declares for its parameters.
export type QueryFunction = (sql: string, values: never[]) => readonly object[] | PromiseLike<readonly object[]>;

/**
 * Adapts any driver's open transaction for the option `tx`. `query` must give an array of rows, each an object by column
 * name, and an empty array for a statement that returns none. Its values are strings, numbers, null and, on PostgreSQL,
 * arrays of strings or null.
 *
 * @throws `INVALID_OPTION` for anything but a function. The call that uses the result throws it too, if `query` gives
 * something else than rows or runs outside a transaction.
 * @example
 * ```ts
 * import { connect } from "watchbill";
 * import { fromQuery } from "watchbill/orm";
 *
 * // What postgres.js passes to the function of `sql.begin()`.
 * declare const tx: { unsafe(sql: string, values: string[]): Promise<object[]> };
 * const client = connect();
 * await client.enqueue("welcome", "ada@example.com", { tx: fromQuery((sql, values) => tx.unsafe(sql, values)) });
 * ```
 */
export function fromQuery(query: QueryFunction): AdaptedTransaction {
  // postgres.js's `sql` and Knex's `trx` are functions themselves, but do not take these arguments.
  if (typeof query !== "function" || "unsafe" in query || "raw" in query)
    throw invalidQuery("`fromQuery` was not given a function that runs a statement.");
  return { ...adapt(query), mayAutocommit: true };
}

/** For a query function that is known to belong to a transaction. */
export function adapt(query: QueryFunction): AdaptedTransaction {
  return {
    async [ADAPTED](sql, values) {
      const rows: unknown = await query(sql, values.map(toParameter) as never[]);
      if (!Array.isArray(rows) || !rows.every(isRow))
        throw invalidQuery("The function given to `fromQuery` returned something else than an array of rows.");
      return rows.map((row) => Object.fromEntries(Object.entries(row).map(([name, value]) => [name, narrow(value)])));
    },
  };
}

const isRow = (row: unknown): row is object => typeof row === "object" && row !== null && !Array.isArray(row);

/** Several drivers refuse `undefined`, which `pg` sends as null. */
const toParameter = (value: unknown): unknown =>
  Array.isArray(value) ? value.map(toParameter) : (narrow(value) ?? null);

/** Every integer in the store is a safe one, and its code expects no BigInt. */
const narrow = (value: unknown): unknown => (typeof value === "bigint" ? Number(value) : value);

function invalidQuery(message: string): WatchbillError {
  return new WatchbillError("INVALID_OPTION", {
    message,
    remedy: "Give `(sql, values) => rows`, where the rows are an array of objects, such as a result's `rows`.",
    details: { option: "tx" },
  });
}
