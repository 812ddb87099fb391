import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { task } from "watchbill";
import { z } from "zod";
import { historyKinds, nodeOnNewStore, recordingLogger, startTestNode, times } from "../support/nodes.js";
import { openStore, stepRecord } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  test("a task that continues as new keeps its id, gets new keys, and leaves no steps or long history", async () => {
    const keys: string[] = [];
    const counter = task(
      "counter",
      { key: (n: number) => `key ${n % 2}`, concurrencyPerKey: 1 },
      async (n: number, run) => {
        await run.step("work", ({ idempotencyKey }) => void keys.push(idempotencyKey, run.idempotencyKey));
        return n < 55 ? run.continueAsNew(n + 1) : [n, run.attempt];
      },
    );
    const parent = task("parent", async (_, run) =>
      run.join("end", [await run.spawn("start", counter, 0, { id: "c" })]),
    );
    const { node, store } = await nodeOnNewStore(kind, { tasks: [counter, parent] });
    expect(await node.result((await node.enqueue(parent)).id)).toEqual([
      { status: "fulfilled", id: "c", value: [55, 1] },
    ]);
    expect([keys.length, new Set(keys).size]).toEqual([112, 112]);
    expect(keys[0]).toBe(createHash("sha256").update('["counter","c","work"]').digest("hex").slice(0, 32));
    const info = await node.get("c");
    expect(info).toMatchObject({ input: 55, key: "key 1" });
    expect(historyKinds(info).filter((each) => each === "continued")).toHaveLength(50);
    expect(await store.query("select name from watchbill.steps where name = 'work'")).toHaveLength(1);
  });

  test("the end of a round, sent again or by a replaced worker, does not touch the next round", async () => {
    const place = await newStore(kind);
    const { store, join, enqueue, claim } = openStore(place.location);
    await join("a");
    await enqueue("t");
    const [first] = await claim("a");
    await store.recordStepAlone(stepRecord(first, "old"));
    const outcome = { task: first, kind: "continued", input: "2", key: null, version: 1, bytes: 0 } as const;
    expect(await store.finish([outcome])).toEqual([true]);
    const [second] = await claim("a");
    expect(second).toMatchObject({ input: "2", round: 1, attempts: 1, steps: [] });
    await store.recordStepAlone(stepRecord(second, "new"));
    expect(await store.finish([outcome])).toEqual([true]);
    expect(await place.query("select name from watchbill.steps")).toEqual([{ name: "new" }]);
    expect(await place.query("select round, state from watchbill.tasks")).toEqual([{ round: 1, state: "running" }]);
  });
});

test("a round ends whether `continueAsNew` is returned, awaited or forgotten, after `finally` and a crash", async () => {
  const calls: string[] = [];
  const looper = task("looper", async (how: string, run) => {
    await run.step("work", () => void calls.push(how));
    if (how === "end") return "ended";
    if (how === "await") {
      await run.continueAsNew("forget");
      calls.push("past the await");
    }
    if (how === "forget") return void run.continueAsNew("end");
    try {
      return run.continueAsNew("await");
    } finally {
      await run.step("tidy", () => void calls.push("tidy"));
    }
  });
  const node = await startTestNode({ tasks: [looper], middleware: [async (_, next) => `<${String(await next())}>`] });
  node.crashAfter("tidy");
  expect(await node.result((await node.enqueue(looper, "return")).id)).toBe("<ended>");
  expect(calls).toEqual(["return", "tidy", "await", "forget", "end"]);
});

test("`continueAsNew` refuses an input that does not fit, and a call inside a step", async () => {
  const input = z.number().refine(async (n) => n >= 0);
  const looper = task("looper", { input }, (n, run) =>
    n === 0 ? run.continueAsNew(-1) : run.step("inside", () => run.continueAsNew(0)),
  );
  const node = await startTestNode({ tasks: [looper] });
  await node.enqueueMany(
    looper,
    times(2, (n) => ({ id: `t${n}`, input: n })),
  );
  await node.runUntilIdle();
  expect(await node.get("t0")).toMatchObject({ state: "dead", input: 0, error: { code: "INVALID_INPUT" } });
  expect(await node.get("t1")).toMatchObject({ state: "dead", input: 1, error: { code: "NESTED_STEP" } });
});

test("a task that is half-way to the limit on steps is told of `continueAsNew`", async () => {
  const logger = recordingLogger();
  const long = task("long", (_, run) => void Promise.all(times(5001, (n) => run.step(`step ${n}`, () => {}))));
  const node = await startTestNode({ tasks: [long], logger, replay: false });
  await node.result((await node.enqueue(long)).id);
  expect(logger.lines).toMatchObject([{ steps: 5000, message: expect.stringContaining("continueAsNew") }]);
});

test("an endless parent does not keep the children of its earlier rounds", async () => {
  const child = task("child", { keep: { done: "1h" } }, () => {});
  const parent = task("parent", async (_, run) => {
    await run.spawn("child", child);
    await run.sleep("day", "1d");
    return run.continueAsNew();
  });
  const node = await startTestNode({ tasks: [parent, child] });
  await node.enqueue(parent);
  for (let hours = 0; hours < 4.5 * 24; hours += 6) await node.advance("6h");
  expect(await node.counts({ name: child })).toMatchObject({ done: 1 });
});
