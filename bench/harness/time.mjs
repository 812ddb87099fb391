import { setTimeout as sleep } from "node:timers/promises";

export { sleep };

/** The machine's monotonic clock, so that readings from different processes can be subtracted. */
export const nowMs = () => Number(process.hrtime.bigint()) / 1e6;

export const perSecond = (count, elapsedMs) => (count * 1000) / elapsedMs;

/** Gives what `promise` gives, or `undefined` once `limitMs` have passed. */
export function within(limitMs, promise) {
  let timer;
  const limit = new Promise((resolve) => {
    timer = setTimeout(resolve, limitMs);
  });
  return Promise.race([promise, limit]).finally(() => clearTimeout(timer));
}

/** Gives the time at which the first check that held was begun, so that a slow check is charged to nobody. */
export async function until(what, holds, { everyMs = 5, limitMs = 60_000 } = {}) {
  for (const deadline = nowMs() + limitMs; nowMs() < deadline; await sleep(everyMs)) {
    const askedAt = nowMs();
    if (await holds()) return askedAt;
  }
  throw new Error(`Waited ${limitMs / 1000} s in vain for ${what}.`);
}
