import type { ClientBase } from "pg";
import type { Clock } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import type { Random } from "../../base/random.js";
import { abandonOnAbort } from "../../resilience/abandon.js";
import { circuitBreaker } from "../../resilience/circuit-breaker.js";
import { onAbort } from "../../resilience/on-abort.js";
import type { Hint } from "../contract.js";
import type { Database, Lane, Route, RunOptions, TransactionPlan } from "../database.js";
import { connectionName } from "../operations/leases.js";
import { type Operation, type Row, runAsync } from "../query.js";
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
import { type Connection, NoAnswer } from "./connection.js";
import { Dialer } from "./dialer.js";
import { findPassing, sqlState, toStoreError } from "./errors.js";
import { listen } from "./listener.js";
import { Pool } from "./pool.js";
import { PINNED_PLANS, Session, type SessionRules, type ToWire } from "./session.js";

export interface PostgresOptions {
  readonly url: string;
  /** Past any pooler, for LISTEN. */
  readonly directUrl: string | undefined;
  readonly tag: string;
  readonly migrate: boolean;
  readonly connections: Readonly<Record<Lane, number>>;
  readonly clock: Clock;
  readonly random: Random;
}

const STATEMENT_MS = { beat: 2000, engine: 8000, client: 8000, handler: 60_000, report: 30_000 } as const;
/** The server's own timeout comes first, so ours means that the connection is dead. */
const REPLY_MARGIN_MS = 2000;
/** Ends the transaction of a process that froze, where no peer may end it sooner. */
const IDLE_MS = { own: 5000, users: 60_000 } as const;
const GROUP_LIMITS = { lock_timeout: 100, statement_timeout: 1000 } as const;

export class PostgresDatabase implements Database {
  readonly dialect = "postgres";
  readonly location: string;
  readonly #options: PostgresOptions;
  readonly #name: string;
  readonly #dialers: readonly [pools: Dialer, listener: Dialer];
  readonly #pools: Readonly<Record<Lane, Pool>>;
  readonly #closing = new AbortController();
  #listening: Promise<void> | undefined;
  #preparing: Promise<void> | undefined;
  /** Set once the store is known to be ready. */
  #toWire: ToWire | undefined;

  constructor(options: PostgresOptions) {
    const { url, directUrl = url, clock, connections } = options;
    this.#options = options;
    this.#name = connectionName(options.tag);
    const dialer = new Dialer(url, this.#name, clock);
    this.#dialers = [dialer, new Dialer(directUrl, this.#name, clock)];
    this.location = dialer.location;
    // A server that is coming back is not met by every waiting call at once. Beats pass the breaker by.
    const breaker = circuitBreaker({ consecutiveFailures: 3, coolDown: 250, clock });
    const dialGently = (): Promise<Connection> =>
      breaker
        .execute(() => dialer.dial())
        .catch((error) => Promise.reject(hasCode(error, "BREAKER_OPEN") ? error.cause : error));
    this.#pools = {
      beat: new Pool(connections.beat, () => dialer.dial(), clock),
      engine: new Pool(connections.engine, dialGently, clock),
      client: new Pool(connections.client, dialGently, clock),
      handler: new Pool(connections.handler, dialGently, clock),
    };
  }

  ready(): Promise<void> {
    this.#preparing ??= this.#prepare().catch((error) => {
      this.#preparing = undefined;
      throw error;
    });
    return this.#preparing;
  }

  async #prepare(): Promise<void> {
    const { default: pg } = await import("pg");
    const toWire = (pg as unknown as { utils: { prepareValue: ToWire } }).utils.prepareValue;
    const rules = this.#rulesFor({ lane: "engine", access: "report" });
    const run = <Result>(operation: Operation<Result>): Promise<Result> =>
      this.#withSession("engine", rules, toWire, (session) => session.run(operation));
    const format = await run(readFormat(this));
    if (format < MIGRATIONS.length) {
      if (!this.#options.migrate) throw needsMigration(this.location, format);
      await run(migrate(this));
    }
    this.#toWire = toWire;
  }

  async run<Result>(operation: () => Operation<Result>, options: RunOptions): Promise<Result> {
    if (!this.#toWire) await this.ready();
    return this.#withSession(options.lane, this.#rulesFor(options), this.#toWire as ToWire, (session) =>
      session.run(operation()),
    );
  }

  #rulesFor({ lane, access, grouped }: RunOptions): SessionRules {
    const statementMs = STATEMENT_MS[access === "report" ? access : lane];
    return {
      begin: "begin isolation level read committed",
      settings: {
        application_name: this.#name,
        idle_in_transaction_session_timeout: IDLE_MS.own,
        statement_timeout: statementMs,
        ...(grouped && GROUP_LIMITS),
      },
      beforeOwn: access === "report" ? undefined : PINNED_PLANS,
      deadlineMs: (grouped ? STATEMENT_MS.engine : statementMs) + REPLY_MARGIN_MS,
    };
  }

  async #withSession<Result>(
    lane: Lane,
    rules: SessionRules,
    toWire: ToWire,
    use: (session: Session, connection: Connection) => Promise<Result>,
  ): Promise<Result> {
    const connection = await this.#pools[lane].acquire();
    const session = new Session(connection, rules, toWire, this.location);
    try {
      return await use(session, connection);
    } catch (error) {
      await session.rollBack();
      // What swallowed one connection has probably swallowed the others, and users' statements have no deadline of ours.
      const { broken } = connection;
      if (broken instanceof NoAnswer && lane !== "handler")
        for (const pool of Object.values(this.#pools)) pool.destroyAll(broken);
      throw error;
    } finally {
      this.#pools[lane].release(connection);
    }
  }

  async runInside<Result>(tx: unknown, operation: () => Operation<Result>): Promise<Result> {
    const execute = adapterOf(tx) ?? executorFor(tx);
    await this.ready();
    return runAsync(operation(), ({ queries }) =>
      performThrough(execute, (query) => query.render("postgres"), queries),
    );
  }

  async transaction<Value, Result>(plan: TransactionPlan<Value, Result>): Promise<Result> {
    if (!this.#toWire) await this.ready();
    const idleMs = Math.min(2 ** 31 - 1, Math.ceil(plan.timeoutMs ?? IDLE_MS.users));
    const rules: SessionRules = {
      begin: "begin",
      settings: { application_name: this.#name, idle_in_transaction_session_timeout: idleMs },
      // The function may have taken a role that cannot see our tables.
      beforeOwn: `${PINNED_PLANS}, set_config('role', null, true)`,
      deadlineMs: STATEMENT_MS.engine + REPLY_MARGIN_MS,
    };
    return this.#withSession("handler", rules, this.#toWire as ToWire, async (session, connection) => {
      plan.signal.throwIfAborted();
      await session.begin();
      try {
        return await session.run(plan.seal(await this.#runBody(plan, connection)));
      } catch (error) {
        plan.signal.throwIfAborted();
        if (sqlState(connection.broken) === "25P03" || hasCode(connection.broken, "TIMEOUT"))
          throw transactionTimeout(idleMs);
        const trouble = connection.broken ?? findPassing(error);
        throw trouble ? toStoreError(this.location, trouble) : error;
      }
    });
  }

  async #runBody<Value>(plan: TransactionPlan<Value, unknown>, connection: Connection): Promise<Value> {
    let open = true;
    // The driver takes one query at a time.
    let queue: Promise<unknown> = Promise.resolve();
    const execute = async (text: string, values: unknown[]): Promise<Row[]> => {
      if (!open) throw transactionClosed();
      refuseTransactionControl(text);
      const result = queue.then(() =>
        connection.client.query({ text, values, queryMode: "extended" } as { text: string }),
      );
      queue = result.catch(() => {});
      return (await result).rows;
    };
    const cutShort = new AbortController();
    const stop = (reason: unknown): void => {
      // A statement may be running, and only closing the connection rolls back without waiting for it.
      connection.destroy(reason as Error);
      cutShort.abort(reason);
    };
    const { signal, timeoutMs } = plan;
    signal.throwIfAborted();
    const stopListening = onAbort(signal, () => stop(signal.reason));
    const cancelTimer = timeoutMs && this.#options.clock.after(timeoutMs, () => stop(transactionTimeout(timeoutMs)));
    const body = async (): Promise<Value> => {
      try {
        return await plan.body(
          toUserTransaction(
            "postgres",
            lend(connection.client, () => open),
            execute,
          ),
        );
      } finally {
        open = false;
        await queue;
      }
    };
    try {
      return await abandonOnAbort(body(), cutShort.signal);
    } finally {
      open = false;
      stopListening();
      if (cancelTimer) cancelTimer();
    }
  }

  /** Transactions here hold no lock that another write of the same process must wait for. */
  refuseBypass(): void {}

  listen(onHint: (hint: Hint) => void): void {
    const parts = { ...this.#options, dialer: this.#dialers[1], name: this.#name };
    this.#listening = listen(parts, onHint, this.#closing.signal);
  }

  async route(): Promise<Route> {
    const connection = await this.#pools.engine.acquire();
    this.#pools.engine.release(connection);
    // A Unix socket has no address, and then every node is on this machine.
    return { localAddress: connection.socket.localAddress ?? "127.0.0.1", pooled: connection.pooled };
  }

  async close(): Promise<void> {
    this.#closing.abort();
    for (const dialer of this.#dialers) dialer.close();
    await Promise.all([this.#listening, ...Object.values(this.#pools).map((pool) => pool.close())]);
  }
}

function executorFor(tx: unknown): (text: string, values: unknown[]) => Promise<object[]> {
  const client = tx as (ClientBase & { getTransactionStatus?(): string | null }) | null;
  // A pool would run each statement on a connection of its own, outside the caller's transaction.
  if (typeof client?.query !== "function" || "totalCount" in client || client.getTransactionStatus?.() === "I") {
    throw notATransaction("postgres", tx);
  }
  return async (text, values) => (await client.query(text, values)).rows;
}
