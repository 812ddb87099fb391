// Enqueues one contestant's jobs.
import { loadContestant } from "../contestants/index.mjs";
import { range } from "../harness/numbers.mjs";
import { nowMs, perSecond, sleep } from "../harness/time.mjs";

const BULK = 1000;
const FLOW_TICK_MS = 20;

let queue;
let sent = 0;

export async function open({ contestant, settings = {} }, store) {
  queue = await (await loadContestant(contestant)).openProducer(store, settings);
}

export const countSent = () => sent;

const addOne = () => queue.add({ n: sent++ });

function addMany(count) {
  const inputs = range(count, sent).map((n) => ({ n }));
  sent += count;
  return queue.addMany(inputs);
}

export async function fill(jobs) {
  for (let left = jobs; left > 0; left -= BULK) await addMany(Math.min(BULK, left));
}

/** Gives the jobs a second of `callers` loops, each of which awaits one call after another. */
async function race(callers, durationMs, add) {
  const [startedAt, sentBefore] = [nowMs(), sent];
  const loop = async () => {
    while (nowMs() - startedAt < durationMs) await add();
  };
  await Promise.all(range(callers).map(loop));
  return perSecond(sent - sentBefore, nowMs() - startedAt);
}

export const raceSingles = (callers, durationMs) => race(callers, durationMs, addOne);

export const raceBulk = (durationMs) => race(1, durationMs, () => addMany(BULK));

/** Sends a job at random in the first half of each gap, to keep step with nobody's polling. Gives each call's time. */
export async function trickle(jobs, gapMs) {
  const startedAt = nowMs();
  const sentAt = [];
  for (const index of range(jobs)) {
    await sleep(Math.max(0, startedAt + (index + Math.random() / 2) * gapMs - nowMs()));
    sentAt.push(nowMs());
    await addOne();
  }
  return sentAt;
}

/** Sends single jobs at a steady rate, without waiting for one before the next. */
export async function flow(jobsPerSecond, durationMs) {
  const startedAt = nowMs();
  const sending = [];
  for (let elapsedMs = 0; elapsedMs < durationMs; ) {
    await sleep(FLOW_TICK_MS);
    elapsedMs = Math.min(durationMs, nowMs() - startedAt);
    while (sending.length < (elapsedMs * jobsPerSecond) / 1000) sending.push(addOne());
  }
  await Promise.all(sending);
}
