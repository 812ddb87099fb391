import { expect, test } from "vitest";
import { realClock } from "../../src/base/clock.js";
import { setOverride } from "../../src/store/limits/overrides.js";
import { createStore } from "../../src/store/store.js";
import { newTask, openStore } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";

/** Runs `between` after the operation's first round trip, as if the operation's node had frozen there. */
function* interrupted(operation, between) {
  let step = operation.next(yield operation.next().value);
  yield* between;
  while (!step.done) step = operation.next(yield step.value);
  return step.value;
}

onBothStores((kind) => {
  test.each([
    ["a name", { scope: "task", name: "job" }, { keyed: false, concurrency: 3 }],
    ["a shared limit", { scope: "limit", name: "api" }, { keyed: false, shared: { name: "api", concurrency: 3 } }],
    ["a key", { scope: "task", name: "job", key: "k" }, { keyed: true, concurrencyPerKey: 3 }],
  ] as const)("a claim that has read the limit of %s does not go by it after `setLimit`", async (_, target, limits) => {
    const { database, store, join } = openStore((await newStore(kind)).location);
    await join("a");
    const key = limits.keyed ? "k" : undefined;
    await store.enqueueAll({ name: "job", tasks: ["x", "y", "z"].map((id) => ({ ...newTask(id), key })) });
    const run = (operation, options) =>
      database.run(() => interrupted(operation(), setOverride(target, { concurrency: 1 })), options);
    const frozen = { dialect: database.dialect, hasRoundTrips: database.hasRoundTrips, run, sizeOf: () => 1 };
    const request = { owner: "a", name: "job", version: 1, slots: 3, prefetch: 0, maySuspect: false, limits };
    expect((await createStore(frozen as never, realClock).claimLimited(request)).tasks).toEqual([]);
    expect((await store.claimLimited(request)).tasks.map(({ id }) => id)).toEqual(["x"]);
  });
});

onBothStores((kind) => {
  test("a shared place is left for another node's name only while that node has its lease", async () => {
    const { store, join, evict } = openStore((await newStore(kind)).location);
    const limits = { keyed: false, shared: { name: "api", concurrency: 1 } };
    const claim = async (name) =>
      (await store.claimLimited({ owner: name, name, version: 1, slots: 3, prefetch: 0, maySuspect: false, limits }))
        .tasks;
    for (const name of ["a", "b"]) {
      await join(name, name);
      await store.enqueueAll({ name, tasks: [newTask(`${name}1`), newTask(`${name}2`)] });
    }
    const [first] = await claim("a");
    expect(await claim("b")).toEqual([]);
    await store.finish([{ task: first, kind: "done", result: "1" }]);
    expect(await claim("a")).toEqual([]);
    await evict("b", "left");
    expect(await claim("a")).toMatchObject([{ id: "a2" }]);
  });
});
