import { onBothStores, ourCases } from "../harness/cases.mjs";
import { askAll, assertNoneEvicted, startFleet } from "../harness/fleet.mjs";
import { median } from "../harness/numbers.mjs";
import { sleep } from "../harness/time.mjs";

export const about = "What an idle node in a fleet of five uses, all its threads together";

const SETTLE_MS = 10_000;
const WINDOW_MS = 20_000;

export const rounds = 1;

export const cases = ourCases({ mostlyWaits: [true] });

export const columns = { busiest: "Busiest node, % of a core", middle: "Median node", memoryMb: "MB" };

export async function measure(entry, lab) {
  const store = await lab.store(entry.store);
  const fleet = await startFleet(lab, entry, store, { size: Math.max(2, lab.scaled(5)) });
  await sleep(lab.scaled(SETTLE_MS));
  const before = await askAll(fleet, "readUsage");
  await sleep(lab.scaled(WINDOW_MS));
  const after = await askAll(fleet, "readUsage");
  await assertNoneEvicted(store);
  const shares = after.map(({ cpuMs, at }, index) => (100 * (cpuMs - before[index].cpuMs)) / (at - before[index].at));
  return {
    busiest: Math.max(...shares),
    middle: median(shares),
    memoryMb: median(after.map((usage) => usage.memoryMb)),
  };
}

export const targets = (lookUp) =>
  onBothStores((store) => [
    { name: "an idle node among five, % of a core", value: lookUp("busiest", store), atMost: 2 },
  ]);
