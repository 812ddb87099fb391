import { describe, expect, test } from "vitest";
import { patternKeys } from "../../src/definitions/tuple.js";
import { ENGINE_WRITE } from "../../src/store/database.js";
import { type Query, q } from "../../src/store/sql/query.js";
import { times } from "../support/nodes.js";
import { newTask, openStore, stepRecord } from "../support/open-store.js";
import { newStore, postgresUrl } from "../support/stores.js";
import { runEveryOperation } from "./every-operation.js";
import { joining, newTasks, waitingFor } from "./metered-store.js";
import { startTap } from "./tap.js";

async function tappedStore(settings = {}) {
  const tap = await startTap((await newStore("postgres")).location);
  const opened = openStore(tap.location, "test", settings);
  opened.database.notify = () => {};
  // These open a connection in each pool.
  await opened.join("a");
  await opened.store.readStates([]);
  return {
    ...opened,
    async roundTripsOf(act: () => Promise<unknown>) {
      tap.statuses.length = 0;
      await act();
      return [...tap.statuses];
    },
  };
}

describe.skipIf(!postgresUrl)("round trips", () => {
  test("500 tasks take one to record a step or an outcome, whatever it is", async () => {
    const { store, claim, roundTripsOf } = await tappedStore();
    const outcomes = {
      done: (task) => ({ task, kind: "done", result: "1" }),
      failed: (task) => ({ task, kind: "failed", error: "{}", delayMs: 60_000 }),
      dead: (task) => ({ task, kind: "dead", error: "{}" }),
      "waiting for a tuple": (task) => waitingFor(task, patternKeys("default", ["go", task.id])),
      joining: (task) => joining(task, ["child"]),
    };
    await store.enqueueAll({ name: "child", tasks: [newTask("child")] });
    for (const [name, outcome] of Object.entries(outcomes)) {
      await store.enqueueAll({ name: "job", tasks: newTasks(500, name) });
      const tasks = await claim("a", 500);
      expect(tasks).toHaveLength(500);
      expect(await roundTripsOf(() => store.recordSteps(tasks.map((task) => stepRecord(task, "s"))))).toEqual(["I"]);
      expect(await roundTripsOf(() => store.finish(tasks.map(outcome) as never)), name).toEqual(["I"]);
    }
  });

  test("enqueues under 30 names take one", async () => {
    const { store, roundTripsOf } = await tappedStore();
    const requests = times(30, (index) => ({ name: `name ${index}`, tasks: [newTask(`t${index}`)] }));
    expect(await roundTripsOf(() => store.enqueueEach(requests))).toEqual(["I"]);
    expect(await store.readStates(times(30, (index) => `t${index}`))).toHaveLength(30);
  });

  test("are shared by the operations that wait for a node's only connection", async () => {
    const { store, roundTripsOf } = await tappedStore({ maxConnections: 5 });
    const enqueue = (index) => store.enqueueEach([{ name: "job", tasks: [newTask(`t${index}`)] }]);
    const mixed = () =>
      Promise.all([...times(10, enqueue), store.poll({ types: [], singletons: [] }), store.readTask("none")]);
    expect(await roundTripsOf(mixed)).toEqual(["I"]);
    expect(await store.readStates(times(10, (index) => `t${index}`))).toHaveLength(10);
  });

  test("that are shared commit each operation once, and one that fails does so alone", async () => {
    const { database } = await tappedStore({ maxConnections: 5 });
    const run = (query: Query) => database.run(() => query[Symbol.iterator](), ENGINE_WRITE);
    await run(q`create table ledger (n integer check (n % 2 = 0))`);
    const settled = await Promise.allSettled(times(5, (n) => run(q`insert into ledger values (${n}) returning n`)));
    const refused = { reason: { cause: { code: "23514" } } };
    expect(settled).toMatchObject(times(5, (n) => (n % 2 === 0 ? { value: [{ n }] } : refused)));
    expect(await run(q`select n from ledger order by n`)).toEqual([{ n: 0 }, { n: 2 }, { n: 4 }]);
  });

  test("end with no transaction open, except where a late write would undo a newer one", async () => {
    const tapped = await tappedStore();
    const leftOpen: string[] = [];
    await runEveryOperation(tapped, "only", 2, async (operation, act) => {
      if ((await tapped.roundTripsOf(act)).includes("T")) leftOpen.push(operation);
    });
    expect(leftOpen).toEqual([
      "enqueue, coalescing",
      "write a tuple, replacing",
      "pause",
      "resume",
      "override a limit",
    ]);
  });
});
