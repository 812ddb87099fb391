import { onBothStores } from "../harness/cases.mjs";
import { INTERRUPTION_COLUMNS, interrupt, SIGNALS } from "../harness/interruption.mjs";

export const about = 'A worker is killed or frozen in the middle of a job ("none": no successor in 100 s)';

const PATIENCE_MS = 100_000;
const LEAST_PATIENCE_MS = 15_000;

export const postgres = { max_connections: 1000 };

// "Tuned" cuts each peer's lease to 2 s, at which it also takes jobs from workers that are only busy.
const shortLock = { settings: { lockDuration: 2000, stalledInterval: 1000 } };
const resetOften = { minResetLockedInterval: 500, maxResetLockedInterval: 500 };

// The longest waits begin first.
export const cases = [
  ["graphile-worker", "postgres", "defaults"],
  ["pg-boss", "postgres", "defaults"],
  ["dbos", "postgres", "defaults"],
  ["plainjob", "sqlite", "defaults"],
  ["bullmq", "redis", "defaults"],
  ["bullmq", "postgres", "defaults"],
  ["graphile-worker", "postgres", "tuned", { settings: resetOften, ageLocks: true }],
  [
    "pg-boss",
    "postgres",
    "tuned",
    {
      settings: {
        boss: { superviseIntervalSeconds: 1, monitorIntervalSeconds: 1 },
        queue: { expireInSeconds: 2 },
        worker: { pollingIntervalSeconds: 0.5 },
      },
    },
  ],
  // DBOS has no lease. It recovers a job when a process with the same executor id starts, here at once.
  ["dbos", "postgres", "tuned", { restart: true }],
  [
    "plainjob",
    "sqlite",
    "tuned",
    { settings: { queue: { timeout: 2000, maintenanceInterval: 500 }, pollIntervall: 100 } },
  ],
  ["bullmq", "redis", "tuned", shortLock],
  ["bullmq", "postgres", "tuned", shortLock],
  ["watchbill", "postgres", "defaults"],
  ["watchbill", "sqlite", "defaults"],
].flatMap(([contestant, store, tuning, rest]) =>
  SIGNALS.map((signal) => ({ contestant, store, tuning, signal, mostlyWaits: true, ...rest })),
);

export const columns = INTERRUPTION_COLUMNS;

export const measure = (entry, lab) =>
  interrupt(entry, lab, { fleetSize: 2, patienceMs: Math.max(LEAST_PATIENCE_MS, lab.scaled(PATIENCE_MS)) });

export const targets = (lookUp) =>
  onBothStores((store) => [
    { name: "zombie writes that land", value: lookUp("zombieWrites", "watchbill", store, "SIGSTOP"), atMost: 0 },
  ]);
