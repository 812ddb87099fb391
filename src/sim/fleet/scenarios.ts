import { repeat, type Scenario } from "./users.js";
import type { World } from "./world.js";

const SCENARIOS: Record<string, Scenario> = {
  transfers: {
    needs: ["transfer", "note"],
    play: (users) => repeat(4, () => users.submit("transfer", { workMs: users.dice.pick([0, 300, 6000]) })),
  },
  retries: {
    needs: ["flaky"],
    play: (users) => repeat(3, () => users.submit("flaky", { isDoomed: users.dice.chance(0.3) })),
  },
  sleeps: {
    needs: ["nap"],
    play: (users) =>
      repeat(2, async () => {
        const ref = await users.submit("nap", { workMs: users.dice.between(0, 3000) });
        await users.wait(users.dice.between(0, 5000));
        await users.insist((client) => client.space().write(["bell", ref], { ttl: "2s" }));
      }),
  },
  approvals: {
    needs: ["approve"],
    play: (users) =>
      repeat(3, async (index) => {
        await users.submit("approve", {});
        // Often just as the task suspends.
        await users.wait(users.dice.random() ** 4 * 2000);
        await users.insist((client) => client.space().write(["ticket", index]));
      }),
  },
  children: { needs: ["family", "flaky", "note"], play: (users) => users.submit("family", {}) },
  keys: {
    needs: ["keyed"],
    play: (users) => users.submitMany("keyed", 6, () => ({ key: users.dice.pick(["x", "y", "z"]) })),
  },
  throttles: {
    needs: ["throttled"],
    play: (users) => users.submitMany("throttled", 7, () => ({ key: users.dice.pick(["x", "y", "z"]) })),
  },
  backpressure: {
    needs: ["bounded"],
    async play(users) {
      await users.waitForAnyTime();
      await repeat(5, () => users.enqueue("bounded", { ref: users.newRef("bounded") }));
    },
  },
  burst: { needs: ["note"], play: (users) => users.submitMany("note", 25, () => ({})) },
  coalescing: {
    needs: ["refresh"],
    async play(users) {
      await users.waitForAnyTime();
      for (let edition = 1; edition <= 5; edition++) {
        await users.enqueue("refresh", { ref: "refresh", edition }, { coalesce: "record" });
        await users.wait(users.dice.between(0, 600));
      }
    },
  },
  loans: {
    needs: [],
    play: (users) =>
      repeat(3, async (index) => {
        await users.waitForAnyTime();
        await users.insist((client) => client.space().write(["coin", users.newRef(`coin${index}`)]));
        while (users.checker.tuples.hasCoins) await users.collectCoin();
      }),
  },
  cron: { needs: ["tick"], play: async () => {} },
  timeouts: { needs: ["stubborn"], play: (users) => users.submit("stubborn", { blocksLoop: users.dice.chance(0.5) }) },
  cancels: {
    needs: [],
    play: (users) =>
      repeat(3, async () => {
        await users.waitForAnyTime();
        const id = users.dice.pick(users.checker.tasks.unfinished)?.id;
        if (id === undefined) return;
        users.checker.tasks.mayBeCancelled.add(id);
        await users.attempt((client) => client.cancel(id));
        if (users.dice.chance(0.5)) return;
        await users.wait(users.dice.random() ** 2 * 2000);
        users.checker.tasks.mayBeRetried.add(id);
        await users.attempt((client) => client.retry(id));
      }),
  },
};

/** Rare, because its crashes make a run long. */
const POISON: Scenario = { needs: ["poison"], play: (users) => users.submit("poison", {}) };

export function pickScenarios({ dice, trace }: World): Scenario[] {
  const names = dice.some(Object.keys(SCENARIOS), 0.3);
  trace.note("users", names.join(", "));
  return [...names.map((name) => SCENARIOS[name] as Scenario), ...(dice.chance(0.08) ? [POISON] : [])];
}
