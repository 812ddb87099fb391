import { describe, test } from "vitest";
import { realClock } from "../../src/base/clock.js";
import { realRandom } from "../../src/base/random.js";
import { openDatabase } from "../../src/store/open.js";
import { MIGRATIONS, type Migration, migrate } from "../../src/store/migrations/migrate.js";
import { connectClient, startNode } from "../support/nodes.js";
import { connectPostgres, newStore, onBothStores, postgresUrl } from "../support/stores.js";
import { startPayments } from "./payments.js";

function tablesIn(dialect) {
  const tables = new Set<string>();
  for (const statement of MIGRATIONS.flatMap(({ statements }) => statements(dialect))) {
    const [, verb, table, renamed] = /^(create|drop|alter) table (\S+)(?: rename to (\S+))?/.exec(statement) ?? [];
    if (verb === "create") tables.add(table);
    if (verb === "drop" || renamed) tables.delete(table);
    if (renamed) tables.add(`watchbill.${renamed.replace("watchbill.", "")}`);
  }
  return [...tables];
}

/** A plausible migration of a future version. Running it twice would fail. */
const ADDITIVE: Migration = {
  additive: true,
  statements: (dialect) => tablesIn(dialect).map((table) => `alter table ${table} add column added_later text`),
};
const BREAKING: Migration = { additive: false, statements: () => ["create table watchbill.successor (id integer)"] };

/** Stands in for a process of a newer version, which repeats its migration for as long as the store is contended. */
async function upgrade(store, newer: Migration[], onContended?: () => unknown) {
  const parts = { clock: realClock, random: realRandom };
  const database = openDatabase({ ...parts, location: store.location, tag: "newer", migrate: false, role: "client" });
  const operation = () => migrate(database, { migrations: [...MIGRATIONS, ...newer] });
  try {
    for (;;) {
      try {
        return await database.run(operation, {
          pool: "engine",
          access: database.dialect === "sqlite" ? "write" : "report",
        });
      } catch (error) {
        if (error.code !== "STORE_UNAVAILABLE") throw error;
        onContended?.();
      }
    }
  } finally {
    await database.close();
  }
}

onBothStores((kind) => {
  test.concurrent("ten newer processes migrate once between them, while older ones work on", async (context) => {
    const { expect, onTestFinished } = context;
    const store = await newStore(kind, onTestFinished);
    const payments = await startPayments(store, context, { nodes: 1 });
    await Promise.all(Array.from({ length: 10 }, () => upgrade(store, [ADDITIVE])));
    expect(await store.query("select version from watchbill.migrations order by version")).toHaveLength(
      MIGRATIONS.length + 1,
    );

    // An older process can still join, write to every table, and leave.
    const older = await startNode(store, {}, onTestFinished);
    await older.pause("other");
    await older.space().write(["a tuple"]);
    await older.stop();
    expect(await store.query("select node from watchbill.evictions")).toEqual([{ node: older.id }]);
    await payments.audit();
    await payments.expectNoEviction();
  });

  test.concurrent("an older version refuses an incompatible format, and says to upgrade", async (context) => {
    const { expect, onTestFinished } = context;
    const store = await newStore(kind, onTestFinished);
    await connectClient(store, onTestFinished).counts();
    await upgrade(store, [BREAKING, ADDITIVE]);
    const refusal = { code: "STORE_TOO_NEW", message: expect.stringMatching(/Upgrade the watchbill package/) };
    await expect(startNode(store, {}, onTestFinished)).rejects.toMatchObject(refusal);
    await expect(connectClient(store, onTestFinished).enqueue("anything")).rejects.toMatchObject(refusal);
    expect(await store.query("select id from watchbill.nodes union all select id from watchbill.tasks")).toEqual([]);
  });
});

describe.skipIf(!postgresUrl)("postgres", () => {
  test("a migration that meets a long transaction times out, and does not block the workers for long", async (context) => {
    const { expect, onTestFinished } = context;
    const store = await newStore("postgres", onTestFinished);
    const payments = await startPayments(store, context, { nodes: 1 });
    const report = await connectPostgres(store.location, onTestFinished);
    await report.query("begin; select count(*) from watchbill.tasks");
    let gaveWay = 0;
    const upgraded = upgrade(store, [ADDITIVE], () => gaveWay++);
    await expect.poll(() => gaveWay).toBeGreaterThan(0);
    await report.query("commit");
    await upgraded;
    await payments.audit();
    await payments.expectNoEviction();
  });
});
