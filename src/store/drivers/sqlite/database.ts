import type { Clock } from "../../../base/clock.js";
import { WatchbillError } from "../../../base/errors.js";
import type { Logger } from "../../../base/logger.js";
import type { Database, Route, RunOptions, TransactionPlan } from "../../database.js";
import { codeOf, type Driver } from "./bindings/binding.js";
import { useClockInViews } from "./view-clock.js";
import { CallerTransactions } from "./caller-transactions.js";
import { CommitListener } from "./commit-listener.js";
import { loadDriver } from "./driver.js";
import { checkFile, createForOwner, findLockHolder, IN_MEMORY } from "./file.js";
import { endIterators, trackIterators } from "./iterators.js";
import { OpenFiles } from "./open-files.js";
import { Statements } from "./statements.js";
import { insideTransaction, runTransaction } from "./transaction.js";
import { WakeFile } from "./wake-file.js";
import { closeKeepingLog, logSwitchToWal, switchToWal } from "./wal.js";
import { WriterQueue } from "./writer-queue.js";
import { refusedByStore, stopped, unavailable } from "../../errors.js";
import type { Hint } from "../../hints.js";
import { beingMigrated } from "../../migrations/locks.js";
import { migrationLog } from "../../migrations/log.js";
import { migrate, MIGRATIONS, needsMigration, readFormat } from "../../migrations/migrate.js";
import type { Operation } from "../../sql/query.js";

export interface SqliteOptions {
  /** Absolute, or `IN_MEMORY`. */
  readonly path: string;
  readonly migrate: boolean;
  readonly forHeartbeats: boolean;
  readonly clock: Clock;
  /** The node's logger. A plain client has none, and uses the default. */
  readonly logger?: Logger | undefined;
}

const WAL_BYTES = 64 * 1024 * 1024;
const PASSING = /^SQLITE_(BUSY|LOCKED|IOERR|FULL|NOMEM|PROTOCOL)/;

interface Connections {
  readonly driver: Driver;
  readonly writer: Statements;
  /** The connection for reads, which sees only committed rows. In memory it is the writer, so reads queue with writes. */
  readonly reader: Statements;
  /** The connection for `run.transaction`. It is closed when such a transaction is cancelled or times out. */
  lent: Statements | undefined;
}

export class SqliteDatabase implements Database {
  readonly dialect = "sqlite";
  readonly hasRoundTrips = false;
  readonly location: string;
  readonly #options: SqliteOptions;
  readonly #inMemory: boolean;
  readonly #queue: WriterQueue;
  readonly #closing = new AbortController();
  readonly #callers: CallerTransactions;
  readonly #afterOwnTransaction: (() => void)[] = [];
  #preparing: Promise<void> | undefined;
  #connections: Connections | undefined;
  #files: OpenFiles | undefined;
  #isReady = false;
  #wakeFile: WakeFile | undefined;
  #onHint: ((hint: Hint) => void) | undefined;
  #listener: CommitListener | undefined;

  constructor(options: SqliteOptions) {
    this.#options = options;
    this.location = options.path;
    this.#inMemory = options.path === IN_MEMORY;
    const patience = options.forHeartbeats ? { retryMs: 1, giveUpMs: 6000 } : { retryMs: 5, giveUpMs: 10_000 };
    this.#queue = new WriterQueue({ ...patience, shared: !this.#inMemory }, options.clock);
    this.#callers = new CallerTransactions({
      location: options.path,
      migrate: options.migrate,
      clock: options.clock,
      isReady: () => this.#isReady,
      isWriteLockFree: () => this.#isWriteLockFree(),
    });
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
    if (!this.#inMemory) {
      checkFile(this.location, this.#options.migrate);
      createForOwner(this.location);
    }
    let hasSwitched = false;
    // Even opening finds the file locked while another process creates or recovers it.
    const format = await this.#whenUnlocked(() => {
      const writer = this.#connections?.writer ?? this.#connect(driver);
      this.#connections ??= {
        driver,
        writer,
        reader: this.#inMemory ? writer : this.#connect(driver),
        lent: undefined,
      };
      const format = writer.run(readFormat(this));
      if (format < MIGRATIONS.length && !this.#options.migrate) throw needsMigration(this.location, format);
      if (this.#inMemory) return format;
      if (switchToWal(writer)) hasSwitched = true;
      this.#files ??= new OpenFiles(this.location);
      this.#checkFiles();
      return format;
    });
    if (hasSwitched) await logSwitchToWal(this.location, this.#options.logger);
    if (format < MIGRATIONS.length) await this.#migrate(format);
    if (this.#inMemory) useClockInViews(this.#open.writer.connection.handle, this.#options.clock);
    // Heartbeats make no work for anybody.
    if (!this.#inMemory && !this.#options.forHeartbeats) this.#wakeFile ??= new WakeFile(this.location);
    this.#isReady = true;
  }

  async #migrate(format: number): Promise<void> {
    const onProgress = format > 0 ? await migrationLog(this.location, this.#options) : undefined;
    const giveUp = (): Error =>
      beingMigrated(
        this.location,
        `it must be migrated, and ${this.#lockHolder()} keeps its write lock, probably to do that`,
      );
    await this.#write(() => migrate(this, { onProgress }), format > 0 ? giveUp : undefined);
  }

  #lockHolder(): string {
    const pid = findLockHolder(this.location);
    return pid ? `process ${pid}` : "another connection";
  }

  readonly #stillLocked = (): Error =>
    unavailable(
      this.location,
      `${this.#lockHolder()} keeps its write lock, and if it is frozen, only ending it frees the lock`,
    );

  #connect(driver: Driver): Statements {
    const connection = driver.open(this.location);
    const { handle } = connection;
    try {
      // `fullfsync` matters on macOS, where a plain fsync stops at the drive's cache.
      handle.exec("pragma synchronous = full; pragma fullfsync = on");
      handle.exec(`pragma journal_size_limit = ${WAL_BYTES}; pragma temp_store = memory`);
      // These are better-sqlite3's defaults, and the other libraries must behave alike.
      handle.exec("pragma foreign_keys = on; pragma cache_size = -16000");
      trackIterators(handle);
      return new Statements(connection, this.#inMemory ? this.#options.clock : undefined);
    } catch (error) {
      connection.close();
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
      this.#checkFiles();
      this.#keepListening();
      return this.#open.reader.atomically("begin", operation());
    } catch (error) {
      throw this.#toStoreError(error);
    }
  }

  #write<Result>(operation: () => Operation<Result>, giveUp?: () => Error): Promise<Result> {
    return this.#whenUnlocked(() => {
      // Check before the commit: closing would copy pages from a deleted log over newer ones.
      this.#checkFiles();
      const result = this.#open.writer.atomically("begin immediate", operation());
      // Check after it too, because another process can delete the log at any moment.
      this.#checkFiles();
      this.#signalCommit();
      return result;
    }, giveUp);
  }

  /** `write` must throw SQLITE_BUSY before it returns, if it is going to. */
  #whenUnlocked<Result>(write: () => Result | Promise<Result>, giveUp = this.#stillLocked): Promise<Result> {
    const tryWrite = (): { result: Result | Promise<Result> } | undefined => {
      try {
        return { result: write() };
      } catch (error) {
        if (codeOf(error).startsWith("SQLITE_BUSY")) return undefined;
        return { result: Promise.reject(this.#toStoreError(error)) };
      }
    };
    return this.#queue.write(tryWrite, giveUp, this.#closing.signal);
  }

  /** Wraps errors about the file or its locks. Others, such as a constraint's, come from a user's statement and pass unchanged. */
  #toStoreError(error: unknown): unknown {
    const code = codeOf(error);
    if (PASSING.test(code)) return unavailable(this.location, (error as Error).message, { cause: error });
    return /^SQLITE_(CANTOPEN|NOTADB|CORRUPT|READONLY|PERM)/.test(code)
      ? refusedByStore(this.location, error as Error)
      : error;
  }

  runInside<Result>(tx: unknown, operation: () => Operation<Result>): Result | Promise<Result> {
    this.#closing.signal.throwIfAborted();
    return this.#callers.run(tx, operation);
  }

  /**
   * A caller's synchronous transaction has committed by the next turn of the event loop. If an asynchronous one has not,
   * listeners notice its commit in the log.
   */
  afterCommit(_transactionId: undefined, callback: () => void): void {
    if (insideTransaction.current === this.location) this.#afterOwnTransaction.push(callback);
    else
      this.#options.clock.defer(() => {
        this.#signalCommit();
        callback();
      });
  }

  /** Writes queue for the one write lock, and hold no connection while they do. */
  sizeOf(): number {
    return 2 ** 31 - 1;
  }

  /** Does nothing, because every commit is signalled, whatever its hints. */
  notify(): void {}

  #signalCommit(): void {
    if (this.#connections) this.#wakeFile?.signal();
  }

  /** Whether our own connection could write now. Asked while a caller's transaction should be holding the lock. */
  #isWriteLockFree(): boolean {
    this.#checkFiles();
    const { writer } = this.#open;
    try {
      writer.executeOwn("begin immediate");
    } catch (error) {
      if (codeOf(error).startsWith("SQLITE_BUSY")) return false;
      throw this.#toStoreError(error);
    }
    writer.executeOwn("rollback");
    return true;
  }

  async transaction<Value, Result>(plan: TransactionPlan<Value, Result>): Promise<Result> {
    if (!this.#isReady) await this.ready();
    return this.#whenUnlocked(() => {
      plan.cancelToken.throwIfCancelled();
      this.#checkFiles();
      const connections = this.#open;
      if (!connections.lent?.connection.isOpen())
        connections.lent = this.#inMemory ? connections.writer : this.#connect(connections.driver);
      connections.lent.executeOwn("begin immediate");
      const { location } = this;
      const parts = {
        statements: connections.lent,
        location,
        clock: this.#options.clock,
        closing: this.#closing.signal,
        files: this.#files,
      };
      return runTransaction(plan, parts)
        .catch((error) => Promise.reject(this.#toStoreError(error)))
        .finally(() => {
          this.#signalCommit();
          for (const callback of this.#afterOwnTransaction.splice(0)) callback();
        });
    });
  }

  refuseBypass(): void {
    if (insideTransaction.current !== this.location) return;
    throw new WatchbillError("WRITE_BYPASSES_TRANSACTION", {
      message: "This write would wait for SQLite's write lock, which the transaction around it holds.",
      remedy: "Write through `tx`, as in `tx.enqueue(…)`, or move the call out of the transaction.",
    });
  }

  /** SQLite has no notifications, so the only hint is that something has changed. Listening begins with the next read. */
  listen(onHint: (hint: Hint) => void): void {
    this.#onHint = onHint;
  }

  #keepListening(): void {
    if (!this.#onHint || !this.#wakeFile || !this.#files) return;
    this.#listener ??= new CommitListener({
      wakeFile: this.#wakeFile,
      logPath: this.#files.logPath,
      readVersion: () => this.#dataVersion(),
      onCommit: () => this.#onHint?.({ kind: "changed" }),
      clock: this.#options.clock,
    });
    this.#listener.keepActive();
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
    this.#disconnect();
  }

  #disconnect(): void {
    if (!this.#connections) return;
    const { driver, lent, reader, writer } = this.#connections;
    this.#connections = undefined;
    this.#listener?.stop();
    this.#wakeFile?.close();
    if (lent) endIterators(lent.connection.handle);
    const close = (): void => {
      for (const statements of [lent, reader, writer]) statements?.connection.close();
    };
    if (this.#mayHaveLostLog()) closeKeepingLog(driver, this.location, close);
    else close();
  }

  #mayHaveLostLog(): boolean {
    try {
      return this.#files?.findReplaced() !== undefined;
    } catch {
      // The folder can no longer be read, which must not keep the connections open.
      return true;
    }
  }

  /** Disconnects at once if the files were replaced: at exit, the driver would close its connections without care. */
  #checkFiles(): void {
    // A normal close deletes the log too, and must not be reported as a lost log.
    this.#closing.signal.throwIfAborted();
    if (this.#files?.findReplaced() === undefined) return;
    this.#disconnect();
    this.#files.check();
  }
}
