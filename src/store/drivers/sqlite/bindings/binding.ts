// What the store needs of a SQLite library. Each file beside this one adapts one library to it.
import type { Row } from "../../../sql/query.js";

export type DriverName = "better-sqlite3" | "node:sqlite" | "bun:sqlite";

export interface Driver {
  readonly name: DriverName;
  /** The connection never waits for a lock: it fails at once with SQLITE_BUSY. */
  open(path: string, options?: { readonly readOnly: boolean }): Connection;
}

/** The part of a library's database object that all three libraries spell alike. */
export interface Handle {
  exec(sql: string): unknown;
  prepare(sql: string): unknown;
}

export interface Connection {
  readonly driverName: DriverName;
  /** The library's own object, which users get as `tx.client` and pass as `tx`. */
  readonly handle: Handle;
  isOpen(): boolean;
  /** False once the connection is closed. */
  inTransaction(): boolean;
  /** For the store's own SQL. Integers arrive as numbers, whatever the connection's settings. */
  prepareOwn(sql: string): OwnStatement;
  /** For a user's SQL, which must be one statement. */
  prepareUsers(sql: string): (values: unknown[]) => Row[];
  /** Patches the library, for all of its connections in this thread, so that `observer` hears of whatever may commit. */
  observeLibrary(observer: Observer): void;
  /** Also disables the connection's statements. It may be called again. */
  close(): void;
}

export interface OwnStatement {
  readonly columns: readonly string[];
  execute(values: unknown[]): unknown[][];
}

export interface Observer {
  /** `handle` is unknown for a statement that was prepared before the library was patched. */
  afterStatement(handle: Handle | undefined, sql: string): void;
  /** Called even if the script failed. */
  afterScript(handle: Handle, sql: string): void;
}

/** SQLite's primary result codes, as far as the store tells them apart. */
const RESULT_CODES: Readonly<Record<number, string>> = {
  3: "PERM",
  5: "BUSY",
  6: "LOCKED",
  7: "NOMEM",
  8: "READONLY",
  10: "IOERR",
  11: "CORRUPT",
  13: "FULL",
  14: "CANTOPEN",
  15: "PROTOCOL",
  18: "TOOBIG",
  19: "CONSTRAINT",
  26: "NOTADB",
};

/**
 * An error's code, such as `SQLITE_BUSY`. node:sqlite gives every error the same `code`, and the real one only as a
 * number. The error is given the name too, because the rest of the store reads it from an error's cause.
 */
export function codeOf(error: unknown): string {
  const coded = (error ?? {}) as { code?: unknown; errcode?: unknown };
  if (coded.code === "ERR_SQLITE_ERROR") coded.code = `SQLITE_${RESULT_CODES[Number(coded.errcode) & 0xff] ?? "ERROR"}`;
  return String(coded.code);
}
