import assert from "node:assert/strict";
import { loadContestant } from "../contestants/index.mjs";

export const about = "Single awaited calls, 32 in parallel; and bulk calls of 1,000";

const CALLERS = 32;
const WARM_UP_MS = 400;
const SINGLES_MS = 1000;
const BULK_MS = 600;

// Tuned, a peer has a connection for each caller. That does nothing for bulk calls, which come one at a time.
export const cases = [
  ["watchbill", "postgres"],
  ["graphile-worker", "postgres"],
  ["graphile-worker", "postgres", { maxPoolSize: CALLERS }],
  ["pg-boss", "postgres"],
  ["pg-boss", "postgres", { boss: { max: CALLERS } }],
  ["bullmq", "postgres"],
  ["bullmq", "postgres", { pool: { max: CALLERS } }],
  ["dbos", "postgres"],
  ["dbos", "postgres", { config: { systemDatabasePoolSize: CALLERS } }],
  ["bullmq", "redis"],
  ["watchbill", "sqlite"],
  ["plainjob", "sqlite"],
].map(([contestant, store, settings]) => ({ contestant, store, tuning: settings ? "tuned" : "defaults", settings }));

export const columns = { singles: "Single, jobs a second", bulk: "Bulk, jobs a second" };

export async function measure(entry, lab) {
  const { countWaiting } = await loadContestant(entry.contestant);
  const store = await lab.store(entry.store);
  const producer = await lab.producer(entry, store);
  await producer.call("raceSingles", CALLERS, lab.scaled(WARM_UP_MS));
  const singles = await producer.call("raceSingles", CALLERS, lab.scaled(SINGLES_MS));
  const bulk = entry.tuning === "defaults" && { bulk: await producer.call("raceBulk", lab.scaled(BULK_MS)) };
  assert.equal(await countWaiting(store), await producer.call("countSent"), "Acknowledged jobs are not in the store.");
  return { singles, ...bulk };
}

export function targets(lookUp) {
  const peers = cases.filter(({ contestant, store }) => store === "postgres" && contestant !== "watchbill");
  const best = Math.max(...peers.map(({ contestant, store, tuning }) => lookUp("singles", contestant, store, tuning)));
  const value = lookUp("singles", "watchbill", "postgres") / best;
  const bulk = lookUp("bulk", "watchbill", "postgres") / lookUp("bulk", "graphile-worker", "defaults");
  return [
    { name: "Single enqueues on PostgreSQL: ours / the best peer's", value, atLeast: 10 },
    { name: "Bulk enqueues on PostgreSQL: ours / graphile-worker's", value: bulk, atLeast: 1 },
  ];
}
