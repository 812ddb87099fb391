import { expect, test } from "vitest";
import { task } from "watchbill";
import { connectClient, eventually, startNode } from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";

const yearly = (options = {}) =>
  task("report", { cron: { pattern: "0 0 1 1 *", ...options } }, (_, run) => run.scheduledAt.getUTCFullYear());
const thisYear = new Date().getUTCFullYear();

onBothStores((kind) => {
  const schedules = (store) => store.query("select name, spec, next_at from watchbill.schedules");
  const declared = (store) => eventually(async () => expect(await schedules(store)).toHaveLength(1));

  test("nodes that come and go, all declaring one fast schedule, make one task for each tick", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const seen: number[] = [];
    const fast = task("fast", { cron: { pattern: "* * * * * *", overlap: "allow", missed: "all" } }, (_, run) =>
      seen.push(run.scheduledAt.getTime()),
    );
    let nodes = await Promise.all([1, 2].map(() => startNode(store, { tasks: [fast] })));
    for (const count of [1, 2, 4]) {
      await expect.poll(() => seen.length).toBeGreaterThanOrEqual(count);
      await nodes[0].stop();
      // The next tick does not depend on the last one's task.
      await store.query("delete from watchbill.tasks where state = 'done'");
      nodes = [nodes[1], await startNode(store, { tasks: [fast] })];
    }
    await Promise.all(nodes.map((node) => node.stop()));
    const ticks = [...seen, ...(await client.list({ state: "waiting" })).tasks.map(({ runAt }) => Number(runAt))].sort(
      (a, b) => a - b,
    );
    expect(ticks).toEqual(ticks.map((_, index) => ticks[0] + index * 1000));
    expect(await schedules(store)).toHaveLength(1);
  });

  test.each([
    ["latest", [0]],
    ["all", [2, 1, 0]],
    ["skip", []],
  ])("ticks that fell while no node ran are made up for as `missed: %s` says", async (missed, yearsAgo) => {
    const store = await newStore(kind);
    const first = await startNode(store, { tasks: [yearly({ missed })] });
    await declared(store);
    await first.stop();
    await store.query(`update watchbill.schedules set next_at = ${Date.UTC(thisYear - 2, 0)}, due_at = 0`);
    const node = await startNode(store, { tasks: [yearly({ missed })] });
    await expect.poll(async () => Number((await schedules(store))[0].next_at)).toBeGreaterThan(Date.now());
    const made = (await node.list()).tasks.toReversed();
    expect(await Promise.all(made.map(({ id }) => node.result(id)))).toEqual(yearsAgo.map((ago) => thisYear - ago));
  });

  test("a changed schedule replaces the old, and one that the code no longer declares stops", async () => {
    const store = await newStore(kind);
    const first = await startNode(store, { tasks: [yearly()] });
    await declared(store);
    const second = await startNode(store, { tasks: [yearly({ pattern: "0 0 1 7 *" })] });
    await expect.poll(async () => new Date(Number((await schedules(store))[0].next_at)).getUTCMonth()).toBe(6);
    await Promise.all([first.stop(), second.stop()]);
    await startNode(store, { tasks: [task("report", () => {})] });
    expect(await schedules(store)).toEqual([]);
  });
});
