import type { CancelToken } from "../base/cancel-token.js";
import type { DriverConnection } from "./driver-connection.js";
import type { Hint } from "./hints.js";
import type { Dialect, Operation, Query, Row } from "./sql/query.js";

/** The kind of work that an operation belongs to. On PostgreSQL each kind has its own pool, so none can starve another. */
export type PoolName = "heartbeat" | "engine" | "client" | "handler";

export interface RunOptions {
  readonly pool: PoolName;
  /** A `report` is a read whose best plan depends on its filters, and which may take a while. */
  readonly access: "read" | "write" | "report";
  /** How long a statement may wait for a lock. */
  readonly lockTimeoutMs?: number;
  /** The timeout for a user's statement that shares its transaction with other tasks' writes. */
  readonly usersTimeoutMs?: number;
}

/** Marks a transaction that is not a driver's own handle. `watchbill/orm` makes these. */
export const ADAPTED = Symbol.for("watchbill.transaction");

export interface AdaptedTransaction {
  readonly [ADAPTED]: (text: string, values: unknown[]) => Promise<readonly object[]>;
  /** True if the adapter cannot tell that its statements run in a transaction, so that the driver must check. */
  readonly mayAutocommit?: boolean;
}

export const ON_END = Symbol.for("watchbill.on-transaction-end");

/** A `UserTransaction`'s client on PostgreSQL, as `watchbill/orm` uses it. */
export interface LentClient {
  query(statement: object): Promise<unknown>;
  /** Calls back once the client has begun to refuse calls. */
  [ON_END](callback: () => void): void;
}

/** An open transaction, as a user's function gets it. */
export interface UserTransaction {
  /** The driver's own handle. It refuses every call once the transaction has ended. */
  readonly client: DriverConnection;
  /** The same transaction, in the form that `runInside` takes. */
  readonly adapted: AdaptedTransaction;
  query(statement: Query): Promise<Row[]>;
}

/** A user's function, to be run in a transaction. */
export interface UserFunction<Value> {
  /** Cancelling it rolls the transaction back, without waiting for `body`. */
  readonly cancelToken: CancelToken;
  readonly timeoutMs: number | undefined;
  body(transaction: UserTransaction): Value | PromiseLike<Value>;
}

export interface TransactionPlan<Value, Result> extends UserFunction<Value> {
  /** Its first round trip ends the transaction. If that fails, nothing commits. */
  fenceAndRecord(value: Value): Operation<Result>;
}

/** What a driver implements to run the store's operations. */
export interface Database {
  readonly dialect: Dialect;
  /** True if each round trip commits by itself. If false, a whole operation is one transaction that never yields the thread. */
  readonly hasRoundTrips: boolean;
  /** The file's path or the URL, without any password. */
  readonly location: string;
  /** Connects, and checks or migrates the schema. */
  ready(): Promise<void>;
  run<Result>(operation: () => Operation<Result>, options: RunOptions): Promise<Result>;
  /** Runs inside the caller's own transaction: before it returns, if that is a better-sqlite3 database. */
  runInside<Result>(tx: unknown, operation: () => Operation<Result>): Result | Promise<Result>;
  /** Calls back when a caller's transaction has probably committed. SQLite has no id for one. */
  afterCommit(transactionId: string | undefined, callback: () => void): void;
  transaction<Value, Result>(plan: TransactionPlan<Value, Result>): Promise<Result>;
  /** How many operations of a pool can run at once. */
  sizeOf(pool: PoolName): number;
  /** Throws if a write from here would wait for a transaction that is itself waiting for the write. */
  refuseBypass(): void;
  /** Passes a hint to the processes that listen. */
  notify(hint: Hint): void;
  listen(onHint: (hint: Hint) => void): void;
  /** Listens only until `signal` aborts. A driver needs this if listening holds something open, such as a connection. */
  listenUntil?(onHint: (hint: Hint) => void, signal: AbortSignal): void;
  /** How this process reaches the database. */
  route(): Promise<Route>;
  close(): Promise<void>;
}

export interface Route {
  /** The local address of the connection, by which peers can probably reach this process too. */
  readonly localAddress: string;
  readonly pooled: boolean;
  /** The connection leaves this machine without TLS. */
  readonly plaintext?: boolean;
}

/** For an error from the database, the query that caused it, where the driver knows. */
export const failedQueries = new WeakMap<object, Query<unknown>>();

export const ENGINE_READ: RunOptions = { pool: "engine", access: "read" };
export const ENGINE_WRITE: RunOptions = { pool: "engine", access: "write" };
export const CLIENT_READ: RunOptions = { pool: "client", access: "read" };
export const CLIENT_WRITE: RunOptions = { pool: "client", access: "write" };
export const CLIENT_REPORT: RunOptions = { pool: "client", access: "report" };
