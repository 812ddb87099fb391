import { expect, test } from "vitest";
import { task } from "watchbill";
import { emptyItems, startNode } from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  test("a drain waits out the lease of a node that vanished, and runs its task", async () => {
    const store = await newStore(kind);
    const vanished = openStore(store.location);
    await vanished.join("vanished");
    await store.query(`update watchbill.nodes set serves = '[{"name":"job","version":1}]'`);
    await vanished.enqueue("held");
    await vanished.claim("vanished");
    const node = await startNode(store, { tasks: [task("job", () => {})] });
    expect(await node.drain()).toMatchObject({ done: 1 });
  });

  test("a drain leaves none of a large family", async () => {
    const child = task("child", () => {});
    const parent = task("parent", async (_, run) => {
      await run.join("all", await run.spawnMany("children", child, emptyItems(100)));
    });
    const node = await startNode(await newStore(kind), { tasks: [parent, child] });
    await node.enqueueMany(parent, emptyItems(100));
    expect(await node.drain()).toEqual({ done: 10_100, dead: 0, failed: 0 });
  });
});
