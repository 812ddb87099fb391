import assert from "node:assert/strict";
import { hasUnfinished } from "../contestants/watchbill.mjs";
import { withClient } from "../fixtures/client.mjs";
import { onBothStores, ourCases } from "../harness/cases.mjs";
import { askAll, startFleet } from "../harness/fleet.mjs";
import { sum } from "../harness/numbers.mjs";
import { perSecond, until } from "../harness/time.mjs";

export const about = "Eight worker processes drain a backlog, against one";

const JOBS = 200_000;
const SIZES = { "1-worker": 1, "8-workers": 8 };

export const cases = ourCases({ variant: Object.keys(SIZES) });

export const rounds = 5;

export const columns = { rate: "Jobs a second", leastShare: "Least that one ran, %" };

export async function measure(entry, lab) {
  const jobs = lab.scaled(JOBS);
  // Paused, so that all the workers are up before any begins.
  const store = await lab.copyOf("paused backlog", entry.store, async (empty, loading) => {
    await (await loading.producer(entry, empty)).call("fill", jobs);
    await withClient(empty, (client) => client.pause("job"));
  });
  const fleet = await startFleet(lab, entry, store, { size: lab.scaled(SIZES[entry.variant]), jobs });
  await withClient(store, (client) => client.resume("job"));
  const countRan = async () => sum((await askAll(fleet, "readTally")).map(({ ran, repeats }) => ran + repeats));
  await until("every job to begin", async () => (await countRan()) >= jobs, { everyMs: 250, limitMs: 300_000 });
  await until("the last jobs to be recorded", async () => !(await hasUnfinished(store)));
  assert.equal(await countRan(), jobs, "Some jobs ran twice.");

  const tallies = await askAll(fleet, "readTally");
  const moments = tallies.flatMap(({ ran, firstAt, lastAt }) => (ran > 0 ? [firstAt, lastAt] : []));
  return {
    rate: perSecond(jobs, Math.max(...moments) - Math.min(...moments)),
    leastShare: (100 * Math.min(...tallies.map(({ ran }) => ran))) / jobs,
  };
}

export const targets = (lookUp) =>
  onBothStores((store) => [
    {
      name: "drain by eight workers / by one",
      value: lookUp("rate", store, "8-workers") / lookUp("rate", store, "1-worker"),
      atLeast: 0.7,
    },
  ]);
