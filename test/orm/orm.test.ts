import Sqlite from "better-sqlite3";
import { drizzle as drizzleSqlite } from "drizzle-orm/better-sqlite3";
import { drizzle as drizzlePostgres } from "drizzle-orm/node-postgres";
import { pgTable, text as pgText } from "drizzle-orm/pg-core";
import { sqliteTable, text as sqliteText } from "drizzle-orm/sqlite-core";
import { CamelCasePlugin, Kysely, PostgresDialect, SqliteDialect } from "kysely";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { ANY, task } from "watchbill";
import { fromDrizzle, fromKysely, fromQuery, kyselyIn } from "watchbill/orm";
import { hasBetterSqlite } from "../support/better-sqlite3.js";
import { connectClient, startNode } from "../support/nodes.js";
import { newStore, onBothStores, postgresUrl } from "../support/stores.js";

const welcome = task("welcome", { maxWaiting: 1 });
const backoff = { initial: 1 };

async function setUp(kind) {
  const store = await newStore(kind);
  await store.query("create table users (full_name text)");
  const driver = kind === "sqlite" ? new Sqlite(store.location) : new pg.Pool({ connectionString: store.location });
  onTestFinished(async () => {
    await ("close" in driver ? driver.close() : driver.end());
  });
  const client = connectClient(store);
  const outcome = async () => ({
    users: (await store.query("select full_name from users")).map((row) => row.full_name),
    tasks: (await client.list({ name: welcome })).tasks.map(({ id }) => id),
  });
  return { store, driver: driver as never, client, outcome };
}

/** A sign-up whose second and third enqueue are refused. That must not abort its transaction. */
async function signUp(client, tx, id) {
  await client.enqueue(welcome, 1, { tx, id });
  expect((await client.enqueue(welcome, 1, { tx, id })).created).toBe(false);
  await expect(client.enqueue(welcome, 1, { tx })).rejects.toMatchObject({ code: "QUEUE_FULL" });
  await client.space().write(["signed up", id], { tx });
  if (id === "undone") throw new Error("changed our mind");
}

onBothStores((kind) => {
  const kysely = (driver) =>
    new Kysely<{ users: { fullName: string } }>({
      dialect: kind === "sqlite" ? new SqliteDialect({ database: driver }) : new PostgresDialect({ pool: driver }),
      plugins: [new CamelCasePlugin()],
    });

  test("Kysely users enqueue inside their own transaction", async () => {
    const { driver, client, outcome } = await setUp(kind);
    const db = kysely(driver);
    const attempt = (id) =>
      db.transaction().execute(async (trx) => {
        await signUp(client, fromKysely(trx), id);
        await trx.insertInto("users").values({ fullName: id }).execute();
      });
    await expect(attempt("undone")).rejects.toThrow("changed our mind");
    await attempt("kept");
    expect(await outcome()).toEqual({ users: ["kept"], tasks: ["kept"] });
    expect(await client.space().readAll(["signed up", ANY])).toEqual([["signed up", "kept"]]);
    expect(() => fromKysely(db)).toThrow("db.transaction().execute()");
  });

  test("calls that overlap in one transaction neither undo nor trip each other", async () => {
    const { store, driver, client } = await setUp(kind);
    const dialect = kind === "sqlite" ? new SqliteDialect({ database: driver }) : new PostgresDialect({ pool: driver });
    const debounce = { key: "index", wait: "1h" };
    await client.enqueue("other", 0, { id: "taken" });
    const { id } = await client.enqueue("batch", "kept", { debounce });
    const ids = ["fresh", "taken"].map((each) => ({ id: each, tags: ["refused"] }));
    await new Kysely<never>({ dialect }).transaction().execute(async (trx) => {
      const tx = fromKysely(trx);
      for (const items of [ids, [{ input: "refused", debounce }, ...ids]]) {
        const refused = client.enqueueMany("batch", items, { tx }).catch(({ code }) => code);
        const siblings = async () => {
          for (let turn = 0; turn < 5; turn++) await client.enqueue("sibling", turn, { tx });
        };
        expect(await Promise.all([refused, siblings()])).toEqual(["ID_CONFLICT", undefined]);
      }
      await Promise.all([1, 2, 3].map((input) => client.enqueue("tagged", input, { tx, debounce, tags: ["a"] })));
    });
    expect(await client.counts({ name: "sibling" })).toMatchObject({ waiting: 10 });
    expect((await client.list({ name: "batch" })).tasks.map((each) => each.id)).toEqual([id]);
    expect(await client.get(id)).toMatchObject({ input: "kept" });
    expect(await store.query("select tag from watchbill.tags")).toEqual([{ tag: "a" }]);
  });

  test("a wrong `tx` gets a short error, which names what to give and shows no password", async () => {
    const { driver, client } = await setUp(kind);
    const mistakes = [
      [kysely(driver), "fromKysely(trx)"],
      [(kind === "sqlite" ? drizzleSqlite : drizzlePostgres)(driver), "fromDrizzle(tx)"],
      [Promise.resolve(driver), "await"],
      ["postgres://ada:secret@db/app", "cannot be a string"],
      [{ query: async () => [] }, "with a transaction open"],
      [fromQuery(async () => ({ rows: [] }) as never), "array of rows"],
    ];
    for (const [tx, remedy] of mistakes) {
      const error = await (async () => client.enqueue(welcome, 1, { tx }))().catch((error) => error);
      expect(error).toMatchObject({ code: "INVALID_OPTION", message: expect.stringContaining(remedy) });
      expect(error.message).toMatch(/^(?!.*secret).{1,250}$/);
    }
  });

  test("Kysely works inside `run.transaction`, with its plugins and nested transactions", async () => {
    const { store, driver, outcome } = await setUp(kind);
    const record = task("record", { backoff }, (_, run) =>
      run.transaction("t", async (tx) => {
        const db = kyselyIn(kysely(driver), tx);
        const { numInsertedOrUpdatedRows } = await db
          .insertInto("users")
          .values({ fullName: `try ${run.attempt}` })
          .executeTakeFirstOrThrow();
        if (run.attempt === 1) throw new Error("boom");
        const nested = db.transaction().execute((trx) =>
          trx
            .deleteFrom("users")
            .execute()
            .then(() => Promise.reject(new Error("undo"))),
        );
        await expect(nested).rejects.toThrow("undo");
        return [numInsertedOrUpdatedRows, await db.selectFrom("users").select("fullName").execute()];
      }),
    );
    const node = await startNode(store, { tasks: [record] });
    expect(await node.result((await node.enqueue(record)).id)).toEqual([1n, [{ fullName: "try 2" }]]);
    expect((await outcome()).users).toEqual(["try 2"]);
  });

  // Drizzle's better-sqlite3 driver cannot use a `tx.client` of node:sqlite.
  test.skipIf(kind === "sqlite" && !hasBetterSqlite)("Drizzle works inside `run.transaction`", async () => {
    const { store, outcome } = await setUp(kind);
    const users = kind === "sqlite" ? sqliteUsers : postgresUsers;
    const record = task("record", { backoff }, (_, run) =>
      run.transaction("t", async (tx) => {
        const db = (kind === "sqlite" ? drizzleSqlite : drizzlePostgres)(tx.client);
        await db.insert(users).values({ fullName: `try ${run.attempt}` });
        if (run.attempt === 1) throw new Error("boom");
        return db.select().from(users);
      }),
    );
    const node = await startNode(store, { tasks: [record] });
    expect(await node.result((await node.enqueue(record)).id)).toEqual([{ fullName: "try 2" }]);
    expect((await outcome()).users).toEqual(["try 2"]);
  });
});

const sqliteUsers = sqliteTable("users", { fullName: sqliteText("full_name") });
const postgresUsers = pgTable("users", { fullName: pgText("full_name") });

test("Drizzle users enqueue inside their own synchronous SQLite transaction", async () => {
  const { driver, client, outcome } = await setUp("sqlite");
  const db = drizzleSqlite(driver);
  const attempt = (id) =>
    db.transaction((tx) => {
      void client.enqueue(welcome, 1, { tx: fromDrizzle(tx), id });
      expect(() => client.enqueue(welcome, 1, { tx: fromDrizzle(tx) })).toThrow("has no room");
      tx.insert(sqliteUsers).values({ fullName: id }).run();
      if (id === "undone") tx.rollback();
    });
  expect(() => attempt("undone")).toThrow("Rollback");
  attempt("kept");
  expect(await outcome()).toEqual({ users: ["kept"], tasks: ["kept"] });
});

describe.skipIf(!postgresUrl)("postgres", () => {
  test("`fromQuery` enqueues inside a transaction, and refuses a function that runs outside one", async () => {
    const { driver, client, outcome } = await setUp("postgres");
    const pool: pg.Pool = driver;
    const through = (handle) => fromQuery(async (sql, values) => (await handle.query(sql, values)).rows);
    await expect(signUp(client, through(pool), "outside")).rejects.toThrow("outside a transaction");
    const connection = await pool.connect();
    onTestFinished(() => connection.release());
    for (const end of ["rollback", "commit"]) {
      await connection.query("begin");
      await signUp(client, through(connection), end);
      await connection.query(end);
    }
    expect((await outcome()).tasks).toEqual(["commit"]);
  });

  test("Drizzle users enqueue inside their own transaction", async () => {
    const { driver, client, outcome } = await setUp("postgres");
    const db = drizzlePostgres(driver);
    const attempt = (id) =>
      db.transaction(async (tx) => {
        await signUp(client, fromDrizzle(tx), id);
        await tx.insert(postgresUsers).values({ fullName: id });
      });
    await expect(attempt("undone")).rejects.toThrow("changed our mind");
    await attempt("kept");
    expect(await outcome()).toEqual({ users: ["kept"], tasks: ["kept"] });
    expect(() => fromDrizzle(db as never)).toThrow("db.transaction()");
  });
});
