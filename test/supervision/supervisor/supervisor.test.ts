import { setTimeout as delay } from "node:timers/promises";
import { afterEach, describe, expect, test, vi } from "vitest";
import { sleep } from "../../../src/base/clock.js";
import { type Child, type SupervisorOptions, supervisor } from "watchbill/supervision";
import { ScriptedChildren } from "../scripted-children.js";

afterEach(() => vi.restoreAllMocks());

const reasons = (scripted: ScriptedChildren) => scripted.exits.map(({ id, reason }) => `${id} ${reason}`);

describe("starting", () => {
  test("each child waits until the one before is ready", async () => {
    const scripted = new ScriptedChildren();
    const waitForReady = true;
    const tree = scripted.supervisor({
      children: [scripted.child("a", { waitForReady }), scripted.child("b", { waitForReady })],
    });
    const started = vi.fn();
    void tree.start().then(started);
    expect(await scripted.after(30_000)).toEqual(["start a"]);
    expect(tree.children().map(({ state }) => state)).toEqual(["starting", "waiting"]);
    expect(await scripted.ready("a")).toEqual(["start b"]);
    expect(started).not.toHaveBeenCalled();
    await scripted.ready("b");
    expect(started).toHaveBeenCalled();
  });

  test("a failed first start stops the others in reverse and is not retried", async () => {
    const scripted = new ScriptedChildren();
    const children = [
      scripted.child("a"),
      scripted.child("b"),
      scripted.child("c", { waitForReady: true }),
      scripted.child("d"),
    ];
    const tree = scripted.supervisor({ children });
    const starting = tree.start();
    await scripted.after();
    expect(await scripted.crash("c")).toEqual(["stop b", "stop a"]);
    await expect(starting).rejects.toMatchObject({ code: "CHILD_FAILED", cause: { message: "c broke" } });
    await expect(tree.done).rejects.toThrow('Child "c" ended before it was ready: c broke.');
  });

  test("a child that is never ready fails the start at its startTimeout", async () => {
    const scripted = new ScriptedChildren();
    const starting = scripted.supervisor({ children: [scripted.child("a", { waitForReady: true })] }).start();
    expect(await scripted.after(59_999)).toEqual(["start a"]);
    expect(await scripted.after(1)).toEqual(["stop a"]);
    await expect(starting).rejects.toMatchObject({ code: "CHILD_FAILED", cause: { code: "TIMEOUT" } });
  });

  test("a transient child may do its whole job before the next one starts", async () => {
    const scripted = new ScriptedChildren();
    const migrate = scripted.child("migrate", { restart: "transient", waitForReady: true });
    const starting = scripted.supervisor({ children: [migrate, scripted.child("serve")] }).start();
    await scripted.after();
    expect(await scripted.finish("migrate")).toEqual(["start serve"]);
    await starting;
  });

  test("stopping during the start starts no further child", async () => {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({ children: [scripted.child("a", { waitForReady: true }), scripted.child("b")] });
    const starting = tree.start();
    await scripted.after();
    await tree.stop();
    expect(await scripted.after()).toEqual(["stop a"]);
    await expect(starting).rejects.toMatchObject({ code: "STOPPED" });
    await expect(tree.done).resolves.toBeUndefined();
    await expect(tree.start()).rejects.toMatchObject({ code: "STOPPED" });
  });

  test("a function that is stopped before it began is never called", async () => {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({ children: [scripted.child("a")] });
    void tree.start();
    await tree.stop();
    expect(await scripted.after()).toEqual([]);
  });
});

describe("stopping", () => {
  async function slowPair() {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({ children: ["a", "b"].map((id) => scripted.child(id, { stopMs: 1000 })) });
    await tree.start();
    await scripted.after();
    return { scripted, tree };
  }

  test("goes in reverse, one child at a time", async () => {
    const { scripted, tree } = await slowPair();
    void tree.stop();
    expect(await scripted.after(999)).toEqual(["stop b"]);
    expect(await scripted.after(1)).toEqual(["stop a"]);
    await scripted.after(1000);
    await tree.done;
    expect(reasons(scripted)).toEqual(["b stopped", "a stopped"]);
  });

  test("can stop all children at once", async () => {
    const { scripted, tree } = await slowPair();
    void tree.stop({ together: true });
    expect(await scripted.after(1000)).toEqual(["stop a", "stop b"]);
    await tree.done;
  });

  test("a child that crashes while it waits for its turn is not restarted", async () => {
    const { scripted, tree } = await slowPair();
    void tree.stop();
    await scripted.crash("a");
    expect(await scripted.after(1000)).toEqual([]);
    await tree.done;
  });

  test("a function that ignores its signal is abandoned and reported, and its later events are dropped", async () => {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({ children: [scripted.child("deaf", { stopMs: Infinity, heartbeat: "1s" })] });
    const heard = vi.fn();
    tree.on("abandoned", heard);
    tree.on("message", heard);
    await tree.start();
    void tree.stop();
    await scripted.after(4999);
    expect(heard).not.toHaveBeenCalled();
    await scripted.after(1);
    await tree.done;
    scripted.contexts.get("deaf")?.send("still here");
    await scripted.crash("deaf");
    expect(heard.mock.calls).toEqual([[{ id: "deaf" }]]);
    expect(reasons(scripted)).toEqual(["deaf killed"]);
    expect(scripted.clock.nextTimerAt()).toBeUndefined();
  });

  test("throwing the abort reason is no error, but any other error while stopping is reported", async () => {
    const scripted = new ScriptedChildren();
    const error = new Error("could not flush");
    const tree = scripted.supervisor({
      children: [
        { id: "ours", run: ({ signal }) => sleep(scripted.clock, 1000, signal) },
        { id: "node's", run: ({ signal }) => delay(60_000, 0, { signal }) },
        { id: "clumsy", run: ({ signal }) => sleep(scripted.clock, 1000, signal).catch(() => Promise.reject(error)) },
      ],
    });
    await tree.start();
    await tree.stop();
    expect(scripted.exits.map((exit) => exit.error)).toEqual([error, undefined, undefined]);
  });

  test("a listener may stop the supervisor in the middle of an exit", async () => {
    const { scripted, tree } = await slowPair();
    tree.on("exit", () => tree.stop());
    expect(await scripted.crash("b")).toEqual(["stop a"]);
    expect(await scripted.after(1000)).toEqual([]);
    await tree.done;
  });
});

describe("restart intensity", () => {
  /** Supervises one child for at most an hour. Its n-th run crashes after `uptimeMs(n)`. */
  async function crashLoop(uptimeMs: (instance: number) => number, options: SupervisorOptions = {}) {
    const scripted = new ScriptedChildren();
    let starts = 0;
    const run = async ({ signal }: { signal: AbortSignal }) => {
      await sleep(scripted.clock, uptimeMs(++starts), signal);
      throw new Error("again");
    };
    const tree = scripted.supervisor({ backoff: {}, children: [{ id: "a", run }], ...options });
    const delays: number[] = [];
    tree.on("restart", ({ delayMs }) => delays.push(delayMs));
    await tree.start();
    const log = await scripted.after(3_600_000);
    await tree.stop();
    return { tree, starts, delays, gaveUp: log.includes("gave-up") };
  }

  test("a child that dies a few seconds after each start reaches the default limit", async () => {
    const { tree, starts, delays } = await crashLoop(() => 8000);
    expect(starts).toBe(6);
    expect(delays).toEqual([100, 200, 400, 800, 1600]);
    await expect(tree.done).rejects.toMatchObject({
      code: "SUPERVISOR_GAVE_UP",
      details: { id: "a", maxRestarts: 5 },
      cause: { message: "again" },
    });
  });

  test("a child that begins to crash after a long healthy run reaches it too", async () => {
    expect(await crashLoop((instance) => (instance === 1 ? 3_000_000 : 50))).toMatchObject({ gaveUp: true, starts: 6 });
  });

  test("backoff far longer than the window does not keep the limit from being reached", async () => {
    const options = { maxRestarts: 10, within: "1s", backoff: { initial: "5s", max: "2m" } };
    expect(await crashLoop(() => 50, options)).toMatchObject({ gaveUp: true, starts: 11 });
  });

  test("rare crashes never reach it, and each starts from the shortest backoff", async () => {
    const { gaveUp, starts, delays } = await crashLoop(() => 13_000);
    expect(gaveUp).toBe(false);
    expect(starts).toBeGreaterThan(250);
    expect(new Set(delays)).toEqual(new Set([100]));
  });

  test("the window includes its edge", async () => {
    const options = { maxRestarts: 1, within: "10m", backoff: false } as const;
    expect((await crashLoop(() => 600_000, options)).gaveUp).toBe(true);
    expect((await crashLoop(() => 600_001, options)).gaveUp).toBe(false);
  });

  test("with no limit it never gives up, and backoff levels off", async () => {
    const { gaveUp, delays } = await crashLoop(() => 0, { maxRestarts: Infinity });
    expect(gaveUp).toBe(false);
    expect(delays.at(-1)).toBe(5000);
  });

  test("a child that fails at once, for ever, leaves the event loop free", async () => {
    const run = () => {
      throw new Error("at once");
    };
    const tree = supervisor({ maxRestarts: Infinity, backoff: false, children: [{ id: "a", run }] });
    tree.on("exit", () => {});
    await tree.start();
    await expect.poll(() => tree.children()[0]?.restarts).toBeGreaterThan(3);
    await tree.stop();
  });

  test("each failed attempt at a restart counts", async () => {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({ maxRestarts: 2, children: [scripted.child("a", { waitForReady: true })] });
    void tree.start();
    await scripted.after();
    await scripted.ready("a");
    expect([await scripted.crash("a"), await scripted.crash("a"), await scripted.crash("a")].flat()).toEqual([
      "start a",
      "start a",
      "gave-up",
    ]);
  });
});

describe("restarts that overlap", () => {
  test("under one-for-one, no slow stop, slow start or backoff holds up another child", async () => {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({
      children: [
        scripted.child("slow start", { waitForReady: true }),
        scripted.child("slow stop", { stopMs: 4000 }),
        scripted.child("quick"),
      ],
    });
    void tree.start();
    await scripted.after();
    await scripted.ready("slow start");
    void tree.remove("slow stop");
    expect(await scripted.crash("slow start")).toEqual(["stop slow stop", "start slow start"]);
    expect(await scripted.crash("quick")).toEqual(["start quick"]);
  });

  test("a sibling that crashes while its group is being stopped costs no second restart", async () => {
    const scripted = new ScriptedChildren();
    const children = [scripted.child("a"), scripted.child("b"), scripted.child("c", { stopMs: 1000 })];
    await scripted.supervisor({ strategy: "one-for-all", maxRestarts: 1, children }).start();
    await scripted.crash("b");
    expect(await scripted.crash("a")).toEqual([]);
    expect(await scripted.after(1000)).toEqual(["start a", "start b", "start c"]);
  });

  test("under rest-for-one, an earlier crash widens a restart that is under way", async () => {
    const scripted = new ScriptedChildren();
    const children = [
      scripted.child("a"),
      scripted.child("b"),
      scripted.child("c"),
      scripted.child("d", { stopMs: 1000 }),
    ];
    await scripted.supervisor({ strategy: "rest-for-one", children }).start();
    await scripted.crash("c");
    expect(await scripted.crash("a")).toEqual([]);
    expect(await scripted.after(1000)).toEqual(["stop b", "start a", "start b", "start c", "start d"]);
  });
});

describe("nested supervisors", () => {
  async function nested(options: { restart?: "transient"; stopTimeout?: number } = {}, stopMs = 0) {
    const scripted = new ScriptedChildren();
    const children = [scripted.child("a"), scripted.child("b", { stopMs })];
    const inner: Child = { id: "inner", supervisor: { maxRestarts: 3, backoff: false, children }, ...options };
    const tree = scripted.supervisor({ maxRestarts: 2, children: [inner, scripted.child("z")] });
    await tree.start();
    expect(await scripted.after()).toEqual(["start a", "start b", "start z"]);
    return { scripted, tree };
  }

  test("limits multiply: 3 under 2 ends at the twelfth crash", async () => {
    const { scripted, tree } = await nested();
    for (let crash = 1; crash <= 11; crash++) {
      expect(await scripted.crash("a")).toEqual(crash % 4 ? ["start a"] : ["stop b", "start a", "start b"]);
    }
    expect(await scripted.crash("a")).toEqual(["stop b", "stop z", "gave-up"]);
    expect(reasons(scripted).slice(-4)).toEqual(["inner/a crashed", "inner/b stopped", "inner gave-up", "z stopped"]);
    await expect(tree.done).rejects.toMatchObject({ cause: { cause: { message: "a broke" } } });
  });

  test("a transient one that gives up stays stopped", async () => {
    const { scripted, tree } = await nested({ restart: "transient" });
    for (let crash = 1; crash <= 4; crash++) await scripted.crash("a");
    expect(tree.children().map(({ state }) => state)).toEqual(["stopped", "running"]);
  });

  test("one that outlasts its stopTimeout has its children killed", async () => {
    const { scripted, tree } = await nested({ stopTimeout: 100 }, Infinity);
    tree.on("abandoned", () => {});
    void tree.stop();
    await scripted.after(100);
    await tree.done;
    expect(reasons(scripted)).toEqual(["z stopped", "inner/a killed", "inner/b killed", "inner killed"]);
  });
});

describe("adding and removing children", () => {
  test("an added child joins the end of the order, and a removed one leaves it", async () => {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({ strategy: "one-for-all", children: [scripted.child("a")] });
    await tree.add(scripted.child("b"));
    await tree.start();
    await tree.add(scripted.child("c"));
    await tree.remove("b");
    expect(await scripted.after()).toEqual(["start a", "start b", "start c", "stop b"]);
    expect(await scripted.crash("a")).toEqual(["stop c", "start a", "start c"]);
  });

  test("an added child that cannot start does not affect the others", async () => {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({ children: [scripted.child("a")] });
    await tree.start();
    const run = () => {
      throw new Error("no config");
    };
    await expect(tree.add({ id: "b", run, waitForReady: true })).rejects.toMatchObject({ code: "CHILD_FAILED" });
    expect(tree.children()).toEqual([{ id: "a", state: "running", restarts: 0 }]);
  });

  test("removing a child in backoff cancels its restart", async () => {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({ backoff: {}, children: [scripted.child("a")] });
    await tree.start();
    await scripted.crash("a");
    await tree.remove("a");
    expect(await scripted.after(60_000)).toEqual([]);
    await expect(tree.remove("a")).rejects.toMatchObject({ code: "NOT_FOUND" });
  });

  test("nothing can be added after the stop", async () => {
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({});
    await tree.stop();
    await expect(tree.add(scripted.child("a"))).rejects.toMatchObject({ code: "STOPPED" });
  });
});

describe("heartbeats of functions", () => {
  test("heartbeats are automatic until the child sends one, and missing ones are then a hang", async () => {
    const scripted = new ScriptedChildren();
    await scripted.supervisor({ children: [scripted.child("a", { heartbeat: "1s" })] }).start();
    expect(await scripted.after(60_250)).toEqual(["start a"]);
    scripted.contexts.get("a")?.beat();
    expect(await scripted.after(4999)).toEqual([]);
    expect(await scripted.after(1)).toEqual(["stop a", "start a"]);
    expect(scripted.exits).toMatchObject([{ reason: "hung", error: { code: "TIMEOUT" } }]);
  });

  test("a hung transient child is restarted, even though it returns when asked", async () => {
    const scripted = new ScriptedChildren();
    const child = scripted.child("a", { restart: "transient", heartbeat: { timeout: "2s", manual: true } });
    await scripted.supervisor({ children: [child] }).start();
    expect(await scripted.after(2000)).toEqual(["start a", "stop a", "start a"]);
  });
});

test("messages go both ways, and wait for the child's listener", async () => {
  const scripted = new ScriptedChildren();
  const tree = scripted.supervisor({ children: [scripted.child("a")] });
  const replies: unknown[] = [];
  tree.on("message", ({ id, message }) => replies.push([id, message]));
  expect(tree.send("a", 0)).toBe(false);
  await tree.start();
  expect(tree.send("a", 1)).toBe(true);
  const child = scripted.contexts.get("a");
  child?.onMessage((message) => child.send(message));
  tree.send("a", 2);
  expect(replies).toEqual([
    ["a", 1],
    ["a", 2],
  ]);
});

test("failures with no listener become warnings, not an unhandled rejection", async () => {
  const warnings = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const scripted = new ScriptedChildren();
  const children = [scripted.child("deaf", { stopMs: Infinity }), scripted.child("a")];
  await supervisor({ maxRestarts: 0, clock: scripted.clock, children }).start();
  await scripted.crash("a");
  await scripted.after(5000);
  expect(warnings.mock.calls.map(([message]) => message)).toEqual([
    'Child "a" failed: a broke.',
    expect.stringContaining('Child "deaf" ignored its signal'),
    expect.stringContaining("gave up"),
  ]);
});

const run = () => {};
test.each<[unknown, string]>([
  [{ strategy: "one_for_one" }, '"one-for-one"'],
  [{ maxRestarts: -1 }, "`maxRestarts`"],
  [{ within: 0 }, "`within`"],
  [{ withinMs: 5 }, 'no option "withinMs"'],
  [{ backoff: true }, "backoff"],
  [{ children: {} }, "`children`"],
  [{ children: [run] }, "one of `run`"],
  [{ children: [{ run }] }, "`id`"],
  [{ children: [{ id: "a", run: 1 }] }, "`run`"],
  [{ children: [{ id: "a", run, process: "a.js" }] }, 'no option "process"'],
  [{ children: [{ id: "a", run, heartbeat: { interval: "2s", timeout: "1s" } }] }, "longer than"],
  [{ children: [{ id: "a", process: "a.js", args: [1] }] }, "`args`"],
  [{ children: [{ id: "a", thread: new URL("data:text/javascript,") }] }, "file: URL"],
  [{ children: [{ id: "a", supervisor: { children: [{ id: "b", run, restart: "always" }] } }] }, "`restart`"],
  [{ children: ["a", "a"].map((id) => ({ id, run })) }, "an id of its own"],
])("bad options are refused before anything starts: %j", (options, words) => {
  expect(() => supervisor(options as SupervisorOptions)).toThrow(words);
});

test("a nested child is reached by the id that its events have", async () => {
  const scripted = new ScriptedChildren();
  const inner = { id: "v1/in", supervisor: { backoff: false as const, children: [scripted.child("leaf")] } };
  const tree = scripted.supervisor({ children: [{ id: "out", supervisor: { children: [inner] } }] });
  await tree.start();
  const heard: unknown[] = [];
  scripted.contexts.get("leaf")?.onMessage((message) => heard.push(message));
  expect([tree.send("out/v1/in/leaf", 1), tree.send("out/v1/in/other", 2), heard]).toEqual([true, false, [1]]);

  tree.kill("out/v1/in/leaf");
  await scripted.after(1);
  await tree.remove("out/v1/in/leaf");
  expect(reasons(scripted)).toEqual(["out/v1/in/leaf killed", "out/v1/in/leaf stopped"]);
  expect(() => tree.kill("out/v1/in/leaf")).toThrow(/no child "out\/v1\/in\/leaf"/);
});
