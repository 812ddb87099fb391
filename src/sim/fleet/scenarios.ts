import { CAPACITY_SCENARIOS } from "./capacity-scenarios.js";
import { CONVERSATION_SCENARIOS } from "./conversation-scenarios.js";
import { ERASURE, OPERATOR_SCENARIOS } from "./operator-scenarios.js";
import { repeat, type Scenario } from "./users.js";
import { DEBOUNCE } from "./workload-settings.js";
import type { World } from "./world.js";

const SCENARIOS: Record<string, Scenario> = {
  ...CONVERSATION_SCENARIOS,
  ...CAPACITY_SCENARIOS,
  transfers: {
    needs: ["transfer", "note"],
    play: (users) => repeat(4, () => users.submit("transfer", { workMs: users.rng.pick([0, 300, 6000]) })),
  },
  retries: {
    needs: ["flaky"],
    play: (users) => repeat(3, () => users.submit("flaky", { isDoomed: users.rng.chance(0.3) })),
  },
  sleeps: {
    needs: ["nap"],
    play: (users) =>
      repeat(2, async () => {
        const ref = await users.submit("nap", { workMs: users.rng.between(0, 3000) });
        await users.wait(users.rng.between(0, 5000));
        await users.retryUntilDone((client) => client.space().write(["bell", ref], { ttl: "2s" }));
      }),
  },
  races: {
    needs: ["contest"],
    play: (users) =>
      repeat(3, async () => {
        const ref = await users.submit("contest", {});
        await users.wait(users.rng.between(0, 3000));
        await users.retryUntilDone((client) => client.space().write(["bid", ref]));
      }),
  },
  "own promises": {
    needs: ["ask"],
    play: (users) =>
      repeat(3, async () => {
        const ref = await users.submit("ask", {
          workMs: users.rng.between(0, 3000),
          hidesWait: users.rng.chance(0.7),
        });
        const { steps, tasks } = users.checker;
        while (!steps.questions.has(ref) && !tasks.isOver(ref)) await users.wait(500);
        await users.retryUntilDone((client) => client.space().write(["reply", ref]));
      }),
  },
  priorities: {
    needs: ["ranked", "note", "keyed"],
    play: (users) =>
      repeat(9, () =>
        users.submit(
          users.rng.pick(["ranked", "ranked", "note", "keyed"]),
          { key: "p" },
          { priority: users.rng.between(-2, 2), delay: 0 },
        ),
      ),
  },
  deploys: { needs: ["deployed"], play: (users) => repeat(3, () => users.submit("deployed", { isDoomed: true })) },
  approvals: {
    needs: ["approve"],
    play: (users) =>
      repeat(3, async (index) => {
        await users.submit("approve", {});
        // Favour short waits, so that the tuple often arrives just as the task suspends.
        await users.wait(users.rng.random() ** 4 * 2000);
        await users.retryUntilDone((client) => client.space().write(["ticket", index]));
      }),
  },
  children: { needs: ["family", "flaky", "note"], play: (users) => users.submit("family", {}) },
  keys: {
    needs: ["keyed"],
    play: (users) => users.submitMany("keyed", 6, () => ({ key: users.rng.pick(["x", "y", "z"]) })),
  },
  throttles: {
    needs: ["throttled"],
    play: (users) => users.submitMany("throttled", 7, () => ({ key: users.rng.pick(["x", "y", "z"]) })),
  },
  backpressure: {
    needs: ["bounded"],
    async play(users) {
      await users.waitRandomTime();
      await repeat(5, () => users.enqueue("bounded", { ref: users.newRef("bounded") }));
    },
  },
  burst: { needs: ["note"], play: (users) => users.submitMany("note", 25, () => ({})) },
  coalescing: {
    needs: ["refresh"],
    async play(users) {
      await users.waitRandomTime();
      const isDebounced = users.rng.chance(0.5);
      const options = isDebounced ? { debounce: DEBOUNCE } : { coalesce: "record" };
      for (let edition = 1; edition <= 5; edition++) {
        await users.enqueue("refresh", { ref: "refresh", edition, isDebounced }, options);
        await users.wait(users.rng.between(0, 600));
      }
    },
  },
  loans: {
    needs: [],
    play: (users) =>
      repeat(3, async (index) => {
        await users.waitRandomTime();
        await users.retryUntilDone((client) => client.space().write(["coin", users.newRef(`coin${index}`)]));
        while (users.checker.tuples.hasCoins) await users.collectCoin();
      }),
  },
  cron: { needs: ["tick"], play: async () => {} },
  schedules: {
    needs: ["report"],
    play: (users) =>
      repeat(2, async () => {
        const key = users.newRef("schedule");
        await users.waitRandomTime();
        await users.attempt((client) => client.schedules.set(key, "report", { cron: "*/2 * * * * *", input: { key } }));
        await users.wait(users.rng.between(0, 6000));
        await users.attempt((client) => client.schedules.delete(key));
      }),
  },
  erasure: ERASURE,
  timeouts: { needs: ["stubborn"], play: (users) => users.submit("stubborn", { blocksLoop: users.rng.chance(0.5) }) },
};

/** Each of these is in only about one run in twelve, because it makes the run long. */
const RARE_SCENARIOS: Record<string, Scenario> = {
  poison: {
    needs: ["poison", "bystander"],
    play: (users) =>
      Promise.all([
        repeat(users.rng.between(1, 2), () => users.submit("poison", {})),
        repeat(4, () => users.submit("bystander", { workMs: users.rng.between(500, 4000) })),
      ]),
  },
  "long history": { needs: ["pendulum"], play: (users) => users.submit("pendulum", {}) },
};

const ALL_SCENARIOS = { ...SCENARIOS, ...OPERATOR_SCENARIOS, ...RARE_SCENARIOS };
export const SCENARIO_NAMES = Object.keys(ALL_SCENARIOS);

/** If `only` names any scenarios, the run has exactly those. */
export function pickScenarios({ rng, trace }: World, only: readonly string[]): Scenario[] {
  const drawn = [
    ...rng.some(Object.keys(SCENARIOS), 0.13),
    ...Object.keys(OPERATOR_SCENARIOS).filter(() => rng.chance(0.3)),
    ...Object.keys(RARE_SCENARIOS).filter(() => rng.chance(0.08)),
  ];
  const named = SCENARIO_NAMES.filter((name) => only.includes(name));
  const names = named.length > 0 ? named : drawn;
  trace.note("users", names.join(", "));
  return names.map((name) => ALL_SCENARIOS[name] as Scenario);
}
