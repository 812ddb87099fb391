import { invalidOption } from "../base/options.js";
import type { DriverConnection } from "../store/driver-connection.js";

/**
 * Adapts a transaction of Drizzle's `node-postgres` or `better-sqlite3` driver for the option `tx`.
 *
 * @throws `INVALID_OPTION` for anything but a transaction.
 * @example
 * ```ts
 * import type { NodePgDatabase } from "drizzle-orm/node-postgres";
 * import { connect } from "watchbill";
 * import { fromDrizzle } from "watchbill/orm";
 *
 * declare const db: NodePgDatabase;
 * const client = connect();
 * await db.transaction(async (tx) => {
 *   await client.enqueue("welcome", "ada@example.com", { tx: fromDrizzle(tx) });
 * });
 * ```
 */
export function fromDrizzle(transaction: { rollback(): never }): DriverConnection {
  const client = (transaction as { session?: { client?: DriverConnection } } | undefined)?.session?.client;
  if (typeof transaction?.rollback === "function" && client) return client;
  throw invalidOption("tx", transaction?.constructor?.name, "what Drizzle's `db.transaction()` passes to its function");
}
