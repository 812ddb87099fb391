import assert from "node:assert/strict";
import { range } from "./numbers.mjs";
import { countRows } from "./tables.mjs";

/** Watchbill nodes, each in its own process. They start one by one, as in a rolling deploy. */
export async function startFleet(lab, entry, store, { size, jobs = 0 }) {
  const fleet = [];
  for (const _ of range(size)) {
    const worker = await lab.worker(entry, store);
    await worker.call("start", jobs);
    fleet.push(worker);
  }
  return fleet;
}

export const askAll = (fleet, method) => Promise.all(fleet.map((worker) => worker.call(method)));

export async function assertNoneEvicted(store) {
  assert.equal(await countRows(store, "watchbill.evictions"), 0, "A live node was evicted.");
}
