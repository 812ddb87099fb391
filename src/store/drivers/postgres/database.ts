import { type Clock, sleep } from "../../../base/clock.js";
import { hasCode } from "../../../base/errors.js";
import type { Logger } from "../../../base/logger.js";
import { ignore } from "../../../base/ignore.js";
import type { Random } from "../../../base/random.js";
import { circuitBreaker } from "../../../resilience/circuit-breaker.js";
import {
  CLIENT_READ,
  CLIENT_WRITE,
  type Database,
  type PoolName,
  type Route,
  type RunOptions,
  type TransactionPlan,
} from "../../database.js";
import { CallersTransactions, IDENTIFY, type Identity } from "./callers-transaction.js";
import { CommitWatcher } from "./commit-watcher.js";
import { type Connection, NoAnswer } from "./connection.js";
import { Dialer } from "./dialer.js";
import { loadDriver } from "./driver.js";
import { listen } from "./listener.js";
import { Notifier } from "./notifier.js";
import type { PoolSizes } from "../../settings/pool-sizes.js";
import { Pool } from "./pool.js";
import { checkSchema } from "./schema-checks.js";
import { rulesForFunction, rulesForMigration, rulesForOperation, type SessionRules } from "./session-rules.js";
import { Session, type SessionTarget } from "./session.js";
import { type Borrow, SharedConnection } from "./shared-connection.js";
import { runTransaction } from "./transaction.js";
import { redact } from "../../settings/url.js";
import { performThrough } from "../user-transaction.js";
import type { Hint } from "../../hints.js";
import { connectionName } from "../../leases/leases.js";
import { migrationLog } from "../../migrations/log.js";
import { migrate, MIGRATIONS, needsMigration, readFormat } from "../../migrations/migrate.js";
import type { StoreOptions } from "../../settings/options.js";
import { atomically, runAsync } from "../../sql/operation.js";
import { DEFAULT_SCHEMA, inSchema, literal, type Operation, type Query } from "../../sql/query.js";

export interface PostgresOptions extends Pick<StoreOptions, "password" | "ssl" | "schema"> {
  readonly url: string;
  /** A URL that bypasses any pooler, for LISTEN. */
  readonly directUrl: string | undefined;
  readonly tag: string;
  readonly migrate: boolean;
  readonly pools: PoolSizes;
  readonly logger?: Logger | undefined;
  readonly clock: Clock;
  readonly random: Random;
}

const LOOPBACK = /^((::ffff:)?127\.|::1$)/;
/** How long `close` waits for the last hints to go out. */
const LAST_HINTS_MS = 500;

export class PostgresDatabase implements Database {
  readonly dialect = "postgres";
  readonly hasRoundTrips = true;
  readonly location: string;
  readonly #options: PostgresOptions;
  readonly #name: string;
  readonly #schema: string;
  readonly #callers: CallersTransactions;
  readonly #dialers: readonly [pools: Dialer, listener: Dialer];
  readonly #pools: Readonly<Record<PoolName, Pool>>;
  readonly #shared = new Map<Pool, SharedConnection>();
  readonly #rules = new WeakMap<RunOptions, SessionRules>();
  readonly #notifier: Notifier;
  readonly #commits: CommitWatcher;
  readonly #closing = new AbortController();
  #listening: Promise<void> | undefined;
  #preparing: Promise<void> | undefined;
  /** Set once the store is known to be ready. */
  #target: SessionTarget | undefined;

  constructor(options: PostgresOptions) {
    const { url, directUrl = url, schema = DEFAULT_SCHEMA, password, ssl, clock, pools } = options;
    this.#options = options;
    this.#name = connectionName(options.tag);
    this.#schema = schema;
    this.location = schema === DEFAULT_SCHEMA ? redact(url) : `${redact(url)} (schema ${schema})`;
    this.#callers = new CallersTransactions(this.location, () => this.run(identify, CLIENT_READ));
    const ask = <Result>(query: Query<Result>) => this.run(() => query[Symbol.iterator](), CLIENT_READ);
    this.#notifier = new Notifier(ask, this.#name, clock);
    this.#commits = new CommitWatcher(ask, clock);
    const shared = { password, ssl, clock, name: this.#name, location: this.location };
    const dialer = new Dialer({ ...shared, url });
    this.#dialers = [dialer, new Dialer({ ...shared, url: directUrl })];
    // The breaker keeps waiting calls from all dialling a recovering server at once. Heartbeats bypass it.
    const breaker = circuitBreaker({ consecutiveFailures: 3, coolDown: 250, clock });
    const dialGently = (): Promise<Connection> =>
      breaker
        .execute(() => dialer.dial())
        .catch((error) => Promise.reject(hasCode(error, "BREAKER_OPEN") ? error.cause : error));
    const engine = new Pool(pools.engine, dialGently, clock);
    const poolOf = (size: number | undefined, dial = dialGently): Pool => (size ? new Pool(size, dial, clock) : engine);
    this.#pools = {
      heartbeat: poolOf(pools.heartbeat, () => dialer.dial()),
      engine,
      client: poolOf(pools.client),
      handler: poolOf(pools.handler),
    };
    // Only a node's main thread, which is what has a pool for handlers, has so many loops that one connection holds it up.
    for (const pool of pools.handler ? (["engine", "client"] as const) : []) {
      if (pools[pool] !== 1) continue;
      const borrow: Borrow = (rules, use) => this.#withSession(pool, () => rules, this.#target as SessionTarget, use);
      this.#shared.set(this.#pools[pool], new SharedConnection(borrow, clock));
    }
  }

  ready(): Promise<void> {
    this.#preparing ??= this.#prepare().catch((error) => {
      this.#preparing = undefined;
      throw error;
    });
    return this.#preparing;
  }

  async #prepare(): Promise<void> {
    const target = {
      location: this.location,
      schema: this.#schema,
      toWire: (await loadDriver()).toWire,
      notifier: this.#notifier,
    };
    const rules = this.#rulesFor({ pool: "engine", access: "report" });
    const run = <Result>(operation: Operation<Result>): Promise<Result> =>
      this.#withSession(
        "engine",
        () => rules,
        target,
        (session) => session.run(operation),
      );
    await run(checkSchema(this.#schema));
    const format = await run(readFormat(this));
    if (format < MIGRATIONS.length) {
      if (!this.#options.migrate) throw needsMigration(this.location, format);
      const onProgress = format > 0 ? await migrationLog(this.location, this.#options) : undefined;
      const migration = migrate(this, { onProgress });
      await this.#withSession(
        "engine",
        () => rulesForMigration(this.#name),
        target,
        (session) => session.run(migration),
      );
    }
    this.#target = target;
  }

  async run<Result>(operation: () => Operation<Result>, options: RunOptions): Promise<Result> {
    if (!this.#target) await this.ready();
    const rules = this.#rulesFor(options);
    const shared = options.access === "report" ? undefined : this.#shared.get(this.#pools[options.pool]);
    return shared
      ? shared.run(operation(), rules)
      : this.#withSession(
          options.pool,
          () => rules,
          this.#target as SessionTarget,
          (session) => session.run(operation()),
        );
  }

  #rulesFor(options: RunOptions): SessionRules {
    const known = this.#rules.get(options);
    if (known) return known;
    const rules = rulesForOperation(options, this.#name);
    this.#rules.set(options, rules);
    return rules;
  }

  async #withSession<Result>(
    pool: PoolName,
    rulesFor: (connection: Connection) => SessionRules,
    target: SessionTarget,
    use: (session: Session, connection: Connection) => Promise<Result>,
  ): Promise<Result> {
    const connection = await this.#pools[pool].acquire();
    const session = new Session(connection, rulesFor(connection), target);
    try {
      return await use(session, connection);
    } catch (error) {
      await session.rollBack();
      // If one connection got no answer, the others are probably dead too. Close them all, because users' statements
      // have no deadline and would hang.
      const { broken } = connection;
      if (broken instanceof NoAnswer && pool !== "handler") {
        this.#dialers[0].tryOthersBefore(connection);
        for (const each of Object.values(this.#pools)) each.destroyAll(broken);
      }
      throw error;
    } finally {
      this.#pools[pool].release(connection);
    }
  }

  async runInside<Result>(tx: unknown, operation: () => Operation<Result>): Promise<Result> {
    const execute = this.#callers.executorFor(tx);
    await this.ready();
    await this.#callers.check(tx as object, execute);
    const render = (query: Query<unknown>) => {
      const { text, values } = query.render("postgres");
      return { text: inSchema(text, this.#schema), values };
    };
    return runAsync(operation(), ({ queries, mode }) =>
      mode === "apart" ? this.run(() => atomically(queries), CLIENT_WRITE) : performThrough(execute, render, queries),
    );
  }

  afterCommit(transactionId: string | undefined, callback: () => void): void {
    if (transactionId !== undefined) this.#commits.add(transactionId, callback);
  }

  sizeOf(pool: PoolName): number {
    return this.#options.pools[pool] ?? this.#options.pools.engine;
  }

  notify(hint: Hint): void {
    if (!this.#closing.signal.aborted) this.#notifier.add(hint);
  }

  async transaction<Value, Result>(plan: TransactionPlan<Value, Result>): Promise<Result> {
    if (!this.#target) await this.ready();
    const rules = (connection: Connection) => rulesForFunction(plan, connection, this.#name);
    return this.#withSession("handler", rules, this.#target as SessionTarget, (session, connection) =>
      runTransaction(plan, {
        session,
        connection,
        callers: this.#callers,
        clock: this.#options.clock,
        location: this.location,
      }),
    );
  }

  /** Transactions here hold no lock that another write of the same process must wait for. */
  refuseBypass(): void {}

  listen(onHint: (hint: Hint) => void): void {
    this.listenUntil(onHint, this.#closing.signal);
  }

  listenUntil(onHint: (hint: Hint) => void, signal: AbortSignal): void {
    const parts = { ...this.#options, dialer: this.#dialers[1], name: this.#name, channel: this.#schema };
    const listening = listen(parts, onHint, AbortSignal.any([signal, this.#closing.signal]));
    this.#listening = Promise.all([this.#listening, listening]).then(ignore);
  }

  async route(): Promise<Route> {
    const connection = await this.#pools.engine.acquire();
    this.#pools.engine.release(connection);
    // A Unix socket has no address, and then every node is on this machine.
    const { socket, pooled } = connection;
    const { localAddress = "127.0.0.1", remoteAddress = "127.0.0.1" } = socket;
    return { localAddress, pooled, plaintext: !("encrypted" in socket) && !LOOPBACK.test(remoteAddress) };
  }

  async close(): Promise<void> {
    const lastHints = this.#commits.stop().then(() => this.#notifier.flush());
    await Promise.race([lastHints, sleep(this.#options.clock, LAST_HINTS_MS, this.#closing.signal).catch(ignore)]);
    this.#closing.abort();
    for (const dialer of this.#dialers) dialer.close();
    await Promise.all([this.#listening, ...Object.values(this.#pools).map((pool) => pool.close())]);
  }
}

function* identify(): Operation<Identity> {
  const [[identity]] = yield* atomically([literal(IDENTIFY)]);
  return identity as unknown as Identity;
}
