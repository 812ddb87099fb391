import type { Clock } from "../../../base/clock.js";
import { WatchbillError } from "../../../base/errors.js";
import { WATCH_COMMIT, wrapDriver } from "./caller-commits.js";
import { connectionOf, loadDriver, refuseOtherLibrary } from "./driver.js";
import { IN_MEMORY } from "./file.js";
import { isSameFile } from "./open-files.js";
import { renderForSqlite, Statements } from "./statements.js";
import { insideTransaction, ownTransactions } from "./transaction.js";
import { adapterOf, notATransaction, performThrough } from "../user-transaction.js";
import { migrate, MIGRATIONS, needsMigration, readFormat } from "../../migrations/migrate.js";
import { runAsync } from "../../sql/operation.js";
import { literal, type Operation, q, type Query } from "../../sql/query.js";

export interface StoreFile {
  readonly location: string;
  readonly migrate: boolean;
  readonly clock: Clock;
  /** Whether the store's own connections are open, and its tables up to date. */
  readonly isReady: () => boolean;
  readonly isWriteLockFree: () => boolean;
}

type Adapter = NonNullable<ReturnType<typeof adapterOf>>;

const POSTGRES_SYNTAX_ERROR = "42601";

/**
 * Takes the write lock without naming a table, for a file that may have none of ours yet. It changes no data: at most it
 * returns one free page to the file system.
 */
const TAKE_WRITE_LOCK = "pragma main.incremental_vacuum(1)";

/**
 * Runs the store's operations in the transaction that a caller passes as `tx`, once that is known to be safe.
 *
 * Nothing here may read a table before it has taken the write lock. A deferred transaction that has read cannot wait for
 * that lock: its first write fails at once with SQLITE_BUSY if another connection is writing, or has committed since.
 */
export class CallerTransactions {
  readonly dialect = "sqlite";
  readonly location: string;
  readonly #store: StoreFile;
  readonly #inMemory: boolean;
  /** The driver's connections that have been found to be on the store's file. */
  readonly #handles = new WeakMap<object, Statements>();
  #hasWrappedDriver = false;

  constructor(store: StoreFile) {
    this.#store = store;
    this.location = store.location;
    this.#inMemory = store.location === IN_MEMORY;
  }

  run<Result>(tx: unknown, operation: () => Operation<Result>): Result | Promise<Result> {
    const adapter = adapterOf(tx);
    if (adapter) {
      if (ownTransactions.has(tx as object)) return this.#runThrough(adapter, operation());
      return this.#runInsideOrm(adapter, operation);
    }
    let statements = this.#handles.get(tx as object);
    const connection = statements?.connection ?? connectionOf(tx);
    if (!connection?.inTransaction()) throw notATransaction("sqlite", tx);
    if (!statements) {
      statements = new Statements(connection, this.#inMemory ? this.#store.clock : undefined);
      statements.run(this.#refuseOtherFile());
      if (!this.#inMemory) {
        refuseOtherLibrary(connection, this.location);
        wrapDriver(connection);
      }
      this.#handles.set(connection.handle, statements);
    }
    return statements.run(this.#inCallersTransaction(operation));
  }

  async #runInsideOrm<Result>(adapter: Adapter, operation: () => Operation<Result>): Promise<Result> {
    await this.#runThrough(adapter, this.#refuseOtherFile()).catch((error) => {
      throw error?.code === POSTGRES_SYNTAX_ERROR ? onOtherDatabase("PostgreSQL", this.location) : error;
    });
    if (!this.#inMemory && !this.#hasWrappedDriver) {
      const sample = (await loadDriver()).open(IN_MEMORY);
      wrapDriver(sample);
      sample.close();
      this.#hasWrappedDriver = true;
    }
    return this.#runThrough(adapter, this.#inCallersTransaction(operation));
  }

  #runThrough<Result>(adapter: Adapter, operation: Operation<Result>): Promise<Result> {
    const render = (query: Query<unknown>) => renderForSqlite(query, this.#store.clock.wallNow());
    return runAsync(operation, ({ queries }) => performThrough(adapter, render, queries));
  }

  /**
   * Asks the connection for its file, because the name that it was opened by may be relative to an earlier working
   * directory. Selecting from `pragma_database_list` would start a read transaction; the plain pragma does not.
   */
  *#refuseOtherFile(): Operation<void> {
    const databases = yield* q<{ name: string; file: string }>`pragma database_list`;
    const file = databases.find(({ name }) => name === "main")?.file ?? "";
    if (this.#inMemory ? file === "" : isSameFile(file, this.location)) return;
    throw onOtherDatabase(file || "a database in memory", this.location);
  }

  *#inCallersTransaction<Result>(operation: () => Operation<Result>): Operation<Result> {
    if (!this.#store.isReady()) yield* this.#migrateIfNeeded();
    if (!this.#inMemory && insideTransaction.current !== this.location) {
      yield* literal(WATCH_COMMIT);
      if (this.#store.isReady()) this.#checkCallerHoldsLock();
    }
    return yield* operation();
  }

  /** Uses the caller's connection: the caller may hold the write lock, so ours could not migrate until it commits. */
  *#migrateIfNeeded(): Operation<void> {
    yield* literal(TAKE_WRITE_LOCK);
    const format = yield* readFormat(this);
    if (format >= MIGRATIONS.length) return;
    if (!this.#store.migrate) throw needsMigration(this.location, format);
    yield* migrate(this);
  }

  /** A file's locks belong to the process, so two copies of SQLite in one process write over each other's commits. */
  #checkCallerHoldsLock(): void {
    if (!this.#store.isWriteLockFree()) return;
    throw new WatchbillError("STORE_UNSAFE", {
      message: `This transaction does not hold the write lock of ${this.location}, so nothing was written.`,
      remedy:
        "Open the file with the same SQLite library as Watchbill, which WATCHBILL_SQLITE_DRIVER chooses; " +
        "`npm ls better-sqlite3` must show one version. Two copies of SQLite in one process corrupt a file that they share.",
    });
  }
}

function onOtherDatabase(other: string, location: string): WatchbillError {
  return new WatchbillError("INVALID_OPTION", {
    message: `\`tx\` is a transaction on ${other}, but the store is ${location}, so nothing was written.`,
    remedy: "Set `store` to your application's database, or leave `tx` out.",
    details: { option: "tx" },
  });
}
