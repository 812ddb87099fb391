import { setTimeout as pause } from "node:timers/promises";
import { expect, test } from "vitest";
import { PermanentError, StepError, task } from "watchbill";
import { aborted, connectClient, gate, historyKinds, nodeOnNewStore, startNode, untilState } from "../support/nodes.js";
import { onBothStores } from "../support/stores.js";

const backoff = { initial: 1, max: 1 };
const fail = (error: unknown = new Error("boom")): never => {
  throw error;
};

onBothStores((kind) => {
  async function runOnce(defined, input?) {
    const { node, store } = await nodeOnNewStore(kind, { tasks: [defined] });
    const { id } = await node.enqueue(defined, input);
    await node.result(id).catch(() => {});
    return { node, store, id, info: (await node.get(id)) as NonNullable<Awaited<ReturnType<typeof node.get>>> };
  }

  test("a retry resumes at the step that failed, with the same idempotency key, and never enters the `catch`", async () => {
    const calls: string[] = [];
    const keys = { a: new Set(), b: new Set() };
    const { info } = await runOnce(
      task("t", { retries: 2, backoff }, async (_, { step, attempt }) => {
        const note =
          (name) =>
          ({ idempotencyKey }) => {
            keys[name].add(idempotencyKey);
            return calls.push(`${name}${attempt}`) % 3 === 0 ? name : fail();
          };
        try {
          return (await step("a", note("a"))) + (await step("b", note("b")));
        } catch {
          return "caught";
        }
      }),
    );
    expect(calls).toEqual(["a1", "a2", "a3", "b3", "b4", "b5"]);
    expect(info).toMatchObject({ state: "done", result: "ab", attempts: 5, error: undefined });
    expect([keys.a.size, keys.b.size, new Set([...keys.a, ...keys.b]).size]).toEqual([1, 1, 2]);
    expect(
      info.history.filter((entry) => entry.kind === "failed").map(({ step, error }) => `${step} ${error?.message}`),
    ).toEqual(["a boom", "a boom", "b boom", "b boom"]);
  });

  test("a step that has used up its retries throws the same StepError on every replay", async () => {
    const caught: unknown[] = [];
    let calls = 0;
    const { info } = await runOnce(
      task("t", { backoff }, async (_, run) => {
        await run
          .step("pay", () => fail(new RangeError(`declined ${++calls}`)), { retries: 1 })
          .catch((error) => {
            caught.push([error instanceof StepError, error.step, error.message, error.cause.name]);
          });
        await run.sleep("replay", 5);
        return "went on";
      }),
    );
    expect(info.result).toBe("went on");
    expect(calls).toBe(2);
    expect(caught[0]).toEqual([true, "pay", expect.stringContaining("declined 2"), "RangeError"]);
    expect(new Set(caught.map(String)).size).toBe(1);
  });

  test("a dead task keeps its error and history, and `retry` resumes it at the failed step", async () => {
    const calls: string[] = [];
    let isMended = false;
    const { node, id, info } = await runOnce(
      task("t", async (_, run) => {
        await run.step("optional", () => calls.push("optional") && fail(new PermanentError("no"))).catch(() => {});
        await run.step("first", () => calls.push("first"));
        return run.step("second", () =>
          isMended ? "ok" : fail(Object.assign(new PermanentError("card expired"), { code: "E42" })),
        );
      }),
    );
    expect(info).toMatchObject({
      state: "dead",
      step: "second",
      attempts: 1,
      error: { name: "PermanentError", message: "card expired", code: "E42", step: "second" },
    });
    await expect(node.result(id)).rejects.toMatchObject({
      code: "TASK_DEAD",
      message: expect.stringMatching(/step "second": card expired/),
    });
    isMended = true;
    expect([await node.retry(id), await node.retry("nobody")]).toEqual([true, false]);
    expect(await node.result(id)).toBe("ok");
    expect(await node.retry(id)).toBe(false);
    expect(calls).toEqual(["optional", "first"]);
    expect(historyKinds(await node.get(id))).toEqual([
      "enqueued",
      "started",
      "step-failed",
      "step",
      "dead",
      "retried",
      "started",
      "step",
      "done",
    ]);
  });

  test("a step's context survives being spread", async () => {
    const { info } = await runOnce(task("t", (_, run) => run.step("s", (step) => Object.keys({ ...step }))));
    expect(info.result).toEqual(["emit", "idempotencyKey", "signal"]);
  });

  test("whatever is thrown is recorded", async () => {
    const cycle: Record<string, unknown> = {};
    cycle.cause = cycle;
    const revoked = Proxy.revocable({}, {});
    revoked.revoke();
    const thrown = [
      null,
      "text\0\ud800",
      10n,
      Symbol("s"),
      cycle,
      revoked.proxy,
      new Error("x".repeat(5_000_000)),
      new Proxy({}, { get: () => fail() }),
    ];
    const odd = task("odd", { retries: 0 }, ({ index, inStep }: { index: number; inStep: boolean }, run) =>
      inStep ? run.step("s", () => fail(thrown[index])) : fail(thrown[index]),
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [odd] });
    await node.enqueueMany(
      odd,
      thrown.flatMap((_, index) => [true, false].map((inStep) => ({ input: { index, inStep } }))),
    );
    await expect.poll(async () => (await node.counts()).dead).toBe(2 * thrown.length);
    for (const { error } of (await node.list()).tasks) expect(error?.message.length).toBeLessThanOrEqual(4000);
  });

  test("values are the same on an uninterrupted run and on a resumed one", async () => {
    const value = {
      date: new Date(5),
      big: 2n ** 70n,
      map: new Map([[1, new Set(["a"])]]),
      bytes: new Uint8Array([1]),
      buffer: Buffer.from("b"),
      nan: NaN,
      gap: undefined,
      constructor: "c",
    };
    const seen: unknown[] = [];
    const { info } = await runOnce(
      task("t", async (input: typeof value, run) => {
        seen.push(input, await run.step("s", () => value));
        await run.sleep("replay", 50);
        return input;
      }),
      value,
    );
    expect([...seen, info.input, info.result]).toEqual(Array.from({ length: seen.length + 2 }, () => value));
    expect(seen.length).toBeGreaterThanOrEqual(2);
  });

  test.each([
    [
      "NOT_STORABLE",
      /result\.a\[0\] is an instance of URL/,
      (run) => run.step("s", () => ({ a: [new URL("http://localhost")] })),
    ],
    ["VALUE_TOO_LARGE", /1 MiB/, () => "x".repeat(2_000_000)],
    ["DUPLICATE_STEP", /"s" was used twice/, (run) => run.step("s", () => 1).then(() => run.step("s", () => 2))],
    [
      "NESTED_STEP",
      /inside step "outer"/,
      (run) => run.step("outer", () => pause(1).then(() => run.sleep("inner", "1h"))),
    ],
  ])("%s is not retried", async (code, message, handler) => {
    const { info } = await runOnce(task("t", (_, run) => handler(run)));
    expect(info).toMatchObject({
      state: "dead",
      attempts: 1,
      error: { code, message: expect.stringMatching(message) },
    });
  });

  test("when one of several parallel steps fails for good, the others still record", async () => {
    const { info } = await runOnce(
      task("t", (_, run) =>
        Promise.all([run.step("bad", () => fail(new PermanentError("no"))), run.step("slow", () => pause(50, "kept"))]),
      ),
    );
    expect(historyKinds(info)).toEqual(["enqueued", "started", "step-failed", "step", "dead"]);
  });

  test("a timeout aborts the signal and frees the slot, and the late return changes nothing", async () => {
    const late = gate();
    const reasons: unknown[] = [];
    const stubborn = task("stubborn", { timeout: 50, retries: 1, backoff }, (_, run) =>
      run.step("slow", async ({ signal }) => {
        reasons.push(await aborted(signal));
        return late.opened;
      }),
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [stubborn], slots: 1 });
    const { id } = await node.enqueue(stubborn);
    expect(await untilState(node, id, "dead")).toMatchObject({ attempts: 2, error: { code: "TIMEOUT", step: "slow" } });
    expect(reasons).toMatchObject([{ code: "TIMEOUT" }, { code: "TIMEOUT" }]);
    late.open("late");
    await expect
      .poll(async () => historyKinds(await node.get(id)).filter((entry) => entry === "refused"))
      .toHaveLength(2);
    expect(await node.get(id)).toMatchObject({ state: "dead", result: undefined });
  });

  test("a step's own timeout spends one of its retries", async () => {
    const { info } = await runOnce(
      task("t", { backoff }, (_, run) =>
        run.step("s", ({ signal }) => (run.attempt === 1 ? aborted(signal) : "quick"), { timeout: 20 }),
      ),
    );
    expect(info).toMatchObject({ result: "quick", attempts: 2 });
  });

  test("a cancel from another client aborts the signal, and a late return cannot undo it", async () => {
    const late = gate();
    let reason: unknown;
    const stubborn = task("stubborn", async (_, run) => {
      reason = await aborted(run.signal);
      return late.opened;
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [stubborn] });
    const client = connectClient(store);
    const { id } = await client.enqueue(stubborn);
    await untilState(client, id, "running");
    expect([await client.cancel(id), await client.cancel(id)]).toEqual([true, false]);
    await expect.poll(() => reason).toMatchObject({ code: "CANCELLED" });
    late.open("late");
    await expect
      .poll(async () => historyKinds(await client.get(id)))
      .toEqual(["enqueued", "started", "cancelled", "refused"]);
    await expect(node.result(id)).rejects.toMatchObject({ code: "CANCELLED" });
  });

  test("steps are matched by name when the code changes, and a changed kind makes the task dead", async () => {
    const calls: string[] = [];
    const step = (run, name) => run.step(name, () => calls.push(name) && name);
    const before = task("t", async (_, run) => [
      await step(run, "a"),
      await step(run, "b"),
      await run.waitFor("go", ["go"]),
    ]);
    const after = task("t", async (changesKind, run) => {
      if (changesKind) await run.sleep("a", 1).catch(() => calls.push("caught"));
      return [await step(run, "new"), await step(run, "b"), await step(run, "a")];
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [before] });
    await node.enqueueMany(before, [
      { id: "reordered", input: false },
      { id: "changed", input: true },
    ]);
    await expect.poll(async () => (await node.counts()).suspended).toBe(2);
    await node.stop();
    calls.length = 0;
    const upgraded = await startNode(store, { tasks: [after] });
    await upgraded.space().write(["go"]);
    expect(await upgraded.result("reordered")).toEqual(["new", "b", "a"]);
    expect((await untilState(upgraded, "changed", "dead")).error).toMatchObject({
      code: "STEP_MISMATCH",
      message: expect.stringMatching(/recorded by `run.step`/),
    });
    expect(calls).toEqual(["new"]);
  });
});

test("a step's timeout leaves out the time for which a neighbour blocked the event loop", async () => {
  const begun = gate();
  const hog = task("hog", async () => {
    await begun.opened;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 700);
  });
  const healthy = task("healthy", { retries: 0 }, (_, run) =>
    run.step(
      "work",
      () =>
        pause(1)
          .then(begun.open)
          .then(() => pause(1))
          .then(() => pause(1, "worked")),
      { timeout: 600 },
    ),
  );
  const { node } = await nodeOnNewStore("sqlite", { tasks: [hog, healthy] });
  await untilState(node, (await node.enqueue(hog)).id, "running");
  expect(await node.result((await node.enqueue(healthy)).id)).toBe("worked");
});
