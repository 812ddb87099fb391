import { expect, test, vi } from "vitest";
import { task } from "watchbill";
import { Emitter } from "../../src/base/emitter.js";
import { SimulatedClock } from "../../src/base/simulated-clock.js";
import { ActivityRecorder } from "../../src/monitoring/statistics/activity-recorder.js";
import { HOUR_MS, MINUTE_MS, NO_ACTIVITY } from "../../src/store/contract.js";
import { emptyItems, startNode } from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";

const HOUR = Math.floor(Date.now() / HOUR_MS) * HOUR_MS;
const RECENT = { since: HOUR - HOUR_MS, until: HOUR + 2 * HOUR_MS };
const row = (name: string, at: number, counts: object) => ({ ...NO_ACTIVITY, name, at, ...counts });

onBothStores((kind) => {
  test("nodes add to the same minutes, a repeated batch adds nothing, and what is over a week old goes", async () => {
    const created = await newStore(kind);
    const { store } = openStore(created.location);
    const minutes = [
      row("a", HOUR, { done: 2, runs: 2, maxRunMs: 7 }),
      row("a", HOUR + MINUTE_MS, { dead: 1 }),
      row("b", HOUR, { done: 1, runs: 1, maxRunMs: 9 }),
      row("old", HOUR - 8 * 24 * HOUR_MS, { done: 1 }),
    ];
    await store.addActivity({ writer: "warm-up", number: 1, minutes: minutes.slice(3) });
    await Promise.all(["one", "one", "two"].map((writer) => store.addActivity({ writer, number: 1, minutes })));

    expect(await store.sumActivity(RECENT, 10)).toMatchObject([
      { name: "", done: 6, dead: 2, maxRunMs: 9 },
      { name: "a", done: 4, dead: 2, maxRunMs: 7 },
      { name: "b", done: 2 },
    ]);
    expect((await store.readActivity(["a"], RECENT, MINUTE_MS)).sort((a, b) => a.at - b.at)).toMatchObject([
      { at: HOUR, done: 4 },
      { at: HOUR + MINUTE_MS, dead: 2 },
    ]);
    expect(await created.query(`select name from watchbill.activity where at < ${RECENT.since}`)).toEqual([]);
  });

  test("a node stores its counts when it stops, and the next one adds to them", async () => {
    const created = await newStore(kind);
    const good = task("good", async () => {});
    const bad = task("bad", { retries: 1, backoff: { initial: 1 } }, () => Promise.reject(new Error("no")));
    for (const runs of [1, 2]) {
      const node = await startNode(created, { tasks: [good, bad] });
      await node.enqueueMany(good, emptyItems(5) as never);
      await node.enqueue(bad, undefined);
      await expect.poll(() => node.counts()).toMatchObject({ done: 5 * runs, dead: runs });
      await node.stop();
    }
    expect(await openStore(created.location).store.sumActivity(RECENT, 10)).toMatchObject([
      { name: "", starts: 14, runs: 14 },
      { name: "good", done: 10, failed: 0 },
      { name: "bad", done: 0, failed: 2, dead: 2 },
    ]);
  });
});

test("an idle node writes nothing, a busy one once a minute, and a batch that failed is sent again unchanged", async () => {
  const clock = new SimulatedClock(HOUR);
  const addActivity = vi.fn().mockRejectedValueOnce(new Error("The reply was lost."));
  const access = { clock, store: { addActivity } } as never;
  const recorder = new ActivityRecorder({ access, events: new Emitter(), writer: "w", isReadOnly: () => false });
  const start = (waitMs: number) =>
    recorder.started({ task: { name: "a", startedAt: HOUR, runAt: HOUR - waitMs }, startedAt: clock.now() } as never);
  await clock.advance(HOUR_MS);
  for (const waitMs of [10, 30]) start(waitMs);
  await clock.advance(MINUTE_MS - 1);
  expect(addActivity).not.toHaveBeenCalled();
  await clock.advance(1);
  start(5);
  await clock.advance(HOUR_MS);
  const first = { number: 1, minutes: [{ starts: 2, waitMs: 40, maxWaitMs: 30 }] };
  expect(addActivity.mock.calls.flat()).toMatchObject([first, first, { number: 2, minutes: [{ starts: 1 }] }]);
});
