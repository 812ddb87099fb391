import { expect, test } from "vitest";
import { message, PermanentError, task } from "watchbill";
import {
  aborted,
  emptyItems,
  eventually,
  gate,
  nodeOnNewStore,
  startTestNode,
  times,
  untilState,
} from "../support/nodes.js";
import { newTask, openStore, stepRecord } from "../support/open-store.js";
import { newStore, onBothStores, type TestStore } from "../support/stores.js";

/** Every row of every table, as text. */
async function dump(store: TestStore) {
  const tables = await store.query(
    store.kind === "sqlite"
      ? "select substr(name, 11) as name from sqlite_master where type = 'table' and name like 'watchbill%'"
      : "select tablename as name from pg_tables where schemaname = 'watchbill'",
  );
  const rows: Record<string, string[]> = {};
  for (const { name } of tables as { name: string }[])
    rows[name] = (await store.query(`select * from watchbill.${name}`)).map((row) => JSON.stringify(row));
  return rows;
}

const tablesWith = async (store: TestStore, text: string) =>
  Object.entries(await dump(store)).flatMap(([name, rows]) => (rows.some((row) => row.includes(text)) ? name : []));

onBothStores((kind) => {
  test("deleting by tag leaves nothing of a customer in any table, and all of the others", async () => {
    const byCustomer = { key: (customer: string) => customer, throttlePerKey: { max: 1, per: "1h" } } as const;
    const child = task("child", byCustomer, (customer: string) => customer);
    const options = { tags: (customer: string) => [customer], onDead: ({ input }) => input };
    const order = task("order", options, async (customer: string, run) => {
      await run.step(`load ${customer}`, ({ emit }) => (void emit(customer), customer));
      await run.spawnMany("children", child, [{ input: customer }, { input: customer }], { detached: true });
      if (run.id.startsWith("dies")) throw new PermanentError(customer);
      await run.waitFor("approval", [customer]);
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [order, child] });
    for (const customer of ["MARKER", "other"]) {
      for (const id of ["dies", "waits"])
        await node.enqueue(order, customer, { id: `${id} ${customer}`, meta: customer });
    }
    await eventually(async () => expect(await node.counts()).toMatchObject({ dead: 2, suspended: 2, done: 4 }));
    await node.pause(child, { key: "MARKER" });
    await node.send("waits MARKER", message<string>("note"), "MARKER");
    expect(await tablesWith(store, "MARKER")).toEqual(
      expect.arrayContaining(["key_queues", "pauses", "steps", "events", "tags", "messages", "chunks"]),
    );

    expect(await node.deleteMany({ tag: "MARKER" })).toBe(7);
    expect(await tablesWith(store, "MARKER")).toEqual([]);
    const { tasks, ...others } = await dump(store);
    const seqs = tasks.map((row) => String(JSON.parse(row).seq));
    const orphans = Object.entries(others).flatMap(([table, rows]) =>
      rows.filter((row) => table !== "wake_ups" && !seqs.includes(String(JSON.parse(row).task ?? seqs[0]))),
    );
    expect([tasks.length, orphans]).toEqual([7, []]);
  });

  test("a running task is aborted and writes nothing more, its id is free, and its parent's join ends", async () => {
    const [started, stopped] = [gate(), gate()];
    const child = task("child", async (_, run) => {
      await run.step("slow", ({ signal }) => (started.open(), aborted(signal))).finally(stopped.open);
    });
    const parent = task("parent", async (_, run) =>
      run.join("j", [await run.spawn("c", child, undefined, { id: "c" })]),
    );
    const { node, store } = await nodeOnNewStore(kind, { tasks: [parent, child] });
    await node.enqueue(parent, undefined, { id: "p" });
    await Promise.all([started.opened, untilState(node, "p", "suspended")]);
    const [{ seq }] = await store.query("select seq from watchbill.tasks where id = 'c'");

    expect([await node.delete("c"), await node.delete("c")]).toEqual([true, false]);
    expect(await node.result(parent, "p")).toMatchObject([{ status: "rejected", reason: { code: "NOT_FOUND" } }]);
    expect((await node.enqueue("other", null, { id: "c" })).created).toBe(true);
    await stopped.opened;
    await node.stop();
    for (const table of ["steps", "events"])
      expect(await store.query(`select * from watchbill.${table} where task = ${Number(seq)}`)).toEqual([]);
  });

  test("a repeated deletion spares a new task with the same id, and a node finishes an abandoned one", async () => {
    const place = await newStore(kind);
    const { store, join, enqueue, claim } = openStore(place.location);
    await join("node");
    await enqueue("p");
    const [parent] = await claim("node");
    const tasks = times(4100, (n) => newTask(`c${n}`));
    await store.recordSpawn(stepRecord(parent, "s"), {
      name: "child",
      tasks,
      parent: { seq: parent.seq, detached: true },
    });
    const request = { seqs: [parent.seq], nonce: 1 };
    expect(await store.delete({ ...request, state: "dead" })).toEqual({ changed: 0, isComplete: true });
    expect(await store.delete(request)).toEqual({ changed: 1, isComplete: false });
    await enqueue("p");
    expect(await store.finish([{ task: parent, kind: "failed", error: "{}", delayMs: 0 }])).toEqual([false]);
    expect(await store.continueCascade(1)).toBe(false);
    expect((await store.delete(request)).changed).toBe(1);
    expect(await place.query("select id from watchbill.tasks")).toEqual([{ id: "p" }]);
    expect(await place.query("select * from watchbill.events")).toEqual([]);
  });
});

test("a deletion by tag says so if no node has tagged some tasks, until those are gone", async () => {
  const node = await startTestNode({});
  await node.enqueueMany("unserved", [{ tags: ["t"] }, {}]);
  await node.sql`insert into watchbill_task_types (name, version, max_waiting, keep_done_ms, keep_dead_ms, has_on_dead, has_tags)
    values ('unserved', 1, 9, 0, 0, 0, 1)`;
  const outcome = node.deleteMany({ tag: "t" }).catch((error) => error);
  await node.runUntilIdle();
  await node.advance("20s");
  expect(await outcome).toMatchObject({ code: "TIMEOUT", details: { changed: 1, names: ["unserved"] } });
  await node.deleteMany({ name: "unserved" });
  expect(await node.deleteMany({ tag: "t" })).toBe(0);
});

test("deleteMany refuses a filter that has gone missing, and takes more than a batch under testNode", async () => {
  const node = await startTestNode({ tasks: [task("tagged", { tags: () => ["t"] }, () => {})] });
  await node.enqueueMany(
    "job",
    emptyItems(1500).map(() => ({ tags: ["t"] })),
  );
  for (const filter of [{}, { name: "job", tag: undefined }, { since: 2, until: 1 }])
    await expect(node.deleteMany(filter)).rejects.toMatchObject({ code: "INVALID_OPTION" });
  expect(await node.deleteMany({ tag: "t" })).toBe(1500);
});
