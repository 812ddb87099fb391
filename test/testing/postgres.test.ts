import { describe, expect, test } from "vitest";
import { sql, task } from "watchbill";
import { testNode } from "watchbill/testing";
import { startTestNode } from "../support/nodes.js";
import { connectPostgres, isBehindPooler, newStore, postgresUrl } from "../support/stores.js";

const START = Date.parse("2030-01-01T00:00Z");
const DAY = 86_400_000;

describe.skipIf(!postgresUrl)("a test node on PostgreSQL", () => {
  test("moves sleeps, delays and cron by its own clock, through a crash and a caller's transaction", async () => {
    const { location } = await newStore("postgres");
    const ran: string[] = [];
    const note = (name: string) => void ran.push(`${name} ${(node.now().getTime() - START) / DAY}`);
    const nap = task("nap", async (_, run) => {
      await run.step("before", () => note("before"));
      await run.sleep("nap", "36 hours");
      return run.now("woke");
    });
    const late = task("late", () => note("late"));
    const daily = task("daily", { cron: "0 0 * * *" }, () => note("daily"));
    const node = await startTestNode({ store: location, now: START, tasks: [nap, late, daily] });
    node.crashAfter("before");
    const tx = await connectPostgres(location);
    await tx.query("begin");
    const { id } = await node.enqueue(nap, undefined, { tx });
    await tx.query("commit");
    await node.enqueue(late, undefined, { delay: "12h" });
    await node.advance(1.5 * DAY - 1);
    expect(await node.get(id)).toMatchObject({ state: "suspended" });
    expect(await node.result(nap, id)).toEqual(new Date(START + 1.5 * DAY));
    expect(ran).toEqual(["before 0", "late 0.5", "daily 1"]);
  });

  test.skipIf(isBehindPooler)("keeps its tables from other nodes, and leaves nothing behind", async () => {
    const store = await newStore("postgres");
    await store.query("create table shared (n integer); insert into shared values (7)");
    await store.query("create schema watchbill_test_1000000000_abandoned0");
    const record = task("record", async (who: string, run) => {
      await run.write("write", sql`insert into notes values (${{ who }}::jsonb)`);
      return run.transaction("read", async (tx) => {
        return (await tx.client.query("select body ->> 'who' as who, n from notes, shared")).rows;
      });
    });
    const use = async (who: string) => {
      const node = await startTestNode({ store: store.location, tasks: [record] });
      await node.sql`create table notes (body jsonb)`;
      const rows = await node.result((await node.enqueue(record, who, { id: "same" })).id);
      await node.stop();
      return rows;
    };
    expect(await Promise.all(["a", "b"].map(use))).toEqual([[{ who: "a", n: 7 }], [{ who: "b", n: 7 }]]);
    await expect(testNode({ store: store.location, slots: 0 })).rejects.toMatchObject({ code: "INVALID_OPTION" });
    expect(await store.query("select nspname from pg_namespace where nspname like 'watchbill%'")).toEqual([]);
  });
});

test.each(["app.db", {}, { url: "postgres://127.0.0.1/app", schema: "jobs" }])("the store %j is refused", (store) =>
  expect(testNode({ store })).rejects.toMatchObject({ code: "INVALID_OPTION" }),
);
