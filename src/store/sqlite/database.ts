import type Driver from "better-sqlite3";
import { type Cancel, type Clock, every } from "../../base/clock.js";
import { WatchbillError } from "../../base/errors.js";
import { Scope } from "../../base/scope.js";
import { abandonOnAbort } from "../../resilience/abandon.js";
import { onAbort } from "../../resilience/on-abort.js";
import type { Hint } from "../contract.js";
import {
  type Database,
  type Route,
  type RunOptions,
  refusedByStore,
  stopped,
  type TransactionPlan,
  unavailable,
} from "../database.js";
import { type Operation, type Query, q, type Row, runAsync, runSync } from "../query.js";
import { MIGRATIONS, migrate, needsMigration, readFormat } from "../schema.js";
import { refuseTransactionControl } from "../statements.js";
import {
  adapterOf,
  lend,
  notATransaction,
  performThrough,
  toUserTransaction,
  transactionClosed,
  transactionTimeout,
} from "../user-transaction.js";
import { checkFile, findLockHolder, IN_MEMORY, isSameFile, loadDriver } from "./file.js";
import { endIterators, trackIterators } from "./iterators.js";
import { renderForSqlite, Statements } from "./statements.js";
import { WriterQueue } from "./writer-queue.js";

export interface SqliteOptions {
  /** Absolute, or `IN_MEMORY`. */
  readonly path: string;
  readonly migrate: boolean;
  readonly forBeats: boolean;
  readonly clock: Clock;
}

const TRANSACTION_MS = 5000;
/** Trades the wait for a plain client's task against idle CPU: at 25 ms a node would use over 2% of a core. */
const POLL_MS = 40;
const WAL_BYTES = 64 * 1024 * 1024;
const PASSING = /^SQLITE_(BUSY|LOCKED|IOERR|FULL|NOMEM|PROTOCOL)/;
const codeOf = (error: unknown): string => String((error as { code?: unknown } | undefined)?.code);

/** The file whose write lock the calling code holds, through `run.transaction`. */
const insideTransaction = new Scope<string>();

interface Connections {
  readonly driver: typeof Driver;
  readonly writer: Statements;
  /** Sees nothing of a transaction that is open on the writer. In memory, where it is the writer, reads queue. */
  readonly reader: Statements;
  /** Closed when a transaction is cut short, so that statements which its function kept can do nothing. */
  lent: Statements | undefined;
}

export class SqliteDatabase implements Database {
  readonly dialect = "sqlite";
  readonly location: string;
  readonly #options: SqliteOptions;
  readonly #inMemory: boolean;
  readonly #queue: WriterQueue;
  readonly #closing = new AbortController();
  readonly #callers = new WeakMap<object, Statements>();
  #preparing: Promise<void> | undefined;
  #connections: Connections | undefined;
  #isReady = false;
  #stopPolling: Cancel | undefined;

  constructor(options: SqliteOptions) {
    this.#options = options;
    this.location = options.path;
    this.#inMemory = options.path === IN_MEMORY;
    const patience = options.forBeats ? { retryMs: 1, giveUpMs: 6000 } : { retryMs: 5, giveUpMs: 10_000 };
    this.#queue = new WriterQueue({ ...patience, shared: !this.#inMemory }, options.clock);
  }

  ready(): Promise<void> {
    this.#preparing ??= this.#prepare().catch((error) => {
      this.#preparing = undefined;
      throw this.#toStoreError(error);
    });
    return this.#preparing;
  }

  async #prepare(): Promise<void> {
    const driver = await loadDriver();
    if (!this.#inMemory) checkFile(this.location, this.#options.migrate);
    // Even opening finds the file locked while another process creates or recovers it.
    const format = await this.#whenUnlocked(() => {
      const writer = this.#connections?.writer ?? this.#connect(driver);
      this.#connections ??= {
        driver,
        writer,
        reader: this.#inMemory ? writer : this.#connect(driver),
        lent: undefined,
      };
      const format = this.#runOn(writer, readFormat(this));
      if (format < MIGRATIONS.length && !this.#options.migrate) throw needsMigration(this.location, format);
      writer.handle.pragma("journal_mode = wal");
      return format;
    });
    if (format < MIGRATIONS.length) await this.#write(() => migrate(this));
    this.#isReady = true;
  }

  #connect(driver: typeof Driver): Statements {
    const handle = new driver(this.location, { timeout: 0 });
    try {
      handle.exec(`pragma synchronous = full; pragma journal_size_limit = ${WAL_BYTES}; pragma temp_store = memory`);
      trackIterators(handle);
      return new Statements(handle);
    } catch (error) {
      handle.close();
      throw error;
    }
  }

  get #open(): Connections {
    if (!this.#connections) throw stopped();
    return this.#connections;
  }

  async run<Result>(operation: () => Operation<Result>, { access }: RunOptions): Promise<Result> {
    if (!this.#isReady) await this.ready();
    if (access === "write" || this.#inMemory) return this.#write(operation);
    try {
      return this.#atomically(this.#open.reader, "begin", operation());
    } catch (error) {
      throw this.#toStoreError(error);
    }
  }

  #write<Result>(operation: () => Operation<Result>): Promise<Result> {
    return this.#whenUnlocked(() => this.#atomically(this.#open.writer, "begin immediate", operation()));
  }

  /** `write` must throw SQLITE_BUSY before it returns, if it is going to. */
  #whenUnlocked<Result>(write: () => Result | Promise<Result>): Promise<Result> {
    const tryWrite = (): { result: Result | Promise<Result> } | undefined => {
      try {
        return { result: write() };
      } catch (error) {
        if (codeOf(error).startsWith("SQLITE_BUSY")) return undefined;
        return { result: Promise.reject(this.#toStoreError(error)) };
      }
    };
    const giveUp = (): Error => {
      const pid = findLockHolder(this.location);
      const holder = pid ? `process ${pid}` : "another connection";
      return unavailable(
        this.location,
        `${holder} keeps its write lock, and if it is frozen, only ending it frees the lock`,
      );
    };
    return this.#queue.write(tryWrite, giveUp, this.#closing.signal);
  }

  #atomically<Result>(statements: Statements, begin: string, operation: Operation<Result>): Result {
    statements.executeOwn(begin);
    return this.#finish(statements, operation);
  }

  #finish<Result>(statements: Statements, operation: Operation<Result>): Result {
    try {
      const result = this.#runOn(statements, operation);
      statements.executeOwn("commit");
      return result;
    } finally {
      if (statements.handle.inTransaction) statements.executeOwn("rollback");
    }
  }

  #runOn<Result>(statements: Statements, operation: Operation<Result>): Result {
    return runSync(operation, ({ queries }) => {
      const now = this.#now(statements);
      return queries.map((query) => statements.execute(query, now));
    });
  }

  /** The machine's clock, as SQLite reads it: a `Date` that the host has faked does not move deadlines. */
  #now(statements: Statements): number {
    if (this.#inMemory) return this.#options.clock.wallNow();
    return statements.executeOwn("select cast(round(unixepoch('subsec') * 1000) as integer) as now")[0]?.now as number;
  }

  /** A broken rule or a misspelt name is in a user's statement, and is left as it is. */
  #toStoreError(error: unknown): unknown {
    const code = codeOf(error);
    if (PASSING.test(code)) return unavailable(this.location, (error as Error).message, { cause: error });
    return /^SQLITE_(CANTOPEN|NOTADB|CORRUPT|READONLY|PERM)/.test(code)
      ? refusedByStore(this.location, error as Error)
      : error;
  }

  runInside<Result>(tx: unknown, operation: () => Operation<Result>): Result | Promise<Result> {
    this.#closing.signal.throwIfAborted();
    const adapter = adapterOf(tx);
    if (adapter) {
      const render = (query: Query<unknown>) => renderForSqlite(query, this.#options.clock.wallNow());
      return runAsync(this.#afterMigrating(operation), ({ queries }) => performThrough(adapter, render, queries));
    }
    const handle = tx as Driver.Database | null;
    const isOurs = (name: string): boolean => (this.#inMemory ? name === IN_MEMORY : isSameFile(name, this.location));
    if (!handle?.inTransaction || !(this.#callers.has(handle) || isOurs(handle.name)))
      throw notATransaction("sqlite", tx);
    const statements = this.#callers.get(handle) ?? new Statements(handle);
    this.#callers.set(handle, statements);
    return this.#runOn(statements, this.#afterMigrating(operation));
  }

  /** The caller may hold the write lock already, so our own connection could not migrate until it commits. */
  *#afterMigrating<Result>(operation: () => Operation<Result>): Operation<Result> {
    const format = this.#isReady ? MIGRATIONS.length : yield* readFormat(this);
    if (format < MIGRATIONS.length) {
      if (!this.#options.migrate) throw needsMigration(this.location, format);
      yield* migrate(this);
    }
    if (this.#isReady && !this.#inMemory && insideTransaction.current !== this.location) yield* this.#checkLocks();
    return yield* operation();
  }

  /** A file's locks belong to the process, so two copies of SQLite in one process write over each other's commits. */
  *#checkLocks(): Operation<void> {
    yield* q`delete from watchbill.settings where false`;
    const { writer } = this.#open;
    try {
      writer.executeOwn("begin immediate");
    } catch (error) {
      if (codeOf(error).startsWith("SQLITE_BUSY")) return;
      throw this.#toStoreError(error);
    }
    writer.executeOwn("rollback");
    throw new WatchbillError("STORE_UNSAFE", {
      message: `This transaction does not hold the write lock of ${this.location}, so nothing was written.`,
      remedy:
        "Open the same file with the same copy of better-sqlite3 as Watchbill: `npm ls better-sqlite3` must show " +
        "one version. Two copies of SQLite in one process corrupt a file that they share.",
    });
  }

  async transaction<Value, Result>(plan: TransactionPlan<Value, Result>): Promise<Result> {
    if (!this.#isReady) await this.ready();
    return this.#whenUnlocked(() => {
      plan.signal.throwIfAborted();
      const connections = this.#open;
      if (!connections.lent?.handle.open)
        connections.lent = this.#inMemory ? connections.writer : this.#connect(connections.driver);
      connections.lent.executeOwn("begin immediate");
      return this.#runBody(plan, connections.lent).catch((error) => Promise.reject(this.#toStoreError(error)));
    });
  }

  async #runBody<Value, Result>(plan: TransactionPlan<Value, Result>, statements: Statements): Promise<Result> {
    const { handle } = statements;
    let open = true;
    // Some errors make SQLite roll back by itself, and a statement after that would commit on its own.
    const isOpen = (): boolean => open && handle.inTransaction;
    const execute = async (text: string, values: unknown[]): Promise<Row[]> => {
      if (!isOpen()) throw transactionClosed();
      refuseTransactionControl(text);
      return statements.executeUsers(text, values);
    };
    const cutShort = new AbortController();
    const timeoutMs = plan.timeoutMs ?? TRANSACTION_MS;
    const cleanUp = [
      this.#options.clock.after(timeoutMs, () => cutShort.abort(transactionTimeout(timeoutMs))),
      ...[plan.signal, this.#closing.signal].map((signal) => onAbort(signal, () => cutShort.abort(signal.reason))),
    ];
    try {
      const body = insideTransaction.run(this.location, () =>
        plan.body(toUserTransaction("sqlite", lend(handle, isOpen), execute)),
      );
      const value = await abandonOnAbort(body, cutShort.signal);
      if (!isOpen()) throw transactionClosed();
      endIterators(handle);
      return this.#finish(statements, plan.seal(value));
    } finally {
      open = false;
      for (const cancel of cleanUp) cancel();
      endIterators(handle);
      if (handle.inTransaction) statements.executeOwn("rollback");
      if (cutShort.signal.aborted && !this.#inMemory) handle.close();
    }
  }

  refuseBypass(): void {
    if (insideTransaction.current !== this.location) return;
    throw new WatchbillError("WRITE_BYPASSES_TRANSACTION", {
      message: "This write would wait for SQLite's write lock, which the transaction around it holds.",
      remedy: "Write through `tx`, as in `tx.enqueue(…)`, or move the call out of the transaction.",
    });
  }

  /** SQLite tells nobody of a commit, but asking whether there was one costs microseconds. */
  listen(onHint: (hint: Hint) => void): void {
    if (this.#inMemory) return;
    let seen: unknown;
    this.#stopPolling = every(this.#options.clock, POLL_MS, () => {
      if (!this.#isReady) return;
      const version = this.#dataVersion();
      if (version !== seen) onHint({ kind: "changed" });
      seen = version;
    });
  }

  /** Read on the writer, because a connection does not count its own commits. */
  #dataVersion(): unknown {
    try {
      return this.#open.writer.executeOwn("pragma data_version")[0]?.dataVersion;
    } catch {
      // The regular poll runs into the same trouble, and reports it.
      return undefined;
    }
  }

  async route(): Promise<Route> {
    return { localAddress: "127.0.0.1", pooled: false };
  }

  async close(): Promise<void> {
    this.#closing.abort(stopped());
    this.#stopPolling?.();
    const { lent, reader, writer } = this.#connections ?? {};
    this.#connections = undefined;
    if (lent) endIterators(lent.handle);
    for (const statements of [lent, reader, writer]) statements?.handle.close();
  }
}
