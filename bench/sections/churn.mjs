import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { hasUnfinished } from "../contestants/watchbill.mjs";
import { onBothStores, ourCases } from "../harness/cases.mjs";
import { range } from "../harness/numbers.mjs";
import { until } from "../harness/time.mjs";

export const about = "Ten minutes of 500 three-step tasks a second, kept for 10 s";

const JOBS_PER_SECOND = 500;
const SAMPLES = 60;
const SAMPLE_MS = 10_000;
/** The most that the peak of the last third may be, as a multiple of the middle third's. */
const LEVEL = 1.1;

export const rounds = 1;

// The WAL levels off after two checkpoints, which at the default of five minutes would be the whole run.
export const postgres = { checkpoint_timeout: "1min" };

export const cases = ourCases({ settings: [{ task: { keep: { done: "10s" } } }], mostlyWaits: [true] });

export const columns = {
  tablesMb: "Tables, peak MB",
  tablesGrowth: "Last third / middle",
  walMb: "WAL, peak MB",
  walGrowth: "Last third / middle",
  memoryMb: "Worker, peak MB",
  memoryGrowth: "Last third / middle",
};

async function weighStore({ kind, location, query }) {
  if (kind === "sqlite") return { tables: statSync(location).size / 1e6, wal: statSync(`${location}-wal`).size / 1e6 };
  const [{ tables, wal }] = await query(`
    select (select sum(pg_total_relation_size(relid)) from pg_stat_user_tables where schemaname = 'watchbill') as tables,
      (select sum(size) from pg_ls_waldir()) as wal`);
  return { tables: tables / 1e6, wal: wal / 1e6 };
}

export async function measure(entry, lab) {
  const sampleMs = lab.scaled(SAMPLE_MS);
  const jobs = SAMPLES * Math.ceil((sampleMs * JOBS_PER_SECOND) / 1000);
  const store = await lab.store(entry.store);
  const producer = await lab.producer(entry, store);
  const worker = await lab.worker({ ...entry, work: "steps" }, store);
  await worker.call("start", jobs);
  const samples = [];
  for (const _ of range(SAMPLES)) {
    await producer.call("flow", JOBS_PER_SECOND, sampleMs);
    samples.push({ ...(await weighStore(store)), memory: (await worker.call("readUsage")).memoryMb });
  }
  assert.equal((await worker.call("whenRan", jobs)).repeats, 0, "Some jobs ran twice.");
  await until("the last jobs to be recorded", async () => !(await hasUnfinished(store)));

  const third = SAMPLES / 3;
  const figures = ["tables", "wal", "memory"].flatMap((what) => {
    const peak = (from, to) => Math.max(...samples.slice(from, to).map((sample) => sample[what]));
    return [
      [`${what}Mb`, peak(0)],
      [`${what}Growth`, peak(2 * third) / peak(third, 2 * third)],
    ];
  });
  return { ...Object.fromEntries(figures), samples };
}

export const targets = (lookUp) =>
  onBothStores((store) => [
    { name: "tables under churn, last third / middle", value: lookUp("tablesGrowth", store), atMost: LEVEL },
    { name: "WAL under churn, last third / middle", value: lookUp("walGrowth", store), atMost: LEVEL },
    { name: "memory under churn, last third / middle", value: lookUp("memoryGrowth", store), atMost: LEVEL },
    { name: "a worker's peak memory under churn, MB", value: lookUp("memoryMb", store), atMost: 200 },
  ]);
