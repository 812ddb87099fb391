import Sqlite from "better-sqlite3";
import pg from "pg";
import * as v from "valibot";
import { describe, expect, onTestFinished, test } from "vitest";
import { task } from "watchbill";
import { z } from "zod";
import { connectClient, emptyItems, gate, nodeOnNewStore, startNode, times, untilState } from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { connectPostgres, newStore, onBothStores, postgresUrl } from "../support/stores.js";

const job = task("job");

onBothStores((kind) => {
  test("an id makes one task, however many ask at once", async () => {
    const store = await newStore(kind);
    const clients = times(4, () => connectClient(store));
    const answers = await Promise.all(times(40, (index) => clients[index % 4].enqueue(job, index, { id: "once" })));
    expect(answers.filter(({ created }) => created)).toHaveLength(1);
    expect((await clients[0].get("once")).input).toBe(answers.findIndex(({ created }) => created));
    await expect(clients[0].enqueue("other", 1, { id: "once" })).rejects.toMatchObject({ code: "ID_CONFLICT" });
  });

  test("one refusal among enqueues that arrive together fails no other", async () => {
    const client = connectClient(await newStore(kind));
    await client.enqueue("other", 1, { id: "taken" });
    const answers = await Promise.allSettled(["a", "taken", "b"].map((id) => client.enqueue(job, 1, { id })));
    expect(answers.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  });

  test("enqueueMany takes 100,000 items, and all or none", async () => {
    const client = connectClient(await newStore(kind));
    await client.enqueue("other", 1, { id: "taken" });
    const items = times(100_000, (input) => ({ input }));
    await expect(client.enqueueMany(job, [...items.slice(0, 6000), { id: "taken" }])).rejects.toMatchObject({
      code: "ID_CONFLICT",
    });
    await expect(client.enqueueMany(job, [{ input: 1 }, { input: () => 1 }])).rejects.toThrow(
      "items[1].input is a function",
    );
    expect((await client.counts({ name: job })).waiting).toBe(0);
    const answers = await client.enqueueMany(job, [...items, { id: "twice" }, { id: "twice" }]);
    expect(answers.slice(-2).map(({ created }) => created)).toEqual([true, false]);
    expect((await client.counts({ name: job })).waiting).toBe(100_001);
    expect((await client.get(answers[99_999].id))?.input).toBe(99_999);
  });

  test("tasks start by priority, then in enqueue order, and a node takes only names that it has", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const order: unknown[] = [];
    const [first, second] = ["first", "second"].map((name) => task(name, (input) => void order.push(input)));
    await client.enqueue("unknown", 0, { id: "unknown", priority: 9 });
    await client.enqueueMany(first, [
      { input: "d" },
      { input: "f", priority: -1 },
      { input: "a", priority: 5 },
      { input: "c", priority: 1 },
      { input: "e" },
    ]);
    await client.enqueue(second, "b", { priority: 3 });
    await startNode(store, { tasks: [first, second], slots: 1 });
    await expect.poll(() => order.join("")).toBe("abcdef");
    expect(await client.get("unknown")).toMatchObject({ state: "waiting", attempts: 0, blockedBy: "unserved" });
  });

  test("a task is unserved once the last node that served it has crashed, though its lease is left", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    await client.enqueue("job", 1, { id: "t" });
    await openStore(store.location).join("crashed");
    await store.query(`update watchbill.nodes set serves = '[{"name":"job","version":1}]'`);
    expect((await client.get("t"))?.blockedBy).toBe("slots");
    await store.query("update watchbill.nodes set heartbeat_at = heartbeat_at - 12000");
    expect((await client.get("t"))?.blockedBy).toBe("unserved");
  });

  test("one name's backlog does not keep another waiting", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const order: unknown[] = [];
    const [bulk, rare] = ["bulk", "rare"].map((name) => task(name, () => void order.push(name)));
    await client.enqueueMany(bulk, emptyItems(500));
    await client.enqueue(rare);
    await startNode(store, { tasks: [bulk, rare], slots: 1 });
    await expect.poll(() => order).toContain("rare");
    expect(order.indexOf("rare")).toBeLessThan(5);
  });

  test("a delay or a time is kept by the store's clock", async () => {
    const timed = task("timed", () => Date.now());
    const { node } = await nodeOnNewStore(kind, { tasks: [timed] });
    const before = Date.now();
    const [delayed, dated, later] = await node.enqueueMany(timed, [
      { delay: 150 },
      { at: new Date(before + 200) },
      { delay: "1h" },
    ]);
    expect(await node.result(timed, delayed.id)).toBeGreaterThanOrEqual(before + 149);
    expect(await node.result(timed, dated.id)).toBeGreaterThanOrEqual(before + 199);
    expect(await node.get(later.id)).toMatchObject({ state: "scheduled", blockedBy: "delay" });
  });

  test("`maxWaiting` is not overshot by clients that race, and a duplicate id is still accepted", async () => {
    const store = await newStore(kind);
    const small = task("small", { maxWaiting: 25 });
    const clients = times(4, () => connectClient(store));
    await clients[0].enqueue(small, 0, { id: "first", delay: "1h" });
    const answers = await Promise.allSettled(times(80, (index) => clients[index % 4].enqueue(small, index)));
    expect(answers.filter(({ status }) => status === "fulfilled")).toHaveLength(24);
    expect(answers.find(({ status }) => status === "rejected")).toMatchObject({ reason: { code: "QUEUE_FULL" } });
    expect(await clients[1].enqueue(small, 0, { id: "first" })).toEqual({ id: "first", created: false });
  });

  test('`whenFull: "wait"` waits for capacity, and a limit that nodes declared applies to an enqueue by name', async () => {
    const { opened, open } = gate();
    const small = task("small", { maxWaiting: 1 }, () => opened as Promise<void>);
    const { store, node } = await nodeOnNewStore(kind, { tasks: [small], slots: 1 });
    const client = connectClient(store);
    await untilState(node, (await client.enqueue("small")).id, "running");
    await client.enqueue("small");
    await expect(client.enqueue("small")).rejects.toMatchObject({ code: "QUEUE_FULL" });
    await expect(client.enqueueMany(small, [{}, {}], { whenFull: "wait" })).rejects.toMatchObject({
      code: "QUEUE_FULL",
    });
    await expect(client.enqueue(small, 1, { whenFull: "wait", signal: AbortSignal.timeout(50) })).rejects.toMatchObject(
      { name: "TimeoutError" },
    );
    const waiting = client.enqueue(small, 1, { whenFull: "wait" });
    open();
    await node.result((await waiting).id);
    expect((await node.counts()).done).toBe(3);
  });

  test("input is checked at both ends, stored raw, and transformed once", async () => {
    const doubled = task("doubled", { input: z.object({ n: z.number().transform((n) => n * 2) }) }, ({ n }) => n);
    const lazy = task(
      "lazy",
      {
        input: v.pipeAsync(
          v.string(),
          v.transformAsync(async (text) => text.length),
        ),
        output: z.number().max(3),
      },
      (n) => n,
    );
    const { store, node } = await nodeOnNewStore(kind, { tasks: [doubled, lazy] });
    const { id } = await node.enqueue(doubled, { n: 2 });
    expect(await node.result(doubled, id)).toBe(4);
    expect((await node.get(id))?.input).toEqual({ n: 2 });
    expect(await node.result((await node.enqueue(lazy, "abc")).id)).toBe(3);
    await expect(node.enqueue(doubled, { n: "2" } as never)).rejects.toMatchObject({
      code: "INVALID_INPUT",
      message: expect.stringMatching(/input\.n: /),
    });
    const unchecked = await connectClient(store).enqueue("doubled", { n: "2" });
    expect(await untilState(node, unchecked.id, "dead")).toMatchObject({
      attempts: 1,
      error: { code: "INVALID_INPUT" },
    });
    const tooLong = await node.enqueue(lazy, "abcd");
    expect(await untilState(node, tooLong.id, "dead")).toMatchObject({
      attempts: 1,
      error: { code: "INVALID_OUTPUT" },
    });
  });

  test("an edit during a run gets one follow-up, with the latest input", async () => {
    const { opened, open } = gate();
    const seen: unknown[] = [];
    const refresh = task(
      "refresh",
      { key: ({ record }: { record: string; edit: number }) => record, concurrencyPerKey: 1 },
      async (input) => {
        seen.push(input);
        await opened;
      },
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [refresh] });
    const edit = (record, edit) => node.enqueue(refresh, { record, edit }, { coalesce: true });
    await untilState(node, (await edit("a", 1)).id, "running");
    const followUps = await Promise.all([edit("a", 2), edit("a", 3)]);
    const last = await edit("a", 4);
    expect([...followUps, last].map(({ id, created }) => [id, created])).toEqual(
      [true, false, false].map((created) => [last.id, created]),
    );
    expect((await edit("b", 1)).created).toBe(true);
    open();
    await node.result(last.id);
    expect(seen.filter(({ record }: never) => record === "a")).toEqual([1, 4].map((edit) => ({ record: "a", edit })));
  });

  test("coalescing keeps a batch's order, and takes the version and key of the latest input", async () => {
    const client = connectClient(await newStore(kind));
    const [older, newer] = [1, 2].map((version) => task("job", { version, key: String }));
    await client.enqueueMany(older, [{ input: "a", coalesce: "x" }, { input: "b" }]);
    await client.enqueue(newer, "c", { coalesce: "x" });
    expect((await client.list()).tasks).toMatchObject([{ input: "b" }, { input: "c", key: "c", version: 2 }]);
  });

  test("`maxWaiting` holds after retention has taken the newest rows", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const small = task("small", { maxWaiting: 20 });
    await client.enqueueMany(job, emptyItems(100));
    await client.enqueue(small);
    await store.query("delete from watchbill.tasks");
    await expect(client.enqueueMany(small, emptyItems(21))).rejects.toMatchObject({ code: "QUEUE_FULL" });
  });

  test("a delayed task that is cancelled and retried keeps its time", async () => {
    const client = connectClient(await newStore(kind));
    const { id } = await client.enqueue(job, 1, { delay: "3d" });
    const before = await client.get(id);
    expect([await client.cancel(id), await client.retry(id)]).toEqual([true, true]);
    expect(await client.get(id)).toMatchObject({ state: "scheduled", runAt: before?.runAt });
  });

  test("text stays text in names, ids and keys", async () => {
    const nasty = `'); drop table watchbill.tasks; -- "\\{,}$1 ? é 🙂 for update`;
    const odd = task(nasty, { key: () => nasty }, (input, run) => run.step(nasty, () => input as string));
    const { node } = await nodeOnNewStore(kind, { tasks: [odd] });
    await node.enqueue(odd, `${nasty}\0`, { id: nasty, meta: nasty });
    expect(await node.result(nasty)).toBe(`${nasty}\0`);
    expect((await node.list({ name: nasty, key: nasty })).tasks).toMatchObject([
      { id: nasty, step: nasty, meta: nasty },
    ]);
    await node.enqueue(odd, "1", { id: "NULL" });
    expect(await node.result("NULL")).toBe("1");
  });

  test("`stop` lets an enqueue that has begun finish, and refuses the next", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const enqueuing = client.enqueue(job, 1);
    await client.stop();
    expect(await connectClient(store).get((await enqueuing).id)).toMatchObject({ input: 1 });
    await expect(client.enqueue(job, 2)).rejects.toMatchObject({ code: "STOPPED" });
  });
});

test.each([
  [{ id: "" }, "`id` cannot be"],
  [{ id: "a\0b" }, "without NUL"],
  [{ delay: "soon" }, "`delay` cannot be 'soon'"],
  [{ at: new Date(NaN) }, "`at` cannot be"],
  [{ at: new Date(), delay: 1 }, "cannot be used together"],
  [{ priority: 1.5 }, "a whole number"],
  [{ jobId: "x" }, 'no option "jobId"'],
  [{ coalesce: true }, "the text to coalesce by"],
])("the options %j are refused", async (options, message) => {
  await expect(connectClient(await newStore("sqlite")).enqueue("job", 1, options)).rejects.toThrow(message);
});

describe("in a better-sqlite3 transaction", () => {
  async function setUp() {
    const store = await newStore("sqlite");
    const database = new Sqlite(store.location);
    onTestFinished(() => void database.close());
    database.exec("create table users (name text)");
    return { store, database, client: connectClient(store) };
  }

  test("the task commits or rolls back with it, even as the store's first use", async () => {
    const { database, client } = await setUp();
    const signUp = database.transaction((name, input) => {
      database.prepare("insert into users values (?)").run(name);
      const enqueued = client.enqueue(job, input, { tx: database, id: name });
      if (name === "undone") throw new Error("changed our mind");
      return [enqueued];
    });
    expect(() => signUp("undone", 1)).toThrow("changed our mind");
    expect(() => signUp("unstorable", () => 1)).toThrow("is a function");
    expect(await signUp("kept", 1)[0]).toEqual({ id: "kept", created: true });
    expect((await client.list()).tasks.map(({ id }) => id)).toEqual(["kept"]);
    expect(database.prepare("select name from users").pluck().all()).toEqual(["kept"]);
  });

  test("a database with no transaction open, or on another file, is refused", async () => {
    const { database, client } = await setUp();
    expect(() => client.enqueue(job, 1, { tx: database })).toThrow("with a transaction open");
    const other = (await setUp()).database.exec("begin");
    expect(() => client.enqueue(job, 1, { tx: other })).toThrow("but the store is");
  });
});

describe.skipIf(!postgresUrl)("in a pg transaction", () => {
  async function setUp() {
    const store = await newStore("postgres");
    const tx = await connectPostgres(store.location);
    return { store, tx, client: connectClient(store) };
  }

  test("the task commits or rolls back with it, and a refusal leaves it usable", async () => {
    const { tx, client } = await setUp();
    const single = task("single", { maxWaiting: 1 });
    await tx.query("begin");
    await client.enqueue(job, 1, { tx, id: "undone" });
    await tx.query("rollback; begin");
    await client.enqueueMany(job, [{ id: "a" }, { id: "b" }], { tx });
    expect(await client.enqueue(job, 1, { tx, id: "a" })).toEqual({ id: "a", created: false });
    await expect(client.enqueueMany("other", [{ id: "c" }, { id: "a" }], { tx })).rejects.toMatchObject({
      code: "ID_CONFLICT",
    });
    await client.enqueue(single, 1, { tx, id: "d" });
    await expect(client.enqueue(single, 2, { tx })).rejects.toMatchObject({ code: "QUEUE_FULL" });
    expect(await client.get("a")).toBeUndefined();
    await tx.query("commit");
    expect((await client.list()).tasks.map(({ id }) => id)).toEqual(["d", "b", "a"]);
  });

  test("a call that is under way at a rollback writes nothing, not even in the connection's next transaction", async () => {
    const { tx, client } = await setUp();
    await client.enqueue(job, 0, { id: "first" });
    const debounce = { key: "index", wait: "1h" };
    for (const ending of ["rollback", "rollback; begin"]) {
      await tx.query("begin");
      const late = client.enqueue(job, 1, { tx, debounce });
      const ended = Promise.all(ending.split("; ").map((statement) => tx.query(statement)));
      await expect(late).rejects.toMatchObject({ code: "TRANSACTION_CLOSED" });
      await ended;
    }
    await tx.query("commit");
    expect((await client.list()).tasks.map(({ id }) => id)).toEqual(["first"]);
  });

  test("an id that it has not committed holds up no other enqueue", async () => {
    const { tx, client } = await setUp();
    await client.enqueue(job, 0);
    await tx.query("begin");
    await client.enqueue(job, 1, { tx, id: "slow" });
    const [blocked, bystander] = [client.enqueue(job, 2, { id: "slow" }), client.enqueue(job, 3)];
    expect((await bystander).created).toBe(true);
    await tx.query("commit");
    expect((await blocked).created).toBe(false);
  });

  test("a pool, or a client with no transaction open, is refused", async () => {
    const { store, tx, client } = await setUp();
    await expect(client.enqueue(job, 1, { tx })).rejects.toThrow("with a transaction open");
    await expect(client.enqueue(job, 1, { tx: new pg.Pool({ connectionString: store.location }) })).rejects.toThrow(
      "not a pool",
    );
  });
});
