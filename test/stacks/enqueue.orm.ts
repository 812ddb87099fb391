// Each library enqueues inside its own transaction, in the way that docs/orm.md shows.
import { PrismaBetterSqlite3 } from "@prisma/adapter-better-sqlite3";
import { PrismaPg } from "@prisma/adapter-pg";
import knex from "knex";
import postgres from "postgres";
import { DataSource } from "typeorm";
import { describe, expect, onTestFinished, test } from "vitest";
import { ANY, message, task } from "watchbill";
import { fromPrisma, fromQuery } from "watchbill/orm";
import { connectClient, startNode, times } from "../support/nodes.js";
import { newStore, type StoreKind, type TestStore } from "../support/stores.js";
import { PrismaClient as PostgresPrisma } from "./generated/postgresql/client.js";
import { PrismaClient as SqlitePrisma } from "./generated/sqlite/client.js";

/** Runs `use` in a transaction that has inserted the user `name`. `raw` is the library's own transaction. */
type Transact = (name: string, use: (tx, raw) => Promise<unknown>) => Promise<unknown>;

interface Library {
  readonly kinds: StoreKind[];
  /** What the error for its own transaction as `tx` must say. */
  readonly remedy: string;
  open(store: TestStore): Promise<Transact>;
}

function openPrisma({ kind, location }: TestStore) {
  const prisma =
    kind === "sqlite"
      ? new SqlitePrisma({ adapter: new PrismaBetterSqlite3({ url: `file:${location}` }) })
      : new PostgresPrisma({ adapter: new PrismaPg({ connectionString: location }) });
  onTestFinished(() => prisma.$disconnect());
  return prisma as PostgresPrisma;
}

const LIBRARIES: Record<string, Library> = {
  Prisma: {
    kinds: ["postgres", "sqlite"],
    remedy: "fromPrisma(tx)",
    async open(store) {
      const prisma = openPrisma(store);
      const options = { timeout: 60_000, maxWait: 60_000 };
      return (name, use) =>
        prisma.$transaction(async (tx) => {
          await tx.user.create({ data: { name } });
          await use(fromPrisma(tx), tx);
        }, options);
    },
  },
  "postgres.js": {
    kinds: ["postgres"],
    remedy: "fromQuery(",
    async open({ location }) {
      const db = postgres(location, { transform: postgres.camel });
      onTestFinished(() => db.end());
      return (name, use) =>
        db.begin(async (tx) => {
          await tx`insert into users values (${name})`;
          await use(
            fromQuery((sql, values) => tx.unsafe(sql, values)),
            tx,
          );
        });
    },
  },
  Knex: {
    kinds: ["postgres", "sqlite"],
    remedy: "acquireConnection()",
    async open({ kind, location }) {
      const sqlite = { client: "better-sqlite3", connection: { filename: location }, useNullAsDefault: true };
      const db = knex(kind === "sqlite" ? sqlite : { client: "pg", connection: location });
      onTestFinished(() => db.destroy());
      return (name, use) =>
        db.transaction(async (trx) => {
          await trx("users").insert({ name });
          await use(await trx.client.acquireConnection(), trx);
        });
    },
  },
  TypeORM: {
    kinds: ["postgres", "sqlite"],
    remedy: "queryRunner.connect()",
    async open({ kind, location }) {
      const db = await new DataSource(
        kind === "sqlite" ? { type: "better-sqlite3", database: location } : { type: "postgres", url: location },
      ).initialize();
      onTestFinished(() => db.destroy());
      return (name, use) =>
        db.transaction(async (manager) => {
          await manager.createQueryBuilder().insert().into("users", ["name"]).values({ name }).execute();
          await use(await manager.queryRunner?.connect(), manager);
        });
    },
  },
};

const welcome = task("welcome", { maxWaiting: 1 });
const echo = task("echo", (input) => input);
const keyed = task("keyed", { key: (input) => String(input) }, (input) => input);
/** Values that a driver might take for a date, JSON, an array or null, and rewrite. */
const AWKWARD = [
  "2020-01-01T00:00:00.000Z",
  '{"a":"\\"}',
  "{a,b}",
  "NULL",
  "é😀",
  { prisma__type: "date" },
  2n ** 70n,
  null,
];

async function setUp(kind: StoreKind, library: Library) {
  const store = await newStore(kind);
  await store.query("create table users (name text primary key)");
  return { store, client: connectClient(store), transact: await library.open(store) };
}

for (const [name, library] of Object.entries(LIBRARIES)) {
  describe.each(library.kinds)(`${name} on %s`, (kind) => {
    test("commits and rolls back tasks and tuples with its rows, and survives a refusal", async () => {
      const { store, client, transact } = await setUp(kind, library);
      const signUp = (id) =>
        transact(id, async (tx) => {
          await client.enqueue(welcome, 1, { tx, id });
          expect((await client.enqueue(welcome, 1, { tx, id })).created).toBe(false);
          await expect(async () => client.enqueue(welcome, 1, { tx })).rejects.toMatchObject({ code: "QUEUE_FULL" });
          await expect(async () => client.enqueue(echo, 1, { tx, id })).rejects.toMatchObject({ code: "ID_CONFLICT" });
          await client.space().write(["signed up", "stale"], { tx, ttl: "1h" });
          await client.space().write(["signed up", id], { tx, replace: ["signed up", ANY] });
          if (id === "undone") throw new Error("changed our mind");
        });
      await expect(signUp("undone")).rejects.toThrow("changed our mind");
      await signUp("kept");
      expect(await store.query("select name from users")).toEqual([{ name: "kept" }]);
      expect((await client.list()).tasks.map(({ id }) => id)).toEqual(["kept"]);
      expect(await client.space().readAll(["signed up", ANY])).toEqual([["signed up", "kept"]]);
    });

    test("commits and rolls back messages and schedules", async () => {
      const { store, client, transact } = await setUp(kind, library);
      const note = message<string>("note");
      const reader = task("reader", (_, run) => run.receive("read", note));
      const { id } = await client.enqueue(reader);
      const write = (name) =>
        transact(name, async (tx) => {
          await client.send(id, note, name, { tx, id: "once" });
          expect((await client.send(id, note, name, { tx, id: "once" })).created).toBe(false);
          for (const each of [name, "deleted"])
            await client.schedules.set(each, echo, { cron: "0 0 1 1 *", input: name, tags: [name], tx });
          expect(await client.schedules.delete("deleted", { tx })).toBe(true);
          await client.schedules.pause(name, { tx });
          expect((await client.schedules.trigger(name, { tx })).created).toBe(true);
          if (name === "undone") throw new Error("changed our mind");
        });
      await expect(write("undone")).rejects.toThrow("changed our mind");
      await write("kept");
      expect((await client.schedules.list()).schedules).toMatchObject([{ id: "kept", tags: ["kept"] }]);
      expect((await client.list({ name: echo })).tasks).toMatchObject([{ input: "kept" }]);
      await startNode(store, { tasks: [reader] });
      expect(await client.result(id)).toBe("kept");
    });

    test("carries batches, keys, times and awkward values unchanged", async () => {
      const { store, client, transact } = await setUp(kind, library);
      const at = new Date("2100-01-01");
      await transact("ada", async (tx) => {
        const items = AWKWARD.map((input, index) => ({ input, id: `many ${index}`, ...(index % 2 && { delay: 1 }) }));
        await client.enqueueMany(keyed, items, { tx });
        await client.enqueue(echo, AWKWARD, { tx, id: AWKWARD[0] as string, priority: -3, tags: ["a,b", "NULL"] });
        await client.enqueue(echo, "first", { tx, at, coalesce: "one" });
        await client.enqueue(echo, "second", { tx, at, coalesce: "one" });
        await client.enqueueMany(
          "bulk",
          times(6000, (input) => ({ input })),
          { tx },
        );
      });
      expect((await client.list({ state: "scheduled", name: echo })).tasks).toMatchObject([
        { input: "second", runAt: at },
      ]);
      expect((await client.list({ tag: "a,b" })).tasks).toMatchObject([{ id: AWKWARD[0] }]);
      expect((await client.counts({ name: "bulk" })).waiting).toBe(6000);
      await startNode(store, { tasks: [echo, keyed] });
      expect(await Promise.all(AWKWARD.map((_, index) => client.result(`many ${index}`)))).toEqual(AWKWARD);
      expect(await client.result(AWKWARD[0] as string)).toEqual(AWKWARD);
    });

    test("is told what to give in place of its own transaction, and when it is on another database", async () => {
      const { client, transact } = await setUp(kind, library);
      await transact("ada", async (_, raw) => {
        const error = await (async () => client.enqueue(echo, 1, { tx: raw }))().catch((error) => error);
        expect(error).toMatchObject({ code: "INVALID_OPTION", message: expect.stringContaining(library.remedy) });
        expect(error.message.length).toBeLessThan(200);
      });
      for (const otherKind of ["sqlite", "postgres"] as const) {
        const other = connectClient(await newStore(otherKind));
        const elsewhere = transact("bob", async (tx) => other.enqueue(echo, 1, { tx }));
        await expect(elsewhere).rejects.toMatchObject({ code: "INVALID_OPTION" });
      }
    });
  });
}

test("`fromPrisma` refuses the client itself", async () => {
  const prisma = openPrisma(await newStore("sqlite"));
  for (const client of [prisma, prisma.$extends({})])
    expect(() => fromPrisma(client as never)).toThrow("$transaction()");
});

test("`fromQuery` refuses postgres.js's pool, and its `sql` in place of a function", async () => {
  const store = await newStore("postgres");
  const db = postgres(store.location);
  onTestFinished(() => db.end());
  const tx = fromQuery((sql, values) => db.unsafe(sql, values));
  await expect(connectClient(store).enqueue(echo, 1, { tx })).rejects.toThrow("outside a transaction");
  expect(() => fromQuery(db as never)).toThrow("(sql, values) => rows");
});
