// A call that has timed out may still commit: its last packet, or its commit, can be on its way.
import pg from "pg";
import { describe, expect, test } from "vitest";
import { patternKeys } from "../../src/definitions/tuple.js";
import { enqueueAll } from "../../src/store/queue/enqueue.js";
import { lendTuples } from "../../src/store/space/loans.js";
import { writeTuple } from "../../src/store/space/tuples.js";
import { newTask, newTuple, openStore, stepRecord } from "../support/open-store.js";
import { connectPostgres, lockWaiters, newStore, onBothStores, postgresUrl } from "../support/stores.js";

describe.skipIf(!postgresUrl)("while the commit of a first try is under way", () => {
  const coin = (id) => newTuple(id, ["coin"]);
  const pattern = patternKeys("default", ["coin"]);
  const request = { loan: "loan", pattern, term: { holdMs: 60_000 } };

  /** Gives how many of two coins are to be had in the end. */
  async function overlap(firstTry, secondTry) {
    const place = await newStore("postgres");
    const { database, store } = openStore(place.location);
    for (const id of ["a", "b"]) await store.writeTuple(coin(id));
    const slow = await connectPostgres(place.location);
    slow.setTypeParser(pg.types.builtins.INT8, Number);
    await slow.query("begin");
    await database.runInside(slow, firstTry);
    let hasEnded = false;
    const second = secondTry(store).finally(() => (hasEnded = true));
    await expect.poll(async () => hasEnded || (await lockWaiters(place)) > 0).toBe(true);
    await Promise.all([slow.query("commit"), second]);
    return (await store.findTuples(pattern, { limit: 10 })).length;
  }

  test("a repeated take borrows no second tuple", async () => {
    expect(
      await overlap(
        () => lendTuples([request]),
        (store) => store.lendTuple(request),
      ),
    ).toBe(1);
  });

  test("a take that is given up gives its tuple back", async () => {
    expect(
      await overlap(
        () => lendTuples([request]),
        (store) => store.releaseLoan("loan"),
      ),
    ).toBe(2);
  });

  test("a repeated write succeeds, and makes no second tuple", async () => {
    expect(
      await overlap(
        () => writeTuple(coin("c")),
        (store) => store.writeTuple(coin("c")),
      ),
    ).toBe(3);
  });
});

test.skipIf(!postgresUrl)("a coalescing enqueue whose caller is gone cannot replace a newer input", async () => {
  const place = await newStore("postgres");
  const { database, store } = openStore(place.location);
  const edition = (input) => ({ name: "job", tasks: [{ ...newTask(`edition ${input}`), input, coalesce: "record" }] });
  await store.enqueueAll(edition("0"));
  // Wherever it is cut off, the call either has not sent its commit, or has held the row since an earlier reply.
  const trips: string[] = [];
  const operation = enqueueAll(edition("1"));
  function* observed() {
    let step = operation.next();
    while (!step.done) {
      const writes = step.value.queries.some((query) => /into watchbill.tasks/.test(query.render("postgres").text));
      if (writes) trips.push(step.value.mode === "confirmed" ? "writes" : "writes and commits");
      step = operation.next(yield step.value);
    }
  }
  const slow = await connectPostgres(place.location);
  await slow.query("begin");
  await database.runInside(slow, observed);
  const newer = store.enqueueAll(edition("2"));
  await expect.poll(() => lockWaiters(place)).toBe(1);
  await Promise.all([slow.query("commit"), newer]);
  expect(trips).toEqual(["writes"]);
  expect(await place.query("select input from watchbill.tasks")).toEqual([{ input: "2" }]);
});

onBothStores((kind) => {
  const pattern = patternKeys("default", ["coin"]);

  test.each(["releaseLoan", "acknowledgeLoan"])("a take that arrives after %s borrows nothing", async (end) => {
    const { store } = openStore((await newStore(kind)).location);
    for (const id of ["a", "b"]) await store.writeTuple(newTuple(id, ["coin"]));
    const request = { loan: "loan", pattern, term: { holdMs: 60_000 } };
    if (end === "acknowledgeLoan") await store.lendTuple(request);
    await store[end]("loan");
    expect(await store.lendTuple(request)).toEqual({ body: undefined, hasEnded: true });
  });

  test("a join that arrives after its lease was evicted does not bring the lease back", async () => {
    const { store, join, evict } = openStore((await newStore(kind)).location);
    await join("node");
    await evict("node");
    await join("node");
    expect(await store.heartbeat("node")).toBe(false);
  });

  test("a task is woken if its take arrived late, just before it suspended", async () => {
    const { store, join, enqueue, claim } = openStore((await newStore(kind)).location);
    await join("node");
    await enqueue("t");
    const [task] = await claim("node");
    await store.writeTuple(newTuple("a", ["coin"]));
    await store.recordTuple(stepRecord(task, "s"), { pattern, take: true, deadline: null });
    const targets = [{ step: "s", pattern, takes: true, rejected: [] }];
    await store.finish([{ task, kind: "suspended", step: "s", wakeAt: undefined, targets }]);
    await store.wakeForTuples();
    expect(await store.readStates(["t"])).toEqual([{ id: "t", state: "waiting" }]);
  });
});
