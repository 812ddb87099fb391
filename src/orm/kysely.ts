import { invalidOption } from "../base/options.js";
import { ADAPTED, type AdaptedTransaction } from "../store/database.js";
import { isSqliteDatabase } from "../store/driver-connection.js";
import type { Transaction } from "../definitions/transaction.js";

interface CompiledQuery {
  readonly sql: string;
  readonly parameters: readonly unknown[];
}

interface KyselyLike {
  readonly isTransaction: boolean;
  readonly introspection: unknown;
  withoutPlugins(): { executeQuery(query: never): Promise<{ rows: unknown[] }> };
}

interface Executor {
  readonly adapter: unknown;
  readonly plugins: readonly unknown[];
  compileQuery(node: unknown, id: unknown): CompiledQuery;
}

/**
 * Adapts a Kysely transaction for the option `tx`.
 *
 * @throws `INVALID_OPTION` for anything but a transaction.
 * @example
 * ```ts
 * import type { Kysely } from "kysely";
 * import { connect } from "watchbill";
 * import { fromKysely } from "watchbill/orm";
 *
 * declare const db: Kysely<{ users: { email: string } }>;
 * const client = connect();
 * await db.transaction().execute(async (trx) => {
 *   await trx.insertInto("users").values({ email: "ada@example.com" }).execute();
 *   await client.enqueue("welcome", "ada@example.com", { tx: fromKysely(trx) });
 * });
 * ```
 */
export function fromKysely(transaction: KyselyLike): AdaptedTransaction {
  if (!transaction?.isTransaction) {
    throw invalidOption(
      "tx",
      transaction?.constructor?.name,
      "what Kysely's `db.transaction().execute()` passes to its function",
    );
  }
  // Drop the plugins, because one such as CamelCasePlugin would rename the columns of Watchbill's own queries.
  const bare = transaction.withoutPlugins();
  return {
    async [ADAPTED](sql, parameters) {
      const query = { kind: "RawNode", sqlFragments: [sql], parameters: [] };
      return (await bare.executeQuery({ sql, parameters, query, queryId: { queryId: "watchbill" } } as never))
        .rows as object[];
    },
  };
}

/**
 * Returns a copy of `db`, with its types and plugins, whose queries run inside `tx`. Transactions that are begun on the
 * copy become savepoints.
 *
 * @example
 * ```ts
 * import type { Kysely } from "kysely";
 * import { task } from "watchbill";
 * import { kyselyIn } from "watchbill/orm";
 *
 * declare const db: Kysely<{ users: { email: string } }>;
 * task("sign-up", (email: string, run) =>
 *   run.transaction("insert", async (tx) => {
 *     await kyselyIn(db, tx).insertInto("users").values({ email }).execute();
 *   }),
 * );
 * ```
 */
export function kyselyIn<Db extends KyselyLike>(db: Db, tx: Pick<Transaction, "client">): Db {
  const executor = (db as unknown as { getExecutor(): Executor }).getExecutor();
  const connection = { executeQuery: async (query: CompiledQuery) => execute(tx.client, query) };
  const run = (sql: string) => async (): Promise<unknown> => execute(tx.client, { sql, parameters: [] });
  const nothing = async (): Promise<void> => {};
  const driver = {
    init: nothing,
    destroy: nothing,
    acquireConnection: async () => connection,
    releaseConnection: nothing,
    beginTransaction: run("savepoint kysely"),
    commitTransaction: run("release savepoint kysely"),
    rollbackTransaction: run("rollback to savepoint kysely"),
  };
  const dialect = {
    createDriver: () => driver,
    createAdapter: () => executor.adapter,
    createQueryCompiler: () => executor,
    createIntrospector: () => db.introspection,
  };
  return new (db.constructor as new (config: object) => Db)({ dialect, plugins: [...executor.plugins] });
}

interface PgClient {
  query(text: string, values: readonly unknown[]): Promise<{ rows: unknown[]; rowCount: number | null }>;
}

interface SqliteDatabase {
  prepare(text: string): {
    readonly reader?: boolean;
    readonly columnNames?: string[];
    columns(): unknown[];
    all(...values: unknown[]): object[];
    run(...values: unknown[]): { changes: number; lastInsertRowid: number | bigint };
  };
}

async function execute(client: unknown, { sql, parameters }: CompiledQuery): Promise<object> {
  if (!isSqliteDatabase(client)) {
    const { rows, rowCount } = await (client as PgClient).query(sql, parameters);
    return { rows, numAffectedRows: BigInt(rowCount ?? 0) };
  }
  const statement = (client as SqliteDatabase).prepare(sql);
  // node:sqlite has no `reader`, and Bun only in recent versions.
  const hasRows = statement.reader ?? (statement.columnNames ?? statement.columns()).length > 0;
  if (hasRows) return { rows: statement.all(...parameters).map((row) => ({ ...row })) };
  const { changes, lastInsertRowid } = statement.run(...parameters);
  return { rows: [], numAffectedRows: BigInt(changes), insertId: BigInt(lastInsertRowid) };
}
