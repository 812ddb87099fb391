// The node, or the plain client, of one run of the `features` section.
import { deferred } from "../../dist/base/deferred.js";
import { FEATURES } from "../fixtures/features.mjs";
import { loadWatchbill } from "../harness/baseline.mjs";
import { nowMs } from "../harness/time.mjs";

let watchbill, feature, size, tasks, store, client, firstAt;
const [allBegan, allEnded] = [deferred(), deferred()];

export async function load(entry, count, location) {
  [watchbill, feature, size, store] = [await loadWatchbill(entry.contestant), FEATURES[entry.work], count, location];
  const handlers = feature.handlers ?? size;
  const begun = new Set();
  let ended = 0;
  const counters = {
    began(n) {
      firstAt ??= nowMs();
      if (feature.drive && begun.add(n).size === handlers) allBegan.resolve();
    },
    ended() {
      if (++ended === handlers) allEnded.resolve(firstAt);
    },
  };
  tasks = feature.tasks?.(watchbill, size, counters) ?? [];
}

export async function fill() {
  client = watchbill.connect({ store });
  await client.get("none");
  await feature.prepare?.(client, tasks, size);
  await feature.fill?.(client, tasks, size);
}

export async function drive() {
  const startedAt = nowMs();
  const figures = await feature.drive(client, tasks, size);
  return { startedAt, endedAt: nowMs(), figures };
}

export async function start() {
  await watchbill.start({ store, tasks });
}

export const whenAllBegan = () => allBegan.promise;

/** Gives the time at which the first handler began. */
export const whenAllEnded = () => allEnded.promise;

export function readUsage() {
  const { user, system } = process.cpuUsage();
  return { cpuMs: (user + system) / 1000, memoryMb: process.memoryUsage.rss() / 1e6 };
}
