import { expect, test } from "vitest";
import { task } from "watchbill";
import { connectClient, nodeOnNewStore, times, untilState } from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  test("children and onDead tasks inherit tags, and a child cannot have too many", async () => {
    const child = task("child", { tags: () => ["child"] }, () => {});
    const plain = task("plain", () => {});
    const options = { tags: (customer: string) => [`customer:${customer}`], retries: 0, onDead() {} };
    const parent = task("parent", options, async (_: string, run) => {
      await run.spawn("a", child, undefined, { id: "a", tags: ["own", "batch"] });
      await run.spawn("b", plain, undefined, { id: "b" });
      await run.spawn("c", plain, undefined, { tags: times(15, String) });
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [parent, child, plain] });
    await node.enqueue(parent, 'a"é', { id: "p", tags: ["batch"] });

    expect((await untilState(node, "p", "dead")).error.message).toMatch(/more than 16 tags/);
    const inherited = ["batch", 'customer:a"é'];
    expect((await node.get("a"))?.tags).toEqual(["batch", "child", 'customer:a"é', "own"]);
    expect((await node.get("b"))?.tags).toEqual(inherited);
    expect((await node.list({ name: "parent:onDead" })).tasks[0].tags).toEqual(inherited);
    expect(await store.query("select tag from watchbill.tags")).toHaveLength(10);
  });

  test("a coalesced task takes the tags of the latest call that has any", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const { id } = await client.enqueue("job", 1, { coalesce: "c", tags: ["a"] });
    await client.enqueueMany("job", [
      { input: 2, coalesce: "c", tags: ["b"] },
      { input: 3, coalesce: "c" },
    ]);
    await client.enqueue("job", 4, { coalesce: "c" });
    expect(await client.get(id)).toMatchObject({ input: 4, tags: ["b"] });
    expect(await store.query("select tag from watchbill.tags")).toEqual([{ tag: "b" }]);
    for (const tags of ["a", [""], [1], times(17, String)])
      await expect(client.enqueue("job", 1, { tags } as never)).rejects.toMatchObject({ code: "INVALID_OPTION" });
  });

  test("a task that is enqueued by name with a key runs, also if its definition has no key", async () => {
    const { node } = await nodeOnNewStore(kind, { tasks: [task("job", () => 7)] });
    const { id } = await node.enqueue("job", null, { key: "k" });
    expect(await untilState(node, id, "done")).toMatchObject({ key: "k", result: 7 });
    const keyed = task("keyed", { key: (input: string) => input });
    await expect(node.enqueue(keyed, "a", { key: "b" })).rejects.toThrow(/`key` cannot be 'b'/);
  });
});
