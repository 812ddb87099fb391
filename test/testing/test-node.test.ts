import { readFile } from "node:fs/promises";
import { setTimeout as delay } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { ANY, RetryAfterError, sql, task } from "watchbill";
import { type TestNodeOptions, testNode } from "watchbill/testing";

const START = Date.parse("2030-01-01T00:00Z");
const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

async function begin(options: TestNodeOptions) {
  const node = await testNode({ now: START, ...options });
  onTestFinished(() => node.stop());
  return Object.assign(node, { elapsed: () => node.now().getTime() - START });
}

test("the node still counts as serving its tasks after days have passed", async () => {
  const daily = task("daily", { throttle: { max: 1, per: "7d" } }, () => {});
  const node = await begin({ tasks: [daily] });
  const [, second] = await node.enqueueMany(daily, [{ input: 1 }, { input: 2 }]);
  await node.advance("3d");
  expect((await node.get(second.id))?.blockedBy).toBe("throttle");
});

describe("simulated time", () => {
  const onboard = task("onboard", async (user: string, run) => {
    await run.step("welcome", () => run.context.push(`welcome ${user}`));
    await run.sleep("wait", "3d");
    await run.step("tips", () => run.context.push(`tips ${user}`));
    return "onboarded";
  });

  test("a sleep ends at its millisecond", async () => {
    const mails = [];
    const node = await begin({ tasks: [onboard], context: mails });
    const { id } = await node.enqueue(onboard, "ada");
    await node.runUntilIdle();
    expect([mails, node.elapsed()]).toEqual([["welcome ada"], 0]);
    await node.advance(3 * DAY - 1);
    expect(await node.get(id)).toMatchObject({ state: "suspended", blockedBy: "sleep" });
    await node.advance(1);
    expect(mails).toEqual(["welcome ada", "tips ada"]);
    expect(await node.get(id)).toMatchObject({ state: "done", attempts: 1 });
  });

  test("result lets as much time pass as the task needs, for any number of callers", async () => {
    const node = await begin({ tasks: [onboard], context: [] });
    const tasks = await node.enqueueMany(
      onboard,
      Array.from({ length: 50 }, () => ({ input: "ada" })),
    );
    expect(new Set(await Promise.all(tasks.map(({ id }) => node.result(onboard, id))))).toEqual(new Set(["onboarded"]));
    expect(node.elapsed()).toBe(3 * DAY);
  });

  test("result times out in simulated time, and reports a task that does not exist", async () => {
    const node = await begin({ tasks: [onboard], context: [] });
    const { id } = await node.enqueue(onboard, "ada");
    await expect(node.result(id, { timeout: "1d" })).rejects.toMatchObject({ code: "TIMEOUT" });
    await expect(node.result("nobody")).rejects.toMatchObject({ code: "NOT_FOUND" });
    expect(node.elapsed()).toBe(DAY);
  });

  test("a result that is awaited later leaves the clock to the test", async () => {
    const approve = task("approve", (_, run) => run.waitFor("answer", ["approved", ANY], { timeout: "2d" }));
    const node = await begin({ tasks: [approve] });
    const result = node.result((await node.enqueue(approve)).id);
    await node.advance("1d");
    await node.space().write(["approved", "grace"]);
    expect([await result, node.elapsed()]).toEqual([["approved", "grace"], DAY]);
  });

  test("result waits for the test when nothing is due", async () => {
    const approve = task("approve", (_, run) => run.waitFor("answer", ["approved"]));
    const node = await begin({ tasks: [approve] });
    const result = node.result((await node.enqueue(approve)).id);
    await delay(20);
    await node.space().write(["approved"]);
    expect([await result, node.elapsed()]).toEqual([["approved"], 0]);
  });

  test("ticks, retries, throttles, expiry and retention happen in order", async () => {
    const seen = [];
    const note = (what) => void seen.push([node.elapsed(), what]);
    const tick = task("tick", { cron: "0 6 * * *" }, () => note("tick"));
    const later = task("later", (_, run) => {
      note("try");
      if (run.attempt < 3) throw new RetryAfterError("10h");
    });
    const mail = task("mail", { throttle: { max: 1, per: "13h" }, keep: { done: "1d" } }, async (_, run) => {
      await run.step("send", () => note("mail"));
    });
    const node = await begin({ tasks: [tick, later, mail] });
    await node.enqueue(later, undefined, { delay: "1h" });
    const [first, , last] = await node.enqueueMany(mail, [{}, {}, {}]);
    void (async () => {
      for await (const { type } of node.space().watch(["offer"])) note(type);
    })().catch(() => {});
    await node.space().write(["offer"], { ttl: "12h" });
    await node.advance("2d");
    expect(seen.filter(([at]) => at > 0).map(([at, what]) => `${at / HOUR} ${what}`)).toEqual([
      "1 try",
      "6 tick",
      "11 try",
      "12 expire",
      "13 mail",
      "21 try",
      "26 mail",
      "30 tick",
    ]);
    expect([await node.get(first.id), (await node.get(last.id)).state]).toEqual([undefined, "done"]);
  });

  test("the clock jumps to what is due next, even a century ahead", async () => {
    const node = await begin({ tasks: [onboard], context: [] });
    const { id } = await node.enqueue(onboard, "ada", { delay: `${365 * 99}d` });
    expect(await node.result(id)).toBe("onboarded");
  });
});

describe("real time", () => {
  test("time waits for a handler's own timers and files", async () => {
    const slow = task("slow", async (_, run) => {
      await run.step("timer", () => delay(30));
      await run.sleep("nap", "1m");
      return (await readFile("package.json")).length > 0;
    });
    const node = await begin({ tasks: [slow] });
    const { id } = await node.enqueue(slow);
    await node.advance("1d");
    expect(await node.get(id)).toMatchObject({ result: true, attempts: 1, endedAt: new Date(START + MINUTE) });
  });

  test("a handler that hangs runs into its timeouts", async () => {
    const stuck = task("stuck", { timeout: "10m", retries: 0 }, async (_, run) => {
      await run.step("call", () => new Promise<void>(() => {}), { timeout: "30s" }).catch(() => {});
      await new Promise(() => {});
    });
    const node = await begin({ tasks: [stuck], patience: 0 });
    const { id } = await node.enqueue(stuck);
    await node.advance("1d");
    const { error, history } = await node.get(id);
    expect(error.code).toBe("TIMEOUT");
    expect(history.slice(2).map(({ kind, at }) => [kind, at.getTime() - START])).toEqual([
      ["step-failed", 30 * SECOND],
      ["dead", 10 * MINUTE],
    ]);
  });

  test("result outlasts a transaction that hangs", async () => {
    const stuck = task("stuck", { retries: 0 }, (_, run) => run.transaction("hang", () => new Promise<void>(() => {})));
    const node = await begin({ tasks: [stuck], patience: 0 });
    await expect(node.result((await node.enqueue(stuck)).id)).rejects.toThrow("still open after 5000 ms");
  });

  test("stop does not wait for a handler that hangs", async () => {
    const stuck = task("stuck", () => new Promise<void>(() => {}));
    const node = await begin({ tasks: [stuck], patience: 0 });
    await node.enqueue(stuck);
    await node.runUntilIdle();
    await node.stop();
    await expect(node.advance("1s")).rejects.toMatchObject({ code: "STOPPED" });
  });
});

describe("replays and crashes", () => {
  const traced = task("traced", async (_, run) => {
    run.context.push("top");
    await run.step("a", () => run.context.push("a"));
    await Promise.all([
      run.step("b", () => run.context.push("b")),
      run.step("c", () => delay(5).then(() => run.context.push("c"))),
    ]);
  });

  test.each([
    [true, ["top", "a", "top", "b", "c", "top"]],
    [false, ["top", "a", "b", "c"]],
  ])("with replay %s, each step runs once and middleware sees one attempt", async (replay, expected) => {
    const [trace, calls] = [[], []];
    const middleware = [(call, next) => (calls.push(call.name), next())];
    const node = await begin({ tasks: [traced], context: trace, replay, middleware });
    await node.result((await node.enqueue(traced)).id);
    expect([trace, calls]).toEqual([expected, ["traced"]]);
  });

  test("a replay exposes state that was kept outside the steps' results", async () => {
    const careless = task("careless", async (_, run) => {
      let receipt = "none";
      await run.step("charge", () => void (receipt = "r-1"));
      return receipt;
    });
    const node = await begin({ tasks: [careless] });
    expect(await node.result((await node.enqueue(careless)).id)).toBe("none");
  });

  test("a step whose name changes from pass to pass runs twice, and not for ever", async () => {
    let [passes, charges] = [0, 0];
    const fickle = task("fickle", (_, run) => run.step(`charge ${++passes}`, () => ++charges));
    const node = await begin({ tasks: [fickle] });
    expect(await node.result((await node.enqueue(fickle)).id)).toBe(2);
  });

  test("with one slot, replays do not let tasks interleave", async () => {
    const trace = [];
    const pair = task("pair", async (n: number, run) => {
      for (const step of ["in", "out"]) await run.step(step, () => trace.push(n));
    });
    const node = await begin({ tasks: [pair], slots: 1 });
    await node.enqueueMany(
      pair,
      [1, 2, 3, 4].map((input) => ({ input })),
    );
    await node.runUntilIdle();
    expect(trace).toEqual([1, 1, 2, 2, 3, 3, 4, 4]);
  });

  test("after a crash a new node takes over, and the user's own table has each write once", async () => {
    const pay = task("pay", async (cents: number, run) => {
      await run.transaction("debit", (tx) => tx.sql`insert into ledger values (${-cents})`);
      await run.write("credit", sql`insert into ledger values (${cents})`);
    });
    const node = await begin({ tasks: [pay] });
    await node.sql`create table ledger (cents integer)`;
    node.crashAfter("debit");
    node.crashAfter("credit");
    const { id } = await node.enqueue(pay, 5);
    await node.runUntilIdle();
    expect(await node.sql`select cents from ledger`).toEqual([{ cents: -5 }, { cents: 5 }]);
    const { state, attempts, history } = await node.get(id);
    expect([state, attempts, history.filter(({ kind }) => kind === "taken-over").length]).toEqual(["done", 3, 2]);
  });
});

test("bad options are refused by name", async () => {
  await expect(testNode({ gossip: true })).rejects.toThrow('testNode has no option "gossip"');
  await expect(testNode({ now: "soon" })).rejects.toThrow("`now`");
  await expect(testNode({ tasks: [task("bare")] })).rejects.toThrow(".handle(fn)");
});

test("an insert into `watchbill_enqueue` goes by simulated time", async () => {
  const node = await begin({ tasks: [task("job", () => {})] });
  await node.sql`insert into watchbill_enqueue (name, id, delay) values ('job', 'a', 3600000)`;
  await node.advance("59m");
  expect((await node.get("a"))?.state).toBe("scheduled");
  await node.advance("1m");
  expect((await node.get("a"))?.state).toBe("done");
});
