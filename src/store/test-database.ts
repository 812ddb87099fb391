// A store for one test, on a real PostgreSQL: in schemas of its own, and on a clock that the test moves.
import { type Clock, realClock } from "../base/clock.js";
import { ignore } from "../base/ignore.js";
import { randomText, realRandom } from "../base/random.js";
import {
  CLIENT_WRITE,
  type Database,
  failedQueries,
  type PoolName,
  type Route,
  type RunOptions,
  type TransactionPlan,
} from "./database.js";
import { openDatabase } from "./open.js";
import type { StoreSettings } from "./settings/options.js";
import { type Operation, Query, q } from "./sql/query.js";

export interface TestDatabaseOptions {
  readonly settings: StoreSettings;
  readonly clock: Clock;
  /** Says that a call to the server has begun, and returns a function that says that it has ended. */
  readonly beginCall: () => () => void;
}

/** The ways in which the store's SQL reads the server's clock. */
const CLOCKS = "(pg_catalog\\.)?(clock|statement|transaction)_timestamp\\(\\)";
const CLOCK_CALLS = new RegExp(CLOCKS, "g");
/** The first number is the second at which the schema was made. */
const SCHEMA_NAME = "^watchbill_test_([0-9]{10})_[a-z0-9]{10}(_app)?$";
const ABANDONED_AFTER_S = 24 * 3600;

/** The schemas are dropped when the database is closed. */
export async function openTestDatabase(options: TestDatabaseOptions): Promise<Database> {
  const nowS = Math.floor(realClock.wallNow() / 1000);
  const schema = `watchbill_test_${nowS}_${randomText(realRandom, 10)}`;
  const shared = { ...options.settings, schema, migrate: true, clock: realClock, random: realRandom };
  const open = (role: "client" | "node", location = shared.location): Database =>
    openDatabase({ ...shared, location, role, tag: randomText(realRandom, 12) });
  const owner = open("client");
  const execute = (text: string): Promise<unknown> =>
    owner.run(() => new Query([text], [], true)[Symbol.iterator](), CLIENT_WRITE);
  const drop = async (): Promise<void> => {
    await execute(`drop schema if exists ${schema}_app, ${schema} cascade`).finally(() => owner.close());
  };
  await owner.ready().catch((error) => owner.close().then(() => Promise.reject(error)));
  try {
    await execute(setUp(schema));
    // Another test may be dropping the same schema at this moment.
    await execute(dropAbandoned(nowS - ABANDONED_AFTER_S)).catch(ignore);
    // The store's own statements may run under another path, so this asks for the one that the session began with.
    const readPath = q<{ path: string }>`select reset_val as path from pg_settings where name = 'search_path'`;
    const [{ path } = { path: "public" }] = await owner.run(() => readPath[Symbol.iterator](), CLIENT_WRITE);
    // A pooler refuses settings at log-in, so behind one the application's tables are shared.
    const { pooled } = await owner.route();
    const database = open("node", pooled ? undefined : withSearchPath(shared.location, `${schema}_app,${path}`));
    const setTime = (ms: number) =>
      owner.run(() => q`select setval('watchbill.test_clock', ${ms})`[Symbol.iterator](), CLIENT_WRITE);
    return new TestDatabase(database, { ...options, setTime, drop });
  } catch (error) {
    await drop().catch(ignore);
    throw error;
  }
}

/**
 * The time is kept in a sequence, which every transaction reads as it is now. The half millisecond keeps a conversion
 * through floats from rounding down. The store's own functions are rewritten to read that time too.
 */
const setUp = (schema: string): string => `do $set_up$ declare definition text; begin
  create schema ${schema}_app;
  create sequence ${schema}.test_clock minvalue ${Number.MIN_SAFE_INTEGER};
  create function ${schema}.test_now() returns timestamptz language sql
    as 'select to_timestamp((pg_sequence_last_value(''${schema}.test_clock'') + 0.5::float8) / 1000)';
  for definition in select pg_get_functiondef(oid) from pg_proc where pronamespace = '${schema}'::regnamespace loop
    execute regexp_replace(definition, $clocks$${CLOCKS}$clocks$, '${schema}.test_now()', 'g');
  end loop;
end $set_up$`;

/** Clears up a little after tests that crashed, or never stopped their node. */
const dropAbandoned = (beforeS: number): string => `do $$ declare abandoned text; begin
  for abandoned in select nspname from pg_namespace
    where substring(nspname from '${SCHEMA_NAME}')::bigint < ${beforeS} and nspowner::regrole::text = quote_ident(current_user)
    limit 4
  loop execute format('drop schema if exists %I cascade', abandoned); end loop;
end $$`;

function withSearchPath(url: string, path: string): string {
  const [address, ...query] = url.split("?");
  const parameters = new URLSearchParams(query.join("?"));
  const others = parameters.get("options") ?? process.env.PGOPTIONS ?? "";
  parameters.set("options", `${others} -csearch_path=${path.replace(/[\\\s]/g, "\\$&")}`.trim());
  return `${address}?${String(parameters).replaceAll("+", "%20")}`;
}

interface Parts extends TestDatabaseOptions {
  readonly setTime: (ms: number) => Promise<unknown>;
  readonly drop: () => Promise<void>;
}

/** Only the store's SQL sees the test's clock. The connections underneath, and their timeouts, keep to real time. */
class TestDatabase implements Database {
  readonly dialect = "postgres";
  readonly hasRoundTrips = true;
  readonly location: string;
  readonly #database: Database;
  readonly #parts: Parts;
  #closed: Promise<void> | undefined;
  #time: { readonly ms: number; readonly stored: Promise<unknown> } | undefined;

  constructor(database: Database, parts: Parts) {
    this.location = database.location;
    this.#database = database;
    this.#parts = parts;
  }

  ready(): Promise<void> {
    return this.#call(() => this.#database.ready());
  }

  run<Result>(operation: () => Operation<Result>, options: RunOptions): Promise<Result> {
    return this.#call(() => this.#database.run(() => onTestClock(operation()), options));
  }

  runInside<Result>(tx: unknown, operation: () => Operation<Result>): Promise<Result> {
    return this.#call(async () => this.#database.runInside(tx, () => onTestClock(operation())));
  }

  /** The user's function does not count as a call, because it may be waiting for the test's clock to move. */
  async transaction<Value, Result>(plan: TransactionPlan<Value, Result>): Promise<Result> {
    const { beginCall } = this.#parts;
    await this.#call(async () => {});
    let endCall: (() => void) | undefined;
    let hasEnded = false;
    // The call begins again when the function ends, or when it is cancelled and must be rolled back.
    const resume = (): void => {
      if (!hasEnded) endCall ??= beginCall();
    };
    const stopListening = plan.cancelToken.on(resume);
    try {
      return await this.#database.transaction<Value, Result>({
        ...plan,
        async body(transaction) {
          try {
            return await plan.body(transaction);
          } finally {
            resume();
          }
        },
        fenceAndRecord: (value) => onTestClock(plan.fenceAndRecord(value)),
      });
    } finally {
      hasEnded = true;
      stopListening();
      endCall?.();
    }
  }

  async #call<Result>(call: () => Promise<Result>): Promise<Result> {
    const endCall = this.#parts.beginCall();
    try {
      await this.#storeTime();
      return await call();
    } catch (error) {
      const failed = failedQueries.get(error as object);
      if (failed) failedQueries.set(error as object, originals.get(failed) ?? failed);
      throw error;
    } finally {
      endCall();
    }
  }

  #storeTime(): Promise<unknown> {
    const ms = this.#parts.clock.wallNow();
    if (this.#time?.ms === ms) return this.#time.stored;
    const stored = Promise.allSettled([this.#time?.stored]).then(() => this.#parts.setTime(ms));
    this.#time = { ms, stored };
    stored.catch(() => (this.#time = undefined));
    return stored;
  }

  afterCommit(transactionId: string | undefined, callback: () => void): void {
    this.#database.afterCommit(transactionId, callback);
  }

  sizeOf(pool: PoolName): number {
    return this.#database.sizeOf(pool);
  }

  refuseBypass(): void {}

  /** A test node has no peers to tell, or to hear from. */
  notify(): void {}

  listen(): void {}

  route(): Promise<Route> {
    return this.#database.route();
  }

  close(): Promise<void> {
    this.#closed ??= this.#database.close().then(this.#parts.drop);
    return this.#closed;
  }
}

/** The query that each rewritten one stands for. Callers find the culprit of a failed batch by its identity. */
const originals = new WeakMap<Query<unknown>, Query<unknown>>();

function* onTestClock<Result>(operation: Operation<Result>): Operation<Result> {
  let step = operation.next();
  while (!step.done) {
    let rows: unknown[][];
    try {
      rows = yield { ...step.value, queries: step.value.queries.map(rewrite) };
    } catch (error) {
      step = operation.throw(error);
      continue;
    }
    step = operation.next(rows);
  }
  return step.value;
}

function rewrite(query: Query<unknown>): Query<unknown> {
  if (query.isUsers) return query;
  const render: Query["render"] = (dialect, values) => {
    const statement = query.render(dialect, values);
    return { ...statement, text: statement.text.replace(CLOCK_CALLS, "watchbill.test_now()") };
  };
  const rewritten = Object.create(query, { render: { value: render } });
  originals.set(rewritten, query);
  return rewritten;
}
