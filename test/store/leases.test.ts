import { describe, expect, test } from "vitest";
import { holdsLease } from "../../src/store/leases/leases.js";
import { take } from "../../src/store/queue/take.js";
import { recordOrAbort } from "../../src/store/queue/steps.js";
import { q } from "../../src/store/sql/query.js";
import { openStore, stepRecord } from "../support/open-store.js";
import { connectPostgres, isBehindPooler, newStore, onBothStores, postgresUrl } from "../support/stores.js";

onBothStores((kind) => {
  async function fleet() {
    const opened = openStore((await newStore(kind)).location);
    await opened.join("a");
    await opened.join("b");
    return opened;
  }

  test("an eviction holds only if the counter has not moved, and then heartbeats and claims are refused", async () => {
    const { store, enqueue, claim } = await fleet();
    await enqueue("t");
    expect(await store.heartbeat("a")).toBe(true);
    expect(await store.markEvicted({ id: "a", beat: 0, grounds: "silent", by: "b" })).toBe(false);
    expect(await store.markEvicted({ id: "a", beat: 1, grounds: "silent", by: "b" })).toBe(true);
    expect(await store.heartbeat("a")).toBe(false);
    expect(await claim("a")).toEqual([]);
    expect(await store.freeEvicted("a")).toMatchObject({ grounds: "silent", finished: true });
    expect((await store.readLeases()).leases.map(({ id }) => id)).toEqual(["b"]);
    expect(await store.heartbeat("a")).toBe(false);
  });

  test("a live node's tasks cannot be freed", async () => {
    const { store, enqueue, claim } = await fleet();
    await enqueue("t");
    await claim("a");
    expect(await store.freeEvicted("a")).toEqual({ tasks: [], finished: false });
    expect(await store.readClaims("a")).toHaveLength(1);
  });

  test("taking back a node's crashes writes nothing to the history of a task that was deleted meanwhile", async () => {
    const made = await newStore(kind);
    const { store, join, enqueue, claim, evict } = openStore(made.location);
    await join("a");
    await enqueue("t");
    await claim("a");
    await evict("a", "silent");
    // A deletion removes the task's row first, and its history in a later commit.
    await made.query("delete from watchbill.tasks");
    const history = await made.query("select * from watchbill.events");
    expect(history).toHaveLength(1);
    await store.uncountCrashes("a");
    expect(await made.query("select * from watchbill.events")).toEqual(history);
  });

  test("a task is a suspect after two crashes and dead after a fifth in which it ran alone, unless it records a step", async () => {
    const { store, join, enqueue, claim, evict } = await fleet();
    await enqueue("t");
    let nodes = 0;
    const crash = async (recordsStep = false, isAlone = false, grounds = "gone") => {
      const owner = `n${nodes++}`;
      await join(owner);
      const [plain] = await claim(owner);
      const task =
        plain ?? (await store.claim({ owner, slots: 1, wanted: [], suspects: [{ name: "job", version: 1 }] })).tasks[0];
      if (recordsStep) await store.recordStepAlone(stepRecord(task, owner));
      if (isAlone) await store.markAlone(task);
      await evict(owner, grounds);
      const { state, crashes } = (await store.readTask("t"))?.task ?? {};
      return `${plain ? "plain" : "suspect"} ${state} ${crashes}`;
    };
    const seen = [
      await crash(),
      await crash(),
      await crash(),
      await crash(true),
      await crash(),
      await crash(),
      await crash(),
      await crash(),
      await crash(false, true, "silent"),
      await store.uncountCrashes(`n${nodes - 1}`).then(() => crash(false, true)),
    ];
    expect(seen).toEqual([
      "plain waiting 1",
      "plain waiting 2",
      "suspect waiting 3",
      "suspect waiting 1",
      "plain waiting 2",
      "suspect waiting 3",
      "suspect waiting 4",
      "suspect waiting 4",
      "suspect waiting 5",
      "suspect dead 5",
    ]);
  });

  test("a release and a crash before a task's turn cost it nothing, and it is not prefetched again", async () => {
    const { store, join, enqueue, claim, evict } = await fleet();
    await enqueue("started", "ahead");
    expect(await claim("a", 1, 1)).toHaveLength(2);
    await evict("a");
    const crashes = async (id) => (await store.readTask(id))?.task.crashes;
    expect([await crashes("started"), await crashes("ahead")]).toEqual([1, 0]);
    expect((await claim("b", 1, 1)).map(({ id }) => id)).toEqual(["started"]);
    await evict("b", "left");
    await join("c");
    expect((await claim("c"))[0]).toMatchObject({ id: "started", crashes: 1, attempts: 2, fence: 3 });
  });

  test("history covers the latest 50 claims", async () => {
    const { store, enqueue, claim } = await fleet();
    await enqueue("t");
    for (let round = 0; round < 60; round++) {
      const [task] = await claim("a");
      await store.finish([{ task, kind: "failed", error: "{}", delayMs: 0 }]);
      await store.wakeDue();
    }
    const fences = (await store.readTask("t"))?.events.map(({ fence }) => fence) ?? [];
    expect([Math.min(...fences), fences.length]).toEqual([11, 50]);
  });

  test.each(["cancel", "retry"])("history is also trimmed when a %s adds to it", async (action) => {
    const { store, enqueue, claim } = await fleet();
    await enqueue("t");
    for (let round = 0; round < 50; round++) {
      const [task] = await claim("a");
      await store.finish([{ task, kind: "reset", steps: [] }]);
    }
    const [task] = await claim("a");
    if (action === "cancel") await store.cancel(["t"], 1);
    else {
      await store.recordStepAlone(stepRecord(task, "step"));
      await store.finish([{ task, kind: "done", result: "1" }]);
      await store.retry(["t"], 1, { seq: task.seq, from: "step" });
    }
    const fences = (await store.readTask("t"))?.events.map(({ fence }) => fence) ?? [];
    expect([Math.min(...fences), Math.max(...fences)]).toEqual([2, 51]);
  });

  test("nodes that claim together never get the same task", async () => {
    const { enqueue, claim } = await fleet();
    await enqueue(...Array.from({ length: 400 }, (_, index) => `t${index}`));
    const drain = async (owner) => {
      const ids: string[] = [];
      for (let tasks = await claim(owner, 7); tasks.length > 0; tasks = await claim(owner, 7))
        ids.push(...tasks.map(({ id }) => id));
      return ids;
    };
    const ids = (await Promise.all(["a", "b", "a", "b"].map(drain))).flat();
    expect([ids.length, new Set(ids).size]).toEqual([400, 400]);
  });
});

describe.skipIf(!postgresUrl)("postgres, with a statement left uncommitted", () => {
  async function inFlight(location, query, name = "frozen") {
    const client = await connectPostgres({ connectionString: location, application_name: name });
    await client.query("begin");
    await client.query(query.render("postgres"));
    return client;
  }

  test("a claim in flight keeps its lease from being deleted, but not from beating", async () => {
    const { location } = await newStore("postgres");
    const { store, join, enqueue, evict } = openStore(location);
    await join("a");
    await enqueue("t");
    const claiming = await inFlight(location, take("a", q`id = 't' and ${holdsLease("a")}`));
    expect(await store.heartbeat("a")).toBe(true);
    expect(await evict("a")).toMatchObject({ tasks: [], finished: false });
    await claiming.query("commit");
    expect(await store.freeEvicted("a")).toMatchObject({ tasks: [{ id: "t" }], finished: true });
  });

  test.skipIf(isBehindPooler)(
    "an eviction ends the node's listener, and spares what its process opens after joining again",
    async () => {
      const { location } = await newStore("postgres");
      const { store, join } = openStore(location, "frozen");
      const connect = () => connectPostgres({ connectionString: location, application_name: "watchbill frozen" });
      await join("a");
      const [listener, earlier, later] = [await connect(), await connect(), await connect()];
      await listener.query("listen watchbill");
      await earlier.query("begin");
      await store.markEvicted({ id: "a", grounds: "blocked", by: "a" });
      await join("b");
      await later.query("begin");
      await store.endTransactions("a");
      await expect.poll(() => listener.query("listen watchbill").catch(() => "ended")).toBe("ended");
      await expect.poll(() => earlier.query("select").catch(() => "ended")).toBe("ended");
      await later.query("commit");
    },
  );

  test("a step in flight keeps its task from moving until its transaction is ended", async () => {
    const { location } = await newStore("postgres");
    const frozen = openStore(location, "frozen");
    const { store, evict } = openStore(location);
    await frozen.join("a");
    await frozen.enqueue("t");
    const [task] = await frozen.claim("a");
    const stepping = await inFlight(location, recordOrAbort([stepRecord(task, "s")])[0], "watchbill frozen");
    expect(await evict("a")).toMatchObject({ tasks: [], finished: false });
    await store.endTransactions("a");
    await expect.poll(async () => (await store.freeEvicted("a")).finished).toBe(true);
    await expect(stepping.query("commit")).rejects.toThrow();
    expect(await store.readTask("t")).toMatchObject({ task: { state: "waiting" }, steps: [] });
  });
});
