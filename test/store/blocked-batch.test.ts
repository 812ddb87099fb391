import { expect, test } from "vitest";
import { openStore } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  test("a batch that blocks its event loop fails as a whole, and only a task that was alone in it dies", async () => {
    const testStore = await newStore(kind);
    const { store, join, enqueue, claim } = openStore(testStore.location);
    await join("node");
    await enqueue("a", "b", "other");
    const blockIn = async (node: string, batched: string) => {
      const [first] = await claim(node, 3);
      await testStore.query(`update watchbill.tasks set batch = ${first!.seq}, failures = 1 where id in (${batched})`);
      await store.markEvicted({ id: node, grounds: "blocked", by: "test", blockedBy: first!.seq });
      await store.freeEvicted(node);
      const rows = await testStore.query("select state, failures from watchbill.tasks order by seq");
      return rows.map(({ state, failures }) => `${String(state)} ${Number(failures)}`);
    };
    expect(await blockIn("node", "'a', 'b'")).toEqual(["scheduled 2", "scheduled 2", "waiting 0"]);

    await testStore.query("update watchbill.tasks set state = 'waiting' where id = 'a'");
    await join("next");
    expect(await blockIn("next", "'a'")).toEqual(["dead 1", "scheduled 2", "waiting 0"]);
  });
});
