import assert from "node:assert/strict";
import { percentile } from "./numbers.mjs";

const WARM_UP_MS = 500;
/** A whole number of every contestant's polling intervals, so that jobs arrive evenly across them. */
const WINDOW_MS = 2000;

/** From the call of enqueue in one process to the handler's first line in another. */
export async function measureLatency(entry, store, lab) {
  const { gapMs = 10 } = entry;
  const warmUps = WARM_UP_MS / gapMs;
  const jobs = warmUps + lab.scaled(WINDOW_MS / gapMs);
  const [producer, worker] = await Promise.all([lab.producer(entry, store), lab.worker(entry, store)]);
  await worker.call("start", jobs);
  // The first goes alone: whatever is done only once would make the next jobs late, and send them in a bunch.
  const sentAt = await producer.call("trickle", 1, 0);
  await worker.call("whenRan", 1);
  sentAt.push(...(await producer.call("trickle", jobs - 1, gapMs)));
  assert.equal((await worker.call("whenRan", jobs)).repeats, 0, "Some jobs ran twice.");
  const waitsMs = (await worker.call("readBeginnings")).map((beganAt, n) => beganAt - sentAt[n]);
  const warm = waitsMs.slice(warmUps);
  return { p50Ms: percentile(warm, 0.5), p99Ms: percentile(warm, 0.99), firstMs: waitsMs[0] };
}
