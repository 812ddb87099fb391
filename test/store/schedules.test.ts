import { expect, test } from "vitest";
import { onBothStores } from "../support/stores.js";
import { meteredStore, most, rowsRead } from "./metered-store.js";
import { addSchedules, tickDue } from "./schedules.js";

onBothStores((kind) => {
  test("an idle node's reads, and a tick's round trips, do not grow with the schedules", async () => {
    const { store, place, measure, count } = await meteredStore(kind);
    const idle = async () => {
      await store.poll({ types: [{ name: "job", version: 1 }], singletons: [] });
      await store.readSchedules([{ name: "job" }]);
    };
    await addSchedules(place, { prefix: "few", count: 2, dueAt: 0 });
    const few = await measure(() => tickDue(store, ["job"]));
    const idleWithFew = await measure(idle);

    await addSchedules(place, { prefix: "many", count: 1500, dueAt: 0 });
    await addSchedules(place, { prefix: "other", name: "other", count: 10, dueAt: 0 });
    const many = await measure(() => tickDue(store, ["job", "other"]));
    expect([many.length, most(many, "returned") < 600, await count("tasks")]).toEqual([few.length, true, 262]);
    // A look-up that has become a scan would read every schedule for each one in the batch.
    expect(rowsRead(many)).toBeLessThan(262 * 30);
    expect(rowsRead(await measure(idle))).toBeLessThanOrEqual(rowsRead(idleWithFew) + 260);
    expect(rowsRead(await measure(idle))).toBeLessThanOrEqual(rowsRead(idleWithFew));
  });

  test("a tick that was worked out before a change, or is sent twice, makes no run", async () => {
    const { store, place, count } = await meteredStore(kind);
    await addSchedules(place, { prefix: "s", count: 5, dueAt: 0 });
    const due = await store.readDueSchedules([{ name: "job" }], 0);
    await store.setSchedulePaused("s1", true);
    await store.deleteSchedule("s2");
    const [changed] = due.filter(({ id }) => id === "s3");
    await store.setSchedule({ ...changed, input: "2", revision: 99, firstTickAfter: () => 0 });
    await store.triggerSchedule({ id: "s4", runId: "triggered", revision: 98 });
    expect(await tickDue(store, ["job"], due)).toEqual([{ id: "s5", error: null }]);
    await place.query("delete from watchbill.tasks");
    expect([await tickDue(store, ["job"], due), await count("tasks")]).toEqual([[], 0]);
  });

  test("large inputs are read a few at a time", async () => {
    const { store, place } = await meteredStore(kind);
    const input = JSON.stringify("x".repeat(900_000));
    await addSchedules(place, { prefix: "s", count: 6, dueAt: 0, input });
    const due = await store.readDueSchedules([{ name: "job" }], 0);
    expect(due.map((each) => each.input === input)).toEqual([true, true, true, true]);
  });
});
