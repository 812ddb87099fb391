import { expect, test } from "vitest";
import { realClock } from "../../src/base/clock.js";
import { createStore } from "../../src/store/store.js";
import { openStore, stepRecord } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  test("a task that is deleted between its claim and the loading of its steps does not run without them", async () => {
    const { database, store, join, enqueue, claim } = openStore((await newStore(kind)).location);
    await join("a");
    await enqueue("deleted", "kept");
    const first = await claim("a", 2);
    for (const task of first) await store.recordStepAlone(stepRecord(task, "pay"));
    await store.release(first);
    const run = async (operation, options) => {
      if (options.access === "read") await store.delete({ seqs: [first[0].seq], nonce: 1 });
      return database.run(operation, options);
    };
    const slow = { dialect: database.dialect, hasRoundTrips: database.hasRoundTrips, run, sizeOf: () => 1 };
    const request = { owner: "a", slots: 2, suspects: [], wanted: [{ name: "job", version: 1, prefetch: 0 }] };
    const { tasks } = await createStore(slow as never, realClock).claim(request);
    expect(tasks).toMatchObject([{ id: "kept", steps: [{ name: "pay" }] }]);
  });
});
