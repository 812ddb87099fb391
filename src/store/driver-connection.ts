// Structural types, so that a user needs neither driver's declarations.

/** A `pg` client. A pool has no `escapeLiteral`, and would run each statement outside the transaction. */
interface PgClient {
  query(text: string, values?: unknown[]): Promise<{ rows: unknown[] }>;
  escapeLiteral(text: string): string;
}

interface SqliteDatabase {
  prepare(text: string): unknown;
  exec(text: string): unknown;
}

/** One connection of the store's own driver. */
export type DriverConnection = PgClient | SqliteDatabase;

/** Whether `tx` is a SQLite library's own database. Its transactions cannot await, so a write must end or throw before it returns. */
export function isSqliteDatabase(tx: unknown): boolean {
  return typeof tx === "object" && tx !== null && "prepare" in tx && ("inTransaction" in tx || "isTransaction" in tx);
}
