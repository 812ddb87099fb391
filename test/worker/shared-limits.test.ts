import { expect, test } from "vitest";
import { limit, task } from "watchbill";
import {
  connectClient,
  emptyItems,
  eventually,
  gate,
  nodeOnNewStore,
  startNode,
  startTestNode,
} from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";

/** Counts the handlers that are inside `during` at once. */
function meter() {
  const seen = { now: 0, most: 0 };
  const during = async (work: () => unknown) => {
    seen.most = Math.max(seen.most, ++seen.now);
    await work();
    seen.now--;
  };
  return { seen, during };
}

const turn = () => new Promise((resolve) => setTimeout(resolve, 2));
const untilDone = (client, done) => eventually(async () => expect((await client.counts()).done).toBe(done));
const untilBlocked = (client, id, blockedBy) =>
  eventually(async () => expect(await client.get(id)).toMatchObject({ blockedBy }));

onBothStores((kind) => {
  test("`slots` bounds one task on one node, and the tasks that wait hold up no other", async () => {
    const finish = gate();
    const { seen, during } = meter();
    const video = task("video", { slots: 2 }, () => during(() => finish.opened));
    const mail = task("mail", () => {});
    const { node } = await nodeOnNewStore(kind, { tasks: [video, mail], slots: 3 });
    const videos = await node.enqueueMany(video, emptyItems(40));
    await node.enqueueMany(mail, emptyItems(50));
    await untilDone(node, 50);
    expect(await node.counts({ name: video })).toMatchObject({ running: 2, waiting: 38 });
    await untilBlocked(node, videos[39].id, "task-slots");
    finish.open();
    await untilDone(node, 90);
    expect(seen.most).toBe(2);
  });

  test("a shared limit holds over names, keys and nodes, and is named by the tasks that it blocks", async () => {
    const api = limit("api", { concurrency: 3 });
    const finish = gate();
    const { seen, during } = meter();
    const call = () => during(() => finish.opened.then(turn));
    const tasks = [task("a", { limit: api }, call), task("b", { limit: api, key: (n: number) => `${n % 5}` }, call)];
    const { node, store } = await nodeOnNewStore(kind, { tasks });
    await startNode(store, { tasks });
    const items = Array.from({ length: 25 }, (_, input) => ({ input }));
    const [first] = await Promise.all(tasks.map((each) => node.enqueueMany(each, items)));
    await untilBlocked(node, first[24].id, "limit-concurrency");
    expect((await node.get(first[24].id))?.waitingFor).toEqual({ limit: "api" });
    finish.open();
    await untilDone(node, 50);
    expect(seen.most).toBe(3);
  });

  test("a node with a backlog leaves a shared place for a name that only another node serves", async () => {
    const api = limit("api", { concurrency: 1 });
    const [busy, rare] = [task("busy", { limit: api }, turn), task("rare", { limit: api }, () => {})];
    const { node, store } = await nodeOnNewStore(kind, { tasks: [busy] });
    await node.enqueueMany(busy, emptyItems(20_000));
    await startNode(store, { tasks: [rare] });
    await node.result((await node.enqueue(rare)).id);
    expect((await node.counts()).waiting).toBeGreaterThan(0);
  });

  test("`setLimit` bounds a name that has no limit in its code, until it is cleared", async () => {
    const finish = gate();
    const job = task("job", () => finish.opened as Promise<void>);
    const store = await newStore(kind);
    const client = connectClient(store);
    await client.setLimit("job", { concurrency: 2 });
    const enqueued = await client.enqueueMany(job, emptyItems(6));
    await startNode(store, { tasks: [job] });
    await untilBlocked(client, enqueued[5].id, "concurrency");
    expect(await client.counts()).toMatchObject({ running: 2, waiting: 4 });
    await client.setLimit(job, { concurrency: 3 });
    await eventually(async () => expect((await client.counts()).running).toBe(3));
    await client.clearLimit(job);
    await eventually(async () => expect((await client.counts()).running).toBe(6));
  });

  test("`setLimit` changes one key, and leaves the others their limit", async () => {
    const job = task("job", { key: (key: string) => key, concurrencyPerKey: 1 }, () => new Promise<void>(() => {}));
    const { node } = await nodeOnNewStore(kind, { tasks: [job] });
    await node.enqueueMany(
      job,
      "aaaabbbb".split("").map((input) => ({ input })),
    );
    const running = async () =>
      (await node.list({ state: "running" })).tasks
        .map(({ key }) => key ?? "")
        .sort()
        .join("");
    await eventually(async () => expect(await running()).toBe("ab"));
    await node.setLimit(job, { key: "b", concurrency: 3 });
    await eventually(async () => expect(await running()).toBe("abbb"));
  });
});

test("a shared throttle, and an override of it, count the starts of all its names", async () => {
  const api = limit("api", { throttle: { max: 4, per: "1m" } });
  const tasks = ["a", "b"].map((name) => task(name, { limit: api }, () => {}));
  const node = await startTestNode({ tasks });
  for (const each of tasks) await node.enqueueMany(each, emptyItems(10));
  await node.advance("59s");
  expect((await node.counts()).done).toBe(4);
  await node.setLimit(api, { throttle: { max: 7, per: "1m" } });
  await node.advance(1);
  expect((await node.counts()).done).toBe(7);
  await node.clearLimit(api);
  await node.advance("60s");
  expect((await node.counts()).done).toBe(11);
});

test("a key's throttle can be set for one customer", async () => {
  const job = task("job", { key: (key: string) => key }, () => {});
  const node = await startTestNode({ tasks: [job] });
  await node.setLimit(job, { key: "a", throttle: { max: 1, per: "1h" } });
  const [, second] = await node.enqueueMany(
    job,
    "aabb".split("").map((input) => ({ input })),
  );
  await node.advance("59m");
  expect(await node.get(second.id)).toMatchObject({ blockedBy: "key-throttle" });
  expect((await node.counts()).done).toBe(3);
  await node.advance("2m");
  expect((await node.counts()).done).toBe(4);
});

test("limits that make no sense are refused", async () => {
  const api = limit("api", { concurrency: 1 });
  const node = await startTestNode({ tasks: [] });
  expect(() => limit("api", {})).toThrow(/a `concurrency`, a `throttle`, or both/);
  expect(() => task("job", { limit: "api" })).toThrow(/what `limit\(\)` returned/);
  expect(() => task("job", { slots: 0 })).toThrow(/slots/);
  await expect(node.setLimit(api, { key: "a", concurrency: 1 })).rejects.toThrow(/has no keys/);
  await expect(node.setLimit("job", { concurrency: 0 })).rejects.toThrow(/concurrency/);
  const tasks = [api, limit("api", { concurrency: 2 })].map((each, n) => task(`job ${n}`, { limit: each }, () => {}));
  await expect(startTestNode({ tasks })).rejects.toThrow(/the same `limit\(\)`/);
});
