import { measureLatency } from "../harness/latency.mjs";

export const about = "From the enqueue call to the handler's start in another process";

// Those that poll by the second get fewer jobs, so that none waits behind another.
const slowPoller = { gapMs: 100, mostlyWaits: true };
const tuned = (settings) => ({ tuning: "tuned", settings });

export const cases = [
  ["watchbill", "postgres"],
  ["graphile-worker", "postgres"],
  ["bullmq", "postgres"],
  ["pg-boss", "postgres", slowPoller],
  [
    "pg-boss",
    "postgres",
    tuned({ boss: { useListenNotify: true }, queue: { notify: true }, worker: { localConcurrency: 4 } }),
  ],
  ["dbos", "postgres", slowPoller],
  ["dbos", "postgres", tuned({ queue: { minPollingIntervalMs: 1 } })],
  ["bullmq", "redis"],
  ["watchbill", "sqlite"],
  ["plainjob", "sqlite", slowPoller],
  ["plainjob", "sqlite", tuned({ pollIntervall: 1 })],
].map(([contestant, store, rest]) => ({ contestant, store, tuning: "defaults", ...rest }));

// The closest contestants differ by less than two runs of one of them do.
export const rounds = 7;

export const columns = { p50Ms: "p50, ms", p99Ms: "p99, ms" };

export async function measure(entry, lab) {
  return measureLatency(entry, await lab.store(entry.store), lab);
}

export function targets(lookUp) {
  const value = lookUp("p50Ms", "watchbill", "postgres") / lookUp("p50Ms", "graphile-worker");
  return [{ name: "Enqueue to start on PostgreSQL, p50: ours / graphile-worker's", value, atMost: 0.8 }];
}
