import type { ClientBase } from "pg";
import type { Clock } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import type { Random } from "../../base/random.js";
import { circuitBreaker } from "../../resilience/circuit-breaker.js";
import type { Hint } from "../contract.js";
import type { Database, Lane, Route, RunOptions, TransactionPlan } from "../database.js";
import { connectionName } from "../operations/leases.js";
import { type Operation, runAsync } from "../query.js";
import { MIGRATIONS, migrate, needsMigration, readFormat } from "../schema.js";
import { adapterOf, notATransaction, performThrough } from "../user-transaction.js";
import { type Connection, NoAnswer } from "./connection.js";
import { Dialer } from "./dialer.js";
import { listen } from "./listener.js";
import { Pool } from "./pool.js";
import { DURABLE, PINNED_PLANS, Session, type SessionRules, setLocally, type ToWire } from "./session.js";
import { rulesForUser, runTransaction } from "./transaction.js";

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
const OWN_IDLE_MS = 5000;
const GROUP_LIMITS = { lock_timeout: 100, statement_timeout: 1000 } as const;

export class PostgresDatabase implements Database {
  readonly dialect = "postgres";
  readonly location: string;
  readonly #options: PostgresOptions;
  readonly #name: string;
  readonly #dialers: readonly [pools: Dialer, listener: Dialer];
  readonly #pools: Readonly<Record<Lane, Pool>>;
  readonly #rules = new WeakMap<RunOptions, SessionRules>();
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
      this.#withSession(
        "engine",
        () => rules,
        toWire,
        (session) => session.run(operation),
      );
    const format = await run(readFormat(this));
    if (format < MIGRATIONS.length) {
      if (!this.#options.migrate) throw needsMigration(this.location, format);
      await run(migrate(this));
    }
    this.#toWire = toWire;
  }

  async run<Result>(operation: () => Operation<Result>, options: RunOptions): Promise<Result> {
    if (!this.#toWire) await this.ready();
    return this.#withSession(
      options.lane,
      () => this.#rulesFor(options),
      this.#toWire as ToWire,
      (session) => session.run(operation()),
    );
  }

  #rulesFor(options: RunOptions): SessionRules {
    const known = this.#rules.get(options);
    if (known) return known;
    const { lane, access, grouped } = options;
    const statementMs = STATEMENT_MS[access === "report" ? access : lane];
    const settings = setLocally({
      application_name: this.#name,
      idle_in_transaction_session_timeout: OWN_IDLE_MS,
      statement_timeout: statementMs,
      ...(grouped && GROUP_LIMITS),
    });
    const rules = {
      opening: ["begin isolation level read committed"],
      beforeUsers: `select ${settings}`,
      preface: `select ${settings}, ${DURABLE}${access === "report" ? "" : `, ${PINNED_PLANS}`}`,
      keepsPlans: access !== "report",
      deadlineMs: (grouped ? STATEMENT_MS.engine : statementMs) + REPLY_MARGIN_MS,
    };
    this.#rules.set(options, rules);
    return rules;
  }

  async #withSession<Result>(
    lane: Lane,
    rulesFor: (connection: Connection) => SessionRules,
    toWire: ToWire,
    use: (session: Session, connection: Connection) => Promise<Result>,
  ): Promise<Result> {
    const connection = await this.#pools[lane].acquire();
    const session = new Session(connection, rulesFor(connection), toWire, this.location);
    try {
      return await use(session, connection);
    } catch (error) {
      await session.rollBack();
      // What swallowed one connection has probably swallowed the others, and users' statements have no deadline of ours.
      const { broken } = connection;
      if (broken instanceof NoAnswer && lane !== "handler") {
        this.#dialers[0].tryOthersBefore(connection);
        for (const pool of Object.values(this.#pools)) pool.destroyAll(broken);
      }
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
    const rules = (connection: Connection) =>
      rulesForUser(plan, connection, this.#name, STATEMENT_MS.engine + REPLY_MARGIN_MS);
    return this.#withSession("handler", rules, this.#toWire as ToWire, (session, connection) =>
      runTransaction(plan, { session, connection, clock: this.#options.clock, location: this.location }),
    );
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
