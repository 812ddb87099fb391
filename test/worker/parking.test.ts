import { expect, test } from "vitest";
import { task } from "watchbill";
import { connectClient, eventually, nodeOnNewStore, startNode, times, untilState } from "../support/nodes.js";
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
