import { invalidOption } from "../base/options.js";

/** A transaction of Drizzle's `node-postgres` or `better-sqlite3` driver, as the option `tx`. */
export function fromDrizzle(transaction: { rollback(): never }): unknown {
  const client = (transaction as { session?: { client?: unknown } } | undefined)?.session?.client;
  if (typeof transaction?.rollback === "function" && client) return client;
  throw invalidOption("tx", transaction?.constructor?.name, "what Drizzle's `db.transaction()` passes to its function");
}
