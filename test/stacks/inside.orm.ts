// Libraries inside `run.transaction`.
import { PrismaPg } from "@prisma/adapter-pg";
import knex from "knex";
import { expect, onTestFinished, test, vi } from "vitest";
import { task } from "watchbill";
import { fromPrisma, prismaIn } from "watchbill/orm";
import { gate, startNode, times, untilState } from "../support/nodes.js";
import { newStore, type StoreKind } from "../support/stores.js";
import { PrismaClient } from "./generated/postgresql/client.js";

const makePrisma = (config) => new PrismaClient({ adapter: new PrismaPg(config) });

/** Starts a node with one task, which runs `body` in a transaction. */
async function setUp(body, { kind = "postgres" as StoreKind, retries = 0, timeout = "1m" } = {}) {
  const store = await newStore(kind);
  await store.query("create table users (name text primary key)");
  const job = task("job", { retries, backoff: { initial: 1 } }, (input, run) =>
    run.transaction("t", (tx) => body(tx, input, run), { timeout }),
  );
  const node = await startNode(store, { tasks: [job] });
  const enqueue = async (input?) => (await node.enqueue(job, input)).id;
  return {
    store,
    node,
    run: async (input?) => node.result(await enqueue(input)),
    failure: async () => (await untilState(node, await enqueue(), "dead")).error.message,
    users: async () => (await store.query("select name from users order by name")).map(({ name }) => name),
  };
}

test("Prisma's writes commit with the step, and a nested transaction is a savepoint", async () => {
  const { run, users, node } = await setUp(
    async (tx, _, { attempt }) => {
      const db = await prismaIn(makePrisma, tx);
      await db.user.create({ data: { name: `try ${attempt}` } });
      await node.enqueue("next", attempt, { tx: fromPrisma(db) });
      if (attempt === 1) throw new Error("boom");
      const duplicate = db.$transaction(async (inner) => {
        await inner.user.create({ data: { name: "undone" } });
        await inner.user.create({ data: { name: "undone" } });
      });
      await expect(duplicate).rejects.toMatchObject({ code: "P2002" });
      await expect(db.$transaction([db.user.create({ data: { name: "listed" } })])).rejects.toThrow("a function");
      await db.$transaction((inner) => inner.user.create({ data: { name: "nested" } }));
      await expect(db.$executeRaw`COMMIT`).rejects.toThrow("begins and ends this transaction itself");
      return [await db.user.count(), (await tx.sql`select from users`).length];
    },
    { retries: 1 },
  );
  expect(await run()).toEqual([2, 2]);
  expect(await users()).toEqual(["nested", "try 2"]);
  expect((await node.list({ name: "next" })).tasks).toMatchObject([{ input: 2 }]);
});

test("steps that run at once share one Prisma client, and each sees only its own transaction", async () => {
  const make = vi.fn(makePrisma);
  const together = gate();
  let arrived = 0;
  const { run, users } = await setUp(async (tx, name) => {
    const db = await prismaIn(make, tx);
    await db.user.create({ data: { name } });
    if (++arrived === 5) together.open();
    await together.opened;
    // Prisma would batch these calls, which five steps make in one tick.
    return (await db.user.findUnique({ where: { name } }))?.name;
  });
  const names = times(200, (index) => `user ${String(index).padStart(3, "0")}`);
  expect(await Promise.all(names.map(run))).toEqual(names);
  expect(await users()).toEqual(names);
  expect(make).toHaveBeenCalledOnce();
});

test.each(["returned", "timed out"])("Prisma refuses queries once the step has %s", async (ending) => {
  let leaked;
  const { run, failure, users } = await setUp(
    async (tx) => {
      leaked = { tx, db: await prismaIn(makePrisma, tx) };
      if (ending === "timed out") await leaked.db.$executeRaw`select pg_sleep(60)`;
    },
    { timeout: "3s" },
  );
  await (ending === "returned" ? run() : failure());
  await expect(leaked.db.user.create({ data: { name: "late" } })).rejects.toThrow(/transaction/i);
  await expect(prismaIn(makePrisma, leaked.tx)).rejects.toMatchObject({ code: "TRANSACTION_CLOSED" });
  expect(await users()).toEqual([]);
});

test("Prisma's isolation level applies, and a failed serialisation spends no retry", async () => {
  const transactionOptions = { isolationLevel: "Serializable" } as const;
  const make = (config) => new PrismaClient({ adapter: new PrismaPg(config), transactionOptions });
  let runs = 0;
  const { run, store, users } = await setUp(async (tx) => {
    const db = await prismaIn(make, tx);
    await db.user.count();
    if (++runs === 1) await store.query("update users set name = name");
    await db.user.updateMany({ data: { name: "renamed" } });
    return runs;
  });
  await store.query("insert into users values ('ada')");
  expect(await run()).toBe(2);
  expect(await users()).toEqual(["renamed"]);
});

test("a Prisma client with connections of its own is refused", async () => {
  const { store, failure } = await setUp((tx) => prismaIn(() => own, tx));
  const own = makePrisma({ connectionString: store.location });
  onTestFinished(() => own.$disconnect());
  expect(await failure()).toContain("would write outside the transaction");
});

test("on SQLite, `prismaIn` says what to use", async () => {
  const { failure } = await setUp((tx) => prismaIn(makePrisma, tx), { kind: "sqlite" });
  expect(await failure()).toContain("use `tx.sql`");
});

test.each(["postgres", "sqlite"] as const)("Knex's writes commit with the step on %s", async (kind) => {
  const db = knex({ client: kind === "sqlite" ? "better-sqlite3" : "pg", useNullAsDefault: true });
  const { run, users } = await setUp(
    async (tx, _, { attempt }) => {
      await db("users")
        .connection(tx.client)
        .insert({ name: `try ${attempt}` });
      if (attempt === 1) throw new Error("boom");
    },
    { kind, retries: 1 },
  );
  await run();
  expect(await users()).toEqual(["try 2"]);
});
