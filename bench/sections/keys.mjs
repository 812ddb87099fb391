import assert from "node:assert/strict";
import { BUSY, keyedJob } from "../contestants/watchbill-keyed.mjs";
import { withClient } from "../fixtures/client.mjs";
import { onBothStores, ourCases } from "../harness/cases.mjs";
import { measureLatency } from "../harness/latency.mjs";
import { range } from "../harness/numbers.mjs";
import { countRows } from "../harness/tables.mjs";

export const about = "A task under a new key starts, with 500,000 behind a busy key and 500,000 due tomorrow";

const CROWDS = { empty: 0, crowded: 500_000 };
const BATCH = 10_000;
const TENANTS_TOMORROW = 1000;

export const cases = ourCases({ variant: Object.keys(CROWDS), gapMs: [20] });

export const columns = { p50Ms: "p50, ms", p99Ms: "p99, ms", firstMs: "The first after start(), ms" };

async function addCrowd(client, crowd) {
  await client.get("none");
  for (let from = 0; from < crowd; from += BATCH) {
    const numbers = range(Math.min(BATCH, crowd - from), from);
    const behindBusy = numbers.map(() => ({ input: { tenant: BUSY } }));
    const tomorrow = numbers.map((n) => ({ input: { tenant: `tenant-${n % TENANTS_TOMORROW}` }, delay: "1d" }));
    await client.enqueueMany(keyedJob, [...behindBusy, ...tomorrow]);
  }
}

export async function measure(entry, lab) {
  const crowd = lab.scaled(CROWDS[entry.variant]);
  const store = await lab.copyOf(entry.variant, entry.store, (empty) =>
    withClient(empty, (client) => addCrowd(client, crowd)),
  );
  const figures = await measureLatency({ ...entry, contestant: "watchbill-keyed" }, store, lab);
  const busy = await countRows(store, `watchbill.tasks where state = 'running' and input like '%${BUSY}%'`);
  assert.equal(busy, Math.min(1, crowd), "The busy key must have exactly one task running.");
  return figures;
}

export const targets = (lookUp) =>
  onBothStores((store) => [
    {
      name: "start under another key, p50, crowded / empty",
      value: lookUp("p50Ms", store, "crowded") / lookUp("p50Ms", store, "empty"),
      atMost: 2,
    },
  ]);
