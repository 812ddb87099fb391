import assert from "node:assert/strict";
import { addFinishedTasks, addWaitingTasks } from "../fixtures/tasks.mjs";
import { onBothStores, ourCases } from "../harness/cases.mjs";
import { perSecond } from "../harness/time.mjs";

export const about = "The first 100,000 jobs of a backlog, as the store grows";

const DRAINED = 100_000;
const SIZES = {
  "200k-waiting": { waiting: 200_000 },
  "2m-waiting": { waiting: 2_000_000 },
  "2m-kept": { waiting: 200_000, finished: 2_000_000 },
};

export const cases = ourCases({ variant: Object.keys(SIZES), settings: [{ task: { maxWaiting: 2_000_000 } }] });

export const columns = { rate: "Jobs a second", peakMemoryMb: "Peak MB" };

export async function measure(entry, lab) {
  const { waiting, finished } = SIZES[entry.variant];
  const store = await lab.copyOf(entry.variant, entry.store, async (empty) => {
    if (finished) await addFinishedTasks(empty, lab.scaled(finished));
    await addWaitingTasks(empty, lab.scaled(waiting));
  });
  const worker = await lab.worker(entry, store);
  await worker.call("start", lab.scaled(waiting));
  const { ran, repeats, firstAt, lastAt } = await worker.call("whenRan", lab.scaled(DRAINED));
  assert.equal(repeats, 0, "Some jobs ran twice.");
  return { rate: perSecond(ran, lastAt - firstAt), peakMemoryMb: (await worker.call("readUsage")).peakMemoryMb };
}

export const targets = (lookUp) =>
  onBothStores((store) => {
    const share = (variant) => lookUp("rate", store, variant) / lookUp("rate", store, "200k-waiting");
    const peakMb = Math.max(...Object.keys(SIZES).map((variant) => lookUp("peakMemoryMb", store, variant)));
    return [
      { name: "drain with 2,000,000 waiting / with 200,000", value: share("2m-waiting"), atLeast: 0.8 },
      { name: "drain with 2,000,000 kept / with none", value: share("2m-kept"), atLeast: 0.8 },
      { name: "a worker's peak memory at any backlog, MB", value: peakMb, atMost: 200 },
    ];
  });
