import type { Limit } from "../../definitions/limit.js";
import { SHARED_LIMIT } from "./capacity-tasks.js";
import { repeat, type Scenario, type Users } from "./users.js";
import { ERRAND_NAMES } from "./workload-settings.js";

/** In about half of the runs, sets a concurrency while the tasks run, and may clear it again. */
async function override(users: Users, target: Limit | string): Promise<void> {
  const { rng } = users;
  if (rng.chance(0.4)) return;
  await users.wait(rng.shortMs());
  await users.attempt((client) => client.setLimit(target, { concurrency: rng.pick([1, 1, 3]) }));
  await users.wait(rng.between(0, 4000));
  if (rng.chance(0.5)) await users.attempt((client) => client.clearLimit(target));
}

/** Starts all the acts at one random moment. */
async function together(users: Users, ...acts: (() => Promise<unknown>)[]): Promise<void> {
  await users.waitRandomTime();
  await Promise.all(acts.map((act) => act()));
}

const batchItem = ({ rng }: Users) => ({
  key: rng.pick(["x", "y"]),
  isDoomed: rng.chance(0.15),
  spoilsBatch: rng.chance(0.1),
});

export const CAPACITY_SCENARIOS: Record<string, Scenario> = {
  batches: {
    needs: ["bulk", "bulkByKey"],
    play: (users) =>
      repeat(2, () => users.submitMany(users.rng.pick(["bulk", "bulkByKey"]), 7, () => batchItem(users))),
  },
  "shared limits": {
    needs: ["push", "render", "bulk"],
    play: (users) =>
      together(
        users,
        ...(["push", "render", "bulk"] as const).map((name) => () => users.enqueueMany(name, 4, () => ({}))),
        () => override(users, SHARED_LIMIT),
      ),
  },
  overrides: {
    needs: ["fetch"],
    play: (users) => Promise.all([override(users, "fetch"), repeat(2, () => users.submitMany("fetch", 4, () => ({})))]),
  },
  successors: {
    needs: ["serial"],
    play: (users) =>
      Promise.all([
        override(users, "serial"),
        repeat(2, () => users.submitMany("serial", 8, () => ({ key: users.rng.pick(["x", "x", "x", "y"]) }))),
      ]),
  },
  parking: { needs: ["pacer"], play: (users) => users.submitMany("pacer", 3, () => ({})) },
  "many names": {
    needs: ERRAND_NAMES,
    play: (users) => together(users, ...ERRAND_NAMES.map((name) => () => users.enqueueMany(name, 1, () => ({})))),
  },
};
