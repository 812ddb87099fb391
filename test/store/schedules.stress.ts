import { expect, test } from "vitest";
import { task } from "watchbill";
import { connectClient, startNode } from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";
import { addSchedules } from "./schedules.js";

const COUNT = 100_000;

onBothStores((kind) => {
  test("100,000 schedules that are due at once make one run each on two nodes", { timeout: 300_000 }, async () => {
    const store = await newStore(kind);
    await connectClient(store).counts();
    await addSchedules(store, { prefix: "s", count: COUNT, dueAt: Date.UTC(new Date().getUTCFullYear(), 0) });
    let runs = 0;
    await Promise.all([1, 2].map(() => startNode(store, { tasks: [task("job", () => ++runs)] })));
    await expect.poll(() => runs, { timeout: 280_000 }).toBe(COUNT);
    const [counts] = await store.query(`
      select (select count(*) from watchbill.tasks) as tasks, (select count(*) from watchbill.last_runs) as last_runs,
        (select count(*) from watchbill.schedules where skipped = 0 and next_at > ${Date.now()}) as moved`);
    expect(Object.values(counts).map(Number)).toEqual([COUNT, COUNT, COUNT]);
  });
});
