import { expect, test } from "vitest";
import { openStore } from "../support/open-store.js";
import { connectPostgres, lockWaiters, newStore, postgresUrl } from "../support/stores.js";

test.skipIf(!postgresUrl)("two nodes that pause the same keys in opposite orders do not deadlock", async () => {
  const place = await newStore("postgres");
  const holding = async (node, keys) => {
    const { store, join, enqueue, claim } = openStore(place.location, node);
    await join(node);
    await enqueue(...keys.map((key) => `${node} ${key}`));
    const tasks = await claim(node, keys.length);
    return () =>
      store.finish(keys.map((key, index) => ({ task: { ...tasks[index], key }, kind: "postponed", delayMs: 60_000 })));
  };
  const postponements = [await holding("one", ["a", "m", "z"]), await holding("other", ["z", "m", "a"])];

  // With the middle key held, each node gets as far as it can before either may go on.
  const obstacle = await connectPostgres(place.location);
  await obstacle.query("begin; insert into watchbill.pauses (name, key, until) values ('job', 'm', 0)");
  const verdicts = Promise.all(postponements.map((postpone) => postpone()));
  await expect.poll(() => lockWaiters(place)).toBe(2);
  await obstacle.query("commit");
  expect((await verdicts).flat()).toEqual(Array(6).fill(true));
  expect(await place.query("select key from watchbill.pauses where until > 0")).toHaveLength(3);
});
