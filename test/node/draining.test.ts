import { describe, expect, test } from "vitest";
import { batch, RetryAfterError, singleton, task } from "watchbill";
import { aborted, connectClient, emptyItems, eventually, gate, startNode, startTestNode } from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  describe.concurrent("a drain", () => {
    test("runs what is due and what follows at once, and leaves the rest", async ({ onTestFinished }) => {
      const store = await newStore(kind, onTestFinished);
      let tries = 0;
      const flaky = task("flaky", () => (++tries < 3 ? Promise.reject(new RetryAfterError(0)) : 1));
      const keyed = task("keyed", { key: () => "one", concurrencyPerKey: 1 }, () => {});
      const parent = task("parent", async (_, run) => {
        for (const round of [1, 2]) await run.join(`join ${round}`, [await run.spawn(`spawn ${round}`, flaky)]);
      });
      const sleeper = task("sleeper", (_, run) => run.sleep("nap", "1 hour"));
      const throttled = task("throttled", { throttle: { max: 2, per: "1h" } }, () => {});
      const paused = task("paused", () => {});
      const failing = task("failing", { backoff: { initial: "1h", jitter: 0 } }, () => Promise.reject(Error("no")));
      const dying = task("dying", { retries: 0, onDead() {} }, () => Promise.reject(Error("no")));
      const client = connectClient(store, onTestFinished);
      await client.pause("paused");
      for (const name of ["parent", "sleeper", "paused", "failing", "dying", "unserved"]) await client.enqueue(name);
      for (const each of [throttled, keyed]) await client.enqueueMany(each, emptyItems(5));

      const tasks = [flaky, keyed, parent, sleeper, throttled, paused, failing, dying];
      const singletons = [singleton("endless", ({ signal }) => aborted(signal))];
      const node = await startNode(store, { tasks, singletons }, onTestFinished);
      expect(await node.drain()).toEqual({ done: 11, dead: 1, failed: 1 });
      expect(await client.counts()).toMatchObject({ done: 11, waiting: 5, running: 0, suspended: 1, scheduled: 1 });
      await expect(node.enqueue(paused)).rejects.toMatchObject({ code: "STOPPED" });
    });

    test("runs batches that are not full, without waiting out their `wait`", async ({ onTestFinished }) => {
      const store = await newStore(kind, onTestFinished);
      const calls: string[] = [];
      const options = { max: 10, wait: "1h" } as const;
      const note = (inputs: string[]) => void calls.push(inputs.join(""));
      const plain = batch("plain", options, note);
      const keyed = batch("keyed", { ...options, key: (input: string) => input, concurrency: 1 }, note);
      const parent = task("parent", async (_, run) => run.join("join", [await run.spawn("spawn", plain, "c")]));
      const node = await startNode(store, { tasks: [plain, keyed, parent] }, onTestFinished);
      await node.enqueueMany(keyed, [{ input: "a" }, { input: "b" }, { input: "a" }]);
      const resting = "select key from watchbill.key_queues where wake_at is not null";
      await eventually(async () => expect(await store.query(resting)).toHaveLength(2));
      await node.enqueue(parent);
      expect(await node.drain()).toEqual({ done: 5, dead: 0, failed: 0 });
      expect(calls.toSorted()).toEqual(["aa", "b", "c"]);
    });

    test("stores a schedule, runs its missed tick the next time, and prunes", async ({ onTestFinished }) => {
      const store = await newStore(kind, onTestFinished);
      const tasks = [task("yearly", { cron: "0 0 1 1 *", keep: { done: 0 } }, () => {})];
      const drain = async () => (await startNode(store, { tasks }, onTestFinished)).drain();
      expect(await drain()).toMatchObject({ done: 0 });
      await store.query("update watchbill.schedules set next_at = 0, due_at = 0");
      expect(await drain()).toMatchObject({ done: 1 });
      expect(await store.query("select id from watchbill.tasks")).toEqual([]);
    });
  });
});

test("a drain does not wait for a live peer's task, and a stop ends it", async () => {
  const store = await newStore("sqlite");
  const started = gate();
  const tasks = [task("long", (_, run) => (started.open(), aborted(run.signal)))];
  const busy = await startNode(store, { tasks });
  await busy.enqueue("long");
  await started.opened;
  const drained = busy.drain().catch((error) => error);
  expect(await (await startNode(store, { tasks })).drain()).toEqual({ done: 0, dead: 0, failed: 0 });
  await busy.stop({ grace: 0 });
  expect(await drained).toMatchObject({ code: "STOPPED" });
});

test("a test node's drain also runs batches that are not full", async () => {
  const save = batch("save", { max: 10, wait: "1h" }, () => {});
  const parent = task("parent", async (_, run) => {
    for (const round of [1, 2]) await run.join(`join ${round}`, [await run.spawn(`spawn ${round}`, save)]);
  });
  const node = await startTestNode({ tasks: [save, parent] });
  await node.enqueue(parent);
  expect(await node.drain()).toEqual({ done: 3, dead: 0, failed: 0 });
});
