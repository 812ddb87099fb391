import { expect, test } from "vitest";
import { task } from "watchbill";
import { realClock } from "../../src/base/clock.js";
import { Occupancy } from "../../src/worker/occupancy.js";
import {
  connectClient,
  emptyItems,
  eventually,
  gate,
  historyKinds,
  nodeOnNewStore,
  startNode,
  times,
  untilState,
} from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";

const ROUNDS = 60;

onBothStores((kind) => {
  test("tasks that give up their slot for a wait never run their own code beyond the slots", async () => {
    let [running, most] = [0, 0];
    const work = async () => {
      most = Math.max(most, ++running);
      await new Promise((resolve) => setTimeout(resolve, 1));
      running--;
    };
    const job = task("job", async (_, run) => {
      await run.step("before", work);
      await run.sleep("no time", 0);
      await work();
    });
    const { node } = await nodeOnNewStore(kind, { tasks: [job], slots: 2 });
    await node.enqueueMany(
      job,
      times(30, () => ({})),
    );
    await eventually(async () => expect((await node.counts()).done).toBe(30));
    expect(most).toBe(2);
  });

  test("a loop of short waits stays on its node, even with one slot, and leaves for a long one", async () => {
    let starts = 0;
    const child = task("child", () => {});
    const loop = task("loop", async (_, run) => {
      starts++;
      // With this many steps it may stay for a second, which no busy machine needs for one round.
      await Promise.all(times(1000, (n) => run.step(`earlier ${n}`, () => n)));
      for (let round = 0; round < ROUNDS; round++) {
        await run.sleep(`sleep ${round}`, 1);
        await run.join(`join ${round}`, [await run.spawn(`spawn ${round}`, child)]);
      }
      await run.sleep("long", "1h");
    });
    const { node } = await nodeOnNewStore(kind, { tasks: [loop, child], slots: 1 });
    const { id } = await node.enqueue(loop);
    await eventually(async () => expect(await node.get(id)).toMatchObject({ state: "suspended", step: "long" }));
    expect(starts).toBeLessThan(ROUNDS / 6);
  });

  test("a task stays for a short sleep and for short children, unless it has a key or a limit, or its child may take long", async () => {
    const quick = task("quick", () => {});
    const sleepy = task("sleepy", (_, run) => run.sleep("nap", 400));
    const nap = (_, run) => run.sleep("nap", 20);
    const parentOf = (child) => async (_, run) => run.join("join", [await run.spawn("spawn", child)]);
    const staying = [task("napper", nap), task("parent", parentOf(quick))];
    const leaving = [task("keyed", { key: () => "one" }, nap), task("limited", nap), task("patient", parentOf(sleepy))];
    const { node } = await nodeOnNewStore(kind, { tasks: [quick, sleepy, ...staying, ...leaving] });
    await node.setLimit("limited", { concurrency: 5 });
    const wasSuspended = async (job) => {
      const { id } = await node.enqueue(job);
      await node.result(id);
      return historyKinds(await node.get(id)).includes("suspended");
    };
    // A busy machine may make any one wait long, or over before the task can leave.
    for (const job of staying) await eventually(async () => expect(await wasSuspended(job)).toBe(false));
    for (const job of leaving) await eventually(async () => expect(await wasSuspended(job)).toBe(true));
  });

  test("a task whose slot was taken during a short wait moves to another node, and its first copy goes no further", async () => {
    const [hogging, released] = [gate(), gate()];
    const wentOn: number[] = [];
    const hog = task("hog", () => {
      hogging.open();
      return released.opened;
    });
    const job = task("job", async (_, run) => {
      await run.spawn("spawn", hog, undefined, { detached: true });
      await run.sleep("nap", 150);
      wentOn.push(run.fence);
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [job, hog], slots: 1 });
    const { id } = await node.enqueue(job);
    await hogging.opened;
    await startNode(store, { tasks: [job] });
    await node.result(id, { timeout: "20s" });
    released.open();
    await eventually(async () => expect((await node.counts()).done).toBe(2));
    expect(wentOn).toHaveLength(1);
    expect(await node.get(id)).toMatchObject({ attempts: 1, crashes: 0 });
  });

  test("loops that queue for slots make way for another task", async () => {
    let [rounds, isBusy] = [0, false];
    const loop = task("loop", async (_, run) => {
      for (let round = 0; ; round++) {
        await run.sleep(`rest ${round}`, 80);
        if (!isBusy) continue;
        await new Promise((resolve) => setTimeout(resolve, 20));
        rounds++;
      }
    });
    const urgent = task("urgent", () => rounds);
    const { node } = await nodeOnNewStore(kind, { tasks: [loop, urgent], slots: 1 });
    const loops = await node.enqueueMany(loop, emptyItems(8));
    // The loops take no time until the node holds them all.
    for (const { id } of loops) await untilState(node, id, "running");
    isBusy = true;
    await expect.poll(() => rounds).toBeGreaterThan(8);
    expect(await node.result((await node.enqueue(urgent, undefined, { priority: 10 })).id)).toBeLessThan(100);
  });

  test("a task that is cancelled during a short wait is left where it is", async () => {
    let [isCaught, isRefused] = [false, false];
    const job = task("job", async (_, run) => {
      // The node is not told, so it learns of the cancel when the end of the sleep is refused.
      await store.query("update watchbill.tasks set state = 'cancelled', owner = null");
      await run.sleep("nap", 20).catch(() => (isCaught = true));
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [job] });
    node.on("refused", () => (isRefused = true));
    await node.enqueue(job);
    await expect.poll(() => isRefused).toBe(true);
    await node.stop();
    expect(isCaught).toBe(false);
  });

  test("a wait whose schema never answers times its task out", async () => {
    const schema = { "~standard": { version: 1, vendor: "test", validate: () => new Promise(() => {}) } } as never;
    const job = task("job", { timeout: 300, retries: 0 }, (_, run) => run.waitFor("go", ["go"], { schema }));
    const { node } = await nodeOnNewStore(kind, { tasks: [job] });
    await node.space().write(["go"]);
    const { id } = await node.enqueue(job);
    await eventually(async () =>
      expect(await node.get(id)).toMatchObject({ state: "dead", error: { code: "TIMEOUT" } }),
    );
  });

  test("the next task of a key is claimed as the last one ends, but not past a pause", async () => {
    const order: number[] = [];
    const job = task("job", { key: () => "one", concurrencyPerKey: 1 }, async (n: number) => {
      order.push(n);
      if (n === 40) await client.pause("job", { key: "one" });
    });
    const store = await newStore(kind);
    const client = connectClient(store);
    await client.enqueueMany(
      job,
      times(60, (input) => ({ input, id: `n${input}` })),
    );
    await Promise.all([1, 2].map(() => startNode(store, { tasks: [job] })));
    await untilState(client, "n40", "done");
    expect(await client.get("n41")).toMatchObject({ state: "waiting", blockedBy: "key-paused" });
    await client.resume("job", { key: "one" });
    await client.result("n59");
    expect(order).toEqual(times(60, (n) => n));
  });
});

test("fewer attempts are parked if they are large, and more again once those have gone", () => {
  const occupancy = new Occupancy(2, realClock);
  const parkAll = (bytes: number) =>
    times(1000, () => ({ bytes, parkedMs: 0 }) as never).filter((each) => occupancy.park(each));
  for (const [bytes, expected] of [
    [1_000_000, 16],
    [50_000_000, 2],
    [100, 256],
  ]) {
    const parked = parkAll(bytes);
    expect(parked).toHaveLength(expected);
    for (const each of parked) occupancy.remove(each);
  }
});
