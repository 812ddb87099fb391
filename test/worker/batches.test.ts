import { expect, test } from "vitest";
import { batch, PermanentError, task } from "watchbill";
import { z } from "zod";
import {
  aborted,
  connectClient,
  eventually,
  gate,
  recordingLogger,
  startNode,
  startTestNode,
  times,
} from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";

const numbered = (count: number) => times(count, (input) => ({ input, id: `n${input}` }));
const quickly = { backoff: { initial: 1, max: 1, jitter: 0 } };

/** Starts a node on a backlog. */
async function work(kind, each, items, options = {}) {
  const store = await newStore(kind);
  await connectClient(store).enqueueMany(each.name, items);
  return { store, node: await startNode(store, { tasks: [each], ...options }) };
}

const untilCounts = (node, counts) => eventually(async () => expect(await node.counts()).toMatchObject(counts));

onBothStores((kind) => {
  test("each task of a batch has its own result, error and retries", async () => {
    const calls: number[][] = [];
    const double = batch("double", { max: 4, input: z.number(), ...quickly }, (inputs, { ids }) => {
      calls.push(inputs);
      expect(ids).toEqual(inputs.map((n) => `n${n}`));
      const isFirstTry = (n) => calls.flat().filter((each) => each === n).length === 1;
      return inputs.map((n) =>
        n === 1 ? new PermanentError("never") : n === 2 && isFirstTry(n) ? new Error("later") : n * 2,
      );
    });
    const { node } = await work(kind, double, [{ id: "text", input: "text" }, ...numbered(6)]);
    await untilCounts(node, { done: 5, dead: 2 });
    expect(calls).toEqual([[0, 1, 2], [3, 4, 5], [2]]);
    expect(await node.get("n2")).toMatchObject({ result: 4, attempts: 2 });
    expect(await node.get("n1")).toMatchObject({ error: { message: "never" }, attempts: 1 });
    expect(await node.get("text")).toMatchObject({ error: { code: "INVALID_INPUT" } });
  });

  test.each([0, 3])("a task that makes its batches throw dies alone, with %i retries", async (retries) => {
    const picky = batch("picky", { max: 16, retries, ...quickly }, (inputs: number[]) => {
      if (inputs.includes(5)) throw new Error("poison");
    });
    const logger = recordingLogger();
    const { node } = await work(kind, picky, numbered(20), { logger });
    await untilCounts(node, { done: 19, dead: 1 });
    expect(await node.get("n5")).toMatchObject({ state: "dead", attempts: Math.max(retries, 1) + 1 });
    expect(logger.lines.filter(({ reason }) => reason).length).toBeLessThanOrEqual(Math.max(retries, 1) + 1);
  });

  test("a batch takes one slot, and one place under `concurrency`", async () => {
    const finish = gate();
    const slow = batch("slow", { max: 10, concurrency: 2 }, () => finish.opened as Promise<void>);
    const quick = task("quick", () => {});
    const { node, store } = await work(kind, slow, numbered(50), { tasks: [slow, quick], slots: 3 });
    await untilCounts(node, { running: 20, waiting: 30 });
    await node.result((await node.enqueue(quick)).id);
    await startNode(store, { tasks: [slow] });
    expect(await node.get("n49")).toMatchObject({ blockedBy: "concurrency" });
    finish.open();
    await untilCounts(node, { done: 51 });
  });

  test("with a key, a batch holds one key, in its order", async () => {
    const calls: number[][] = [];
    const key = (n: number) => `${n % 2}`;
    const keyed = batch("keyed", { max: 3, key, concurrencyPerKey: 1 }, (inputs: number[]) => void calls.push(inputs));
    const { node } = await work(kind, keyed, numbered(10));
    await untilCounts(node, { done: 10 });
    expect(calls.toSorted((a, b) => (a[0] % 2) - (b[0] % 2))).toEqual([
      [0, 2, 4],
      [6, 8],
      [1, 3, 5],
      [7, 9],
    ]);
  });

  test("a cancel takes one task out, and the signal aborts only with the last", async () => {
    const [called, finish] = [gate(), gate()];
    const slow = batch("slow", { max: 2, concurrency: 1 }, (_, { signal }) => {
      called.open(signal);
      return finish.opened as Promise<void>;
    });
    const { node } = await work(kind, slow, numbered(2));
    const signal = (await called.opened) as AbortSignal;
    await node.cancel("n0");
    await eventually(() => expect(node.get("n0")).resolves.toMatchObject({ state: "cancelled" }));
    expect(signal.aborted).toBe(false);
    await node.cancel("n1");
    expect(await aborted(signal)).toMatchObject({ code: "CANCELLED" });
  });
});

test.each([undefined, () => "one"])("a batch that is not full waits until its oldest task has waited", async (key) => {
  const calls: number[][] = [];
  const gathered = batch("gathered", { max: 3, wait: "1m", key }, (inputs: number[]) => void calls.push(inputs));
  const node = await startTestNode({ tasks: [gathered] });
  await node.enqueueMany(gathered, numbered(4));
  await node.advance("30s");
  await node.enqueue(gathered, 4);
  await node.advance("29s");
  expect(calls).toEqual([[0, 1, 2]]);
  expect(await node.get("n3")).toMatchObject({ state: "waiting", blockedBy: "batch" });
  await node.advance("1s");
  expect(calls).toEqual([
    [0, 1, 2],
    [3, 4],
  ]);
});

test("results that do not match the inputs, and bad options, are refused", async () => {
  const short = batch("short", { max: 2 }, () => [1]);
  const node = await startTestNode({ tasks: [short] });
  await node.enqueueMany(short, numbered(2));
  await expect(node.result("n1")).rejects.toThrow(/batch of 2 returned 1 results/);
  expect(() => batch("big", { max: 1001 })).toThrow(/max/);
  expect(() => batch("typo", { max: 2, wiat: 5 })).toThrow(/wait/);
});

test("middleware that lets only a few tasks in at a time gets smaller batches, and no deadlock", async () => {
  const calls: number[][] = [];
  const save = batch("save", { max: 4, timeout: "5s", retries: 0 }, (inputs: number[]) => void calls.push(inputs));
  // As a pool of two connections would.
  const connections = [Promise.resolve(), Promise.resolve()];
  const middleware = ({ input }, next) => (connections[input % 2] = connections[input % 2]!.then(next, next));
  const { node } = await work("sqlite", save, numbered(4), { middleware: [middleware] });
  await node.drain();
  expect(calls).toEqual([
    [0, 1],
    [2, 3],
  ]);
});

test("tasks whose middleware tries again share one more call, whose signal aborts", async () => {
  const calls: number[][] = [];
  const signals: AbortSignal[] = [];
  const save = batch("save", { max: 3, concurrency: 1 }, async (inputs: number[], { signal }) => {
    signals.push(signal);
    if (calls.push(inputs) > 1) await aborted(signal);
    return inputs.map((n) => (n === 0 ? n : new Error("again")));
  });
  const { node } = await work("sqlite", save, numbered(3), { middleware: [(_, next) => next().catch(next)] });
  await untilCounts(node, { done: 1 });
  await eventually(() => expect(calls.length).toBeGreaterThan(1));
  expect(calls).toEqual([
    [0, 1, 2],
    [1, 2],
  ]);
  await node.cancelMany({ name: "save" });
  await aborted(signals[1]!);
});
