import { deferred } from "../base/deferred.js";
import { WatchbillError } from "../base/errors.js";
import { callable } from "../base/options.js";
import type { Transaction } from "../definitions/transaction.js";
import { type AdaptedTransaction, type LentClient, ON_END } from "../store/database.js";
import { driverErrorBehind } from "../store/prisma-errors.js";
import { attachRequest, POOL_CONFIG } from "./prisma-connection.js";
import { adapt } from "./query.js";

interface PrismaTransaction {
  $queryRawUnsafe(sql: string, ...values: never[]): PromiseLike<unknown>;
  /** Only the client itself has this, and its queries are in no transaction. */
  $connect?: undefined;
}

interface PrismaClient {
  $transaction(...args: never[]): unknown;
}

/** Prisma's `TransactionClient`. */
type InTransaction<Client> = Omit<Client, "$connect" | "$disconnect" | "$on" | "$use" | "$extends">;

interface InteractiveTransactions<Client> {
  $transaction(
    use: (db: InTransaction<Client> & PrismaTransaction) => Promise<void>,
    options: { maxWait: number; timeout: number },
  ): Promise<void>;
}

/** The store checks each adapter's database with a query, so a transaction keeps its adapter. */
const adapters = new WeakMap<object, AdaptedTransaction>();

/**
 * Adapts an interactive transaction of Prisma 7 for the option `tx`, on PostgreSQL or SQLite.
 *
 * @throws `INVALID_OPTION` for anything but a transaction.
 * @example
 * ```ts
 * import { connect } from "watchbill";
 * import { fromPrisma } from "watchbill/orm";
 *
 * // What `prisma.$transaction()` passes to its function.
 * declare const tx: { $queryRawUnsafe(sql: string, ...values: unknown[]): Promise<unknown> };
 * const client = connect();
 * await client.enqueue("welcome", "ada@example.com", { tx: fromPrisma(tx) });
 * ```
 */
export function fromPrisma(transaction: PrismaTransaction): AdaptedTransaction {
  if (typeof transaction?.$queryRawUnsafe !== "function" || transaction.$connect !== undefined) {
    throw new WatchbillError("INVALID_OPTION", {
      message: "`fromPrisma` was not given a transaction.",
      remedy: "Give what `prisma.$transaction()` passes to its function, and not the client itself.",
      details: { option: "tx" },
    });
  }
  const adapted =
    adapters.get(transaction) ??
    adapt((sql, values) => transaction.$queryRawUnsafe(sql, ...values).then((rows) => rows as object[], rethrow));
  adapters.set(transaction, adapted);
  return adapted;
}

/** The store knows by these codes that the transaction is on another kind of database. */
const SYNTAX_ERRORS = ["42601", "SQLITE_ERROR"];

/** Other errors stay Prisma's, for the caller's own handling. */
function rethrow(error: unknown): never {
  const original = driverErrorBehind(error);
  throw original && SYNTAX_ERRORS.includes(original.code) ? original : error;
}

/** Making a client compiles its schema, which is too slow to do for each transaction. */
const clients = new WeakMap<object, unknown>();

/** The longest delay of a timer. The step's own timeout is the one that counts. */
const NO_TIMEOUT = { maxWait: 2 ** 31 - 1, timeout: 2 ** 31 - 1 };

/**
 * Resolves to a Prisma client whose queries run inside `tx`, on PostgreSQL. `makeClient` must pass its argument to
 * `new PrismaPg()`. It is called once, so define it outside the handler.
 *
 * @throws `INVALID_OPTION` on SQLite, or if `makeClient` does not use its argument.
 * @example
 * ```ts
 * import type { PoolConfig } from "pg";
 * import { task } from "watchbill";
 * import { prismaIn } from "watchbill/orm";
 *
 * // (config) => new PrismaClient({ adapter: new PrismaPg(config) })
 * declare const makePrisma: (config: PoolConfig) => { $transaction(): void; user: { create(args: object): Promise<void> } };
 * task("sign-up", (email: string, run) =>
 *   run.transaction("insert", async (tx) => {
 *     const db = await prismaIn(makePrisma, tx);
 *     await db.user.create({ data: { email } });
 *   }),
 * );
 * ```
 */
export async function prismaIn<Client extends PrismaClient>(
  makeClient: (config: { max: number }) => Client,
  tx: Pick<Transaction, "client">,
): Promise<InTransaction<Client>> {
  const lent = tx?.client as unknown as Partial<LentClient> | undefined;
  if (!lent?.[ON_END]) throw needsPostgres();
  const ended = deferred();
  lent[ON_END](ended.resolve);
  if (!clients.has(callable("makeClient", makeClient))) clients.set(makeClient, makeClient({ ...POOL_CONFIG }));
  const prisma = clients.get(makeClient) as InteractiveTransactions<Client>;

  // Each step gets an interactive transaction of the one client, because that is how Prisma keeps queries apart: it
  // would otherwise batch two steps' `findUnique` calls into one statement, on one of their connections.
  const attached = deferred<InTransaction<Client>>();
  const request = attachRequest(lent as LentClient);
  prisma
    .$transaction(async (db) => {
      await db.$queryRawUnsafe(request.sql, request.token as never);
      if (!request.isAttached()) throw ignoresConfig();
      attached.resolve(db);
      await ended.promise;
      request.detach();
    }, NO_TIMEOUT)
    .catch((error: unknown) => {
      request.detach();
      attached.reject(error);
    });
  return attached.promise;
}

function needsPostgres(): WatchbillError {
  return new WatchbillError("INVALID_OPTION", {
    message:
      "`prismaIn` needs the `tx` of `run.transaction` on PostgreSQL. Prisma's SQLite adapter opens a connection of its " +
      "own, and cannot join that transaction.",
    remedy: "On SQLite use `tx.sql`, or call Prisma in a `run.step`. In tests, give `testNode` a PostgreSQL `store`.",
    details: { option: "tx" },
  });
}

function ignoresConfig(): WatchbillError {
  return new WatchbillError("INVALID_OPTION", {
    message:
      "The client that `makeClient` returned has connections of its own, so it would write outside the transaction.",
    remedy: "Give `prismaIn` the function `(config) => new PrismaClient({ adapter: new PrismaPg(config) })`.",
    details: { option: "makeClient" },
  });
}
