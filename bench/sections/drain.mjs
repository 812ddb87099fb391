import assert from "node:assert/strict";
import { loadContestant } from "../contestants/index.mjs";
import { countLedger, createLedger } from "../harness/tables.mjs";
import { perSecond, until } from "../harness/time.mjs";

export const about = "One worker process empties a backlog";

const slots = { slots: 1000 };
const localQueue = (size) => ({
  maxPoolSize: 25,
  localQueue: { size },
  completeJobBatchDelay: 0,
  failJobBatchDelay: 0,
});
const batches = (worker) => ({
  boss: { useListenNotify: true },
  queue: { notify: true },
  worker: { localConcurrency: 4, batchSize: 1000, burstWhenBatchFull: true, ...worker },
});
const keys = { keys: 1000 };
const fastQueue = { queue: { minPollingIntervalMs: 10, workerConcurrency: 500 } };

// Each backlog lasts a few seconds. What is claimed before the first handler call is not on the clock, so a setting
// that claims thousands at once gets 200,000.
export const cases = [
  ["noop", "watchbill", "postgres", "defaults", 200_000],
  ["noop", "graphile-worker", "postgres", "defaults", 8000],
  ["noop", "watchbill", "postgres", "tuned", 200_000, slots],
  ["noop", "graphile-worker", "postgres", "tuned", 200_000, localQueue(2000)],
  ["noop", "pg-boss", "postgres", "defaults", 96],
  ["noop", "pg-boss", "postgres", "tuned", 200_000, batches()],
  ["noop", "bullmq", "postgres", "defaults", 4000],
  ["noop", "bullmq", "redis", "defaults", 30_000],
  ["noop", "bullmq", "redis", "tuned", 30_000, { concurrency: 200 }],
  ["noop", "watchbill", "sqlite", "defaults", 100_000],
  ["noop", "watchbill", "sqlite", "tuned", 100_000, slots],
  ["noop", "plainjob", "sqlite", "defaults", 40_000],
  ["write", "watchbill", "postgres", "defaults", 20_000],
  ["write", "watchbill", "postgres", "tuned", 50_000, slots],
  ["write", "graphile-worker", "postgres", "tuned", 30_000, localQueue(500)],
  ["write", "pg-boss", "postgres", "tuned", 20_000, batches({ batchSize: 250, transactional: true })],
  ["keyed", "watchbill", "postgres", "defaults", 50_000, keys],
  ["keyed", "pg-boss", "postgres", "tuned", 50_000, { ...keys, ...batches({ batchSize: 250, groupConcurrency: 1 }) }],
  ["transaction", "watchbill", "postgres", "defaults", 20_000],
  ["transaction", "bare-loop", "postgres", "defaults", 20_000],
  ["steps", "watchbill", "postgres", "defaults", 10_000],
  ["steps", "watchbill", "postgres", "tuned", 30_000, slots],
  ["steps", "dbos", "postgres", "defaults", 1000],
  ["steps", "dbos", "postgres", "tuned", 1000, fastQueue],
  ["steps", "openworkflow", "postgres", "tuned", 1000, { concurrency: 200 }],
].map(([work, contestant, store, tuning, jobs, settings]) => ({ work, contestant, store, tuning, jobs, settings }));

export const columns = {
  rate: "Jobs a second",
  rateWithStart: "With start-up",
  cpuUs: "Worker's CPU, µs a job",
  walBytes: "WAL bytes a job",
  peakMemoryMb: "Peak MB",
};

export async function measure(entry, lab) {
  const { contestant, work, settings } = entry;
  const jobs = lab.scaled(entry.jobs);
  const { hasUnfinished } = await loadContestant(contestant);
  const fixture = JSON.stringify([contestant, jobs, settings.queue, settings.keys]);
  const store = await lab.copyOf(fixture, entry.store, async (empty, loading) => {
    await (await loading.producer({ ...entry, roundTripMs: 0 }, empty)).call("fill", jobs);
    await createLedger(empty);
  });
  const worker = await lab.worker(entry, store);
  assert(await hasUnfinished(store), "The backlog cannot be seen in the store.");
  const [walBefore, before] = [await readWalPosition(store), await worker.call("readUsage")];

  await worker.call("start", jobs);
  // The store is left alone until the last job has begun.
  const { startedAt, firstAt } = await worker.call("whenRan", jobs);
  const endedAt = await until("the last jobs to be recorded", async () => !(await hasUnfinished(store)));

  const [walAfter, after] = [await readWalPosition(store), await worker.call("readUsage")];
  assert.equal((await worker.call("readTally")).repeats, 0, "Some jobs ran twice.");
  assert.equal(await countLedger(store), work === "write" || work === "transaction" ? jobs : 0);
  return {
    rate: perSecond(jobs, endedAt - firstAt),
    rateWithStart: perSecond(jobs, endedAt - startedAt),
    cpuUs: ((after.cpuMs - before.cpuMs) * 1000) / jobs,
    ...(store.kind === "postgres" && { walBytes: (walAfter - walBefore) / jobs }),
    peakMemoryMb: after.peakMemoryMb,
  };
}

async function readWalPosition(store) {
  if (store.kind !== "postgres") return undefined;
  const [{ position }] = await store.query("select pg_current_wal_lsn() - '0/0' as position");
  return Number(position);
}

export function targets(lookUp) {
  const rate = (labels) => lookUp("rate", ...labels.split(" "));
  return [
    [
      "PostgreSQL drain: our defaults / graphile-worker tuned",
      "noop watchbill postgres defaults",
      "noop graphile-worker tuned",
      1.5,
    ],
    ["1,000 keys: our defaults / pg-boss's groups", "keyed watchbill", "keyed pg-boss", 1],
    ["One insert: run.write, our defaults / pg-boss's batches", "write watchbill defaults", "write pg-boss", 2],
    ["One insert: run.transaction / the bare loop", "transaction watchbill", "transaction bare-loop", 0.8],
    ["Three steps: ours tuned / DBOS tuned", "steps watchbill tuned", "steps dbos tuned", 20],
    ["SQLite drain: our defaults / plainjob's", "noop watchbill sqlite defaults", "noop plainjob defaults", 2.5],
  ].map(([name, ours, theirs, atLeast]) => ({ name, value: rate(ours) / rate(theirs), atLeast }));
}
