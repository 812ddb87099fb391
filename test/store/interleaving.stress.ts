import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { isBehindPooler, newStore, postgresUrl } from "../support/stores.js";
import { Explorer } from "./interleaving/explorer.mjs";

// The simulator runs on SQLite, and never sees a row lock. These tests step the store's operations through PostgreSQL one
// statement at a time. For more seeds, run interleaving/main.mjs.

const SEEDS = 39;

/** Each is a scenario, the operation to interrupt, and what interrupts it. */
const RACES = {
  "a batch that begins with a running batch's first task has a place of its own": [
    "batches",
    "retry the first, and c claims",
    "a claims",
  ],
  "a key stays open when its claimer is evicted during the claim": ["keys", "a claims", "evict a"],
  "a retry that overlaps a cancel leaves no descendant cancelled": ["a running family", "retry", "cancel, and die"],
  "a cancel that overlaps a retry leaves no descendant running": ["a cancelled family", "retry", "cancel"],
  "a retried parent waits for the children that are still to be retried": [
    "a cancelled family",
    "retry",
    "the root runs",
  ],
  "a late repeat of a join does not bring an evicted lease back": ["claims", "a joins again", "evict a"],
};

describe.skipIf(!postgresUrl || isBehindPooler)("interleaved on PostgreSQL", () => {
  const cleanUps: (() => Promise<unknown>)[] = [];
  let explorer;
  beforeAll(async () => {
    const { location } = await newStore("postgres", (cleanUp) => void cleanUps.push(cleanUp as never));
    explorer = await Explorer.open(location);
    cleanUps.unshift(() => explorer.close());
  });
  afterAll(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
  });

  test.each(Object.entries(RACES))("%s", async (_, race) => {
    await expect(explorer.runEveryInterruption(...race)).resolves.toBeUndefined();
  });

  test(`${SEEDS} seeded schedules keep the invariants`, async () => {
    for (let seed = 1; seed <= SEEDS; seed++) await expect(explorer.runSeed(seed)).resolves.toBeUndefined();
  });
});
