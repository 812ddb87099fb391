// Compiled, never run: `npm run check:docs` fails if a type here is wrong.
import Sqlite from "better-sqlite3";
import { drizzle } from "drizzle-orm/node-postgres";
import { pgTable, text } from "drizzle-orm/pg-core";
import type { Kysely } from "kysely";
import type pg from "pg";
import * as v from "valibot";
import { expectTypeOf } from "vitest";
import { ANY, connect, type Settled, singleton, start, task } from "watchbill";
import { fromDrizzle, fromKysely, kyselyIn } from "watchbill/orm";
import { z } from "zod";

declare module "watchbill" {
  interface Register {
    context: { region: string };
    client: pg.Client;
  }
}

const client = connect();

// From the input schema to the result. Callers give the schema's input, and the handler gets its output.
const Order = z.object({ id: z.string(), placed: z.string().transform((text) => new Date(text)) });
const fulfil = task(
  "fulfil",
  { input: Order, key: (order) => order.id, onDead: ({ input }) => input.placed.length },
  async (order, run) => {
    expectTypeOf(order).toEqualTypeOf<{ id: string; placed: Date }>();
    expectTypeOf(run.context).toEqualTypeOf<{ region: string }>();
    const charge = await run.step("charge", async () => ({ cents: 1n, at: new Date(), tags: new Set(["a"]) }));
    expectTypeOf(charge).toEqualTypeOf<{ cents: bigint; at: Date; tags: Set<string> }>();
    expectTypeOf(await run.transaction("read", (tx) => tx.sql<{ n: number }>`select 1 as n`)).toEqualTypeOf<
      { n: number }[]
    >();
    return charge.cents;
  },
);
await client.enqueue(fulfil, { id: "1", placed: "2030-01-01" });
await client.enqueueMany(fulfil, [{ input: { id: "1", placed: "2030-01-01" }, priority: 1 }]);
expectTypeOf(await client.result(fulfil, "id")).toEqualTypeOf<bigint>();
expectTypeOf(await client.result("id")).toBeUnknown();
// @ts-expect-error The schema's output is not its input.
await client.enqueue(fulfil, { id: "1", placed: new Date() });
// @ts-expect-error It needs input.
await client.enqueue(fulfil);

// A typed name, and its handler elsewhere.
const resize = task("resize", {
  input: v.object({ width: v.number() }),
  output: v.pipe(v.number(), v.transform(String)),
});
expectTypeOf(await client.result(resize, "id")).toEqualTypeOf<string>();
const resizer = resize.handle(async ({ width }) => width * 2);
expectTypeOf(await client.result(resizer, "id")).toEqualTypeOf<string>();
// @ts-expect-error The output schema takes a number.
resize.handle(() => "wide");
const mail = task<{ to: string }, boolean>("mail");
expectTypeOf(
  await client.result(
    mail.handle(({ to }) => to.length > 0),
    "id",
  ),
).toEqualTypeOf<boolean>();
expectTypeOf(
  await client.result(
    task("late", { input: Order }).handle(({ placed }) => placed),
    "id",
  ),
).toEqualTypeOf<Date>();

// With no schema, the handler's own annotation.
const double = task("double", { retries: 1 }, (n: number) => n * 2);
const tick = task("tick", () => {});
await client.enqueue(tick);
// @ts-expect-error Not a number.
await client.enqueue(double, "2");

// What cannot be stored does not compile.
interface Tree {
  children: Tree[];
  note?: string;
}
declare const tree: Tree;
// @ts-expect-error A function.
task("bad", async () => ({ nested: [() => 1] }));
task("steps", async (_, run) => {
  await run.step("tree", () => tree);
  await run.step("json", () => JSON.parse("1"));
  // @ts-expect-error An instance of a class.
  await run.step("url", async () => new URL("http://localhost"));
  // @ts-expect-error A symbol in a map.
  await run.step("map", () => new Map([["a", Symbol()]]));
});

// Children and waits.
task("parent", async (_, run) => {
  const many = await run.spawnMany("many", double, [{ input: 1 }]);
  expectTypeOf(await run.join("all", many)).toEqualTypeOf<Settled<number>[]>();
  const pair = await run.join("pair", [await run.spawn("a", double, 1), await run.spawn("b", mail, { to: "x" })]);
  expectTypeOf(pair).toEqualTypeOf<[Settled<number>, Settled<boolean>]>();
  const answer = await run.waitFor("answer", ["answer", ANY], { schema: z.tuple([z.string(), z.number()]) });
  expectTypeOf(answer).toEqualTypeOf<[string, number] | undefined>();
  const first = await run.race("first", { children: run.join("again", many), deadline: run.sleep("deadline", "1d") });
  expectTypeOf(first.winner).toEqualTypeOf<"children" | "deadline">();
  if (first.winner === "children") expectTypeOf(first.value).toEqualTypeOf<Settled<number>[]>();
  else expectTypeOf(first.value).toBeVoid();
  // @ts-expect-error A wait that has been awaited is only its value.
  await run.race("late", { children: await run.join("awaited", many) });
});

// Typed tuples.
const space = client.space<["job", number] | ["result", number, string]>();
expectTypeOf(await space.read(["result", 1, ANY])).toEqualTypeOf<["result", number, string]>();
expectTypeOf((await space.take(["job", ANY], { timeout: 1 }))?.tuple).toEqualTypeOf<["job", number] | undefined>();
expectTypeOf(await client.space().read(["job", ANY])).toEqualTypeOf<unknown[]>();
// @ts-expect-error No such kind of tuple.
await space.write(["job", "one"]);

// ORMs.
declare const kysely: Kysely<{ users: { name: string } }>;
declare const pool: pg.Pool;
const users = pgTable("users", { name: text().notNull() });
await kysely.transaction().execute((trx) => client.enqueue(tick, undefined, { tx: fromKysely(trx) }));
await drizzle(pool).transaction((tx) => client.enqueue(tick, undefined, { tx: fromDrizzle(tx) }));
await client.enqueue(tick, undefined, { tx: await pool.connect() });
await client.enqueue(tick, undefined, { tx: new Sqlite("app.db") });
// @ts-expect-error Not a transaction.
await client.enqueue(tick, undefined, { tx: "banana" });
// @ts-expect-error A pool runs each statement on a connection of its own.
await client.enqueue(tick, undefined, { tx: pool });
// @ts-expect-error It needs `fromKysely`.
await kysely.transaction().execute((trx) => client.enqueue(tick, undefined, { tx: trx }));
// @ts-expect-error It needs `fromDrizzle`.
await drizzle(pool).transaction((tx) => client.space().write(["job"], { tx }));
const keeper = singleton("keeper", async ({ transaction }) => {
  expectTypeOf(
    await transaction((tx) => kyselyIn(kysely, tx).selectFrom("users").select("name").execute()),
  ).toEqualTypeOf<{ name: string }[]>();
  expectTypeOf(await transaction(async (tx) => drizzle(tx.client).select().from(users))).toEqualTypeOf<
    { name: string }[]
  >();
});

await start({ tasks: [fulfil, resizer, double, tick], singletons: [keeper], context: { region: "eu" } });
