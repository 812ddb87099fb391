import { expect, test } from "vitest";
import { connectClient, recordingLogger } from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";
import { meteredStore, most, rowsRead } from "./metered-store.js";
import { restore } from "./migration-fixtures/restore.js";
import { addSchedules, tickDue } from "./schedules.js";

onBothStores((kind) => {
  test("an idle node's reads, and a tick's round trips, do not grow with the schedules", async () => {
    const { store, place, measure, count } = await meteredStore(kind);
    const idle = async () => {
      await store.poll({ types: [{ name: "job", version: 1 }], singletons: [] });
      await store.readSchedules([{ name: "job" }]);
    };
    await addSchedules(place, { prefix: "few", count: 10, dueAt: 8e12 });
    const idleWithFew = rowsRead(await measure(idle));
    await addSchedules(place, { prefix: "later", count: 3000, dueAt: 8e12 });
    expect(rowsRead(await measure(idle))).toBeLessThanOrEqual(idleWithFew + 5);

    const tick = () => measure(() => tickDue(store, ["job", "other"]));
    for (const name of ["job", "other"]) await addSchedules(place, { prefix: name, name, count: 2, dueAt: 0 });
    const few = await tick();
    await addSchedules(place, { prefix: "many", count: 1500, dueAt: 0 });
    await addSchedules(place, { prefix: "more", name: "other", count: 10, dueAt: 0 });
    const many = await tick();
    expect([many.length, most(many, "returned") < 600, await count("tasks")]).toEqual([few.length, true, 264]);
    // A look-up that has become a scan would read every schedule for each one in the batch.
    expect(rowsRead(many)).toBeLessThan(260 * 15);
    const page = { name: "other", onlyFailing: false, afterId: undefined, limit: 5 };
    expect(rowsRead(await measure(() => store.listSchedules(page)))).toBeLessThan(50);
    expect(rowsRead(await measure(() => store.readFleet()))).toBeLessThan(1000);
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

  test("the schedules of format 1 keep their next tick and their last run, even one that was pruned", async () => {
    const { store } = await restore(await newStore(kind));
    const [kept, pruned] = ["hourly@2026-01-01T10:00:00.000Z", "other@2026-01-01T11:00:00.000Z"];
    await store.query(`update watchbill.tasks set id = '${kept}' where id = 'dead'`);
    await store.query(`update watchbill.schedules set next_at = 5000, last_task = '${kept}'`);
    await store.query(
      `insert into watchbill.schedules select 'other', spec, declared_by, 6000, '${pruned}' from watchbill.schedules`,
    );
    await openStore(store.location, "test", { logger: recordingLogger() }).store.ready();
    const lastRun = (id, state) => ({ id, at: new Date(id.slice(-24)), state, deleted: state === undefined });
    expect((await connectClient(store).schedules.list()).schedules).toMatchObject([
      { id: "cron:hourly", name: "hourly", cron: "0 * * * *", nextAt: new Date(5000), lastRun: lastRun(kept, "dead") },
      { id: "cron:other", input: undefined, nextAt: new Date(6000), lastRun: lastRun(pruned, undefined) },
    ]);
  });
});
