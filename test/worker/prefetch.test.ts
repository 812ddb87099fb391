import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { task } from "watchbill";
import { connectClient, emptyItems, startNode } from "../support/nodes.js";
import { newTask, openStore } from "../support/open-store.js";
import { newStore, onBothStores, postgresUrl } from "../support/stores.js";

onBothStores((kind) => {
  test("a claim for no slots prefetches, under one name or several, and only tasks of the top priority", async () => {
    const testStore = await newStore(kind);
    const { store, join, enqueue, claim } = openStore(testStore.location);
    await join("node");
    await enqueue("a", "b", "c", "d");
    await store.enqueueAll({ name: "other", tasks: ["e", "f"].map(newTask) });
    await store.enqueueAll({ name: "later", tasks: [{ ...newTask("g"), priority: -1 }] });
    expect((await claim("node", 0, 2)).map(({ id }) => id)).toEqual(["a", "b"]);

    const wanted = ["job", "other", "later"].map((name) => ({ name, version: 1, prefetch: 1 }));
    const { tasks, exhausted } = await store.claim({ owner: "node", slots: 0, suspects: [], wanted });
    expect({ ids: tasks.map(({ id }) => id), exhausted }).toEqual({ ids: ["c", "e"], exhausted: [] });
    expect(await testStore.query("select distinct prefetched from watchbill.tasks where state = 'running'")).toEqual([
      { prefetched: 1 },
    ]);
  });
});

test.skipIf(!postgresUrl)("an endless backlog of short tasks starves no task that needs a free slot", async () => {
  const store = await newStore("postgres");
  const client = connectClient(store);
  const started = new Map<string, number>();
  let shortRuns = 0;
  const note = (name: string) => void started.set(name, shortRuns);
  const others = [
    task("plain", note),
    task("keyed", { key: () => "key", concurrencyPerKey: 1 }, note),
    task("limited", { concurrency: 1 }, note),
  ];
  const short = task("short", async () => {
    if (++shortRuns % 100 === 0 && started.size < others.length) await client.enqueueMany("short", emptyItems(100));
    await sleep(2);
  });
  await client.enqueueMany(short, emptyItems(1000));
  const node = await startNode(store, { tasks: [short, ...others], slots: 8 });
  for (const other of others) {
    const before = shortRuns;
    await expect.poll(() => shortRuns).toBeGreaterThan(before + 300);
    await node.enqueue(other, other.name);
    const enqueuedAfter = shortRuns;
    await expect.poll(() => started.has(other.name)).toBe(true);
    // The node holds at most two claims of 25 ms of work, which is about 200 of these.
    expect(started.get(other.name) - enqueuedAfter).toBeLessThan(600);
  }
});
