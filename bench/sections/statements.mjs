import { readFileSync } from "node:fs";
import { join } from "node:path";
import { assertNoneEvicted, startFleet } from "../harness/fleet.mjs";
import { nowMs, perSecond, sleep } from "../harness/time.mjs";

export const about = "Statements that an idle node sends to PostgreSQL, as the server logs them";

const SETTLE_MS = 5000;
const WINDOW_MS = 10_000;

export const rounds = 1;

export const postgres = { log_statement: "all", log_line_prefix: "%d/" };

export const cases = [3, 30].map((size) => ({
  contestant: "watchbill",
  store: "postgres",
  variant: `${size}-nodes`,
  size,
  mostlyWaits: true,
}));

export const columns = { rate: "Statements a second, each node" };

export async function measure(entry, lab) {
  const store = await lab.store("postgres");
  const log = join((await lab.postgres()).folder, "log");
  const statement = new RegExp(`^${store.name}/LOG: +(statement|execute)`, "gm");
  const count = () => ({ at: nowMs(), statements: readFileSync(log, "utf8").match(statement).length });

  const size = Math.max(2, lab.scaled(entry.size));
  await startFleet(lab, entry, store, { size });
  await sleep(lab.scaled(SETTLE_MS));
  const before = count();
  await sleep(lab.scaled(WINDOW_MS));
  const after = count();
  await assertNoneEvicted(store);
  return { rate: perSecond(after.statements - before.statements, after.at - before.at) / size };
}

export function targets(lookUp) {
  const value = lookUp("rate", "30-nodes") / lookUp("rate", "3-nodes");
  // The margin is for timers that tick once more or less within the window.
  return [{ name: "Statements of an idle node: among 30 / among 3", value, atMost: 1.1 }];
}
