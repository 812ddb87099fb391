import { afterEach, expect, test, vi } from "vitest";
import type { Clock } from "../../../src/base/clock.js";
import { type HeartbeatTuple, type SupervisedOptions, supervised } from "watchbill/supervision";
import { ScriptedChildren } from "../scripted-children.js";

afterEach(() => vi.restoreAllMocks());

const ANY = Symbol.for("watchbill.any");
const matches = (pattern: readonly unknown[], tuple: unknown[]) =>
  pattern.length === tuple.length && pattern.every((field, index) => field === ANY || field === tuple[index]);

class StandInSpace {
  writes = 0;
  /** Every call waits for this first. */
  reach: () => Promise<void> = async () => {};
  #rows: { tuple: HeartbeatTuple; untilMs: number }[] = [];
  readonly #clock: Clock;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get tuples(): HeartbeatTuple[] {
    return this.#rows.filter(({ untilMs }) => untilMs > this.#clock.now()).map(({ tuple }) => tuple);
  }

  get ids(): string[] {
    return this.tuples.map((tuple) => tuple[2]).sort();
  }

  async write(tuple: HeartbeatTuple, { ttl, replace }: { ttl: number; replace: readonly unknown[] }) {
    this.writes++;
    await this.reach();
    this.#rows = this.#rows.filter((row) => !matches(replace, row.tuple));
    this.#rows.push({ tuple, untilMs: this.#clock.now() + ttl });
  }

  async tryTake(pattern: readonly unknown[]) {
    await this.reach();
    const row = this.#rows.find(({ tuple }) => matches(pattern, tuple));
    return row && { ack: () => (this.#rows = this.#rows.filter((other) => other !== row)) };
  }
}

async function setUp(
  options: (scripted: ScriptedChildren) => SupervisedOptions = (scripted) => ({ children: [scripted.child("a")] }),
) {
  const scripted = new ScriptedChildren();
  const space = new StandInSpace(scripted.clock);
  const client = { space: vi.fn(() => space) };
  const tree = supervised(client, { name: "web", clock: scripted.clock, random: () => 0, ...options(scripted) });
  tree.on("exit", () => {});
  await tree.start();
  await scripted.after();
  return { scripted, space, client, tree };
}

test("each child has one tuple, nested and added ones too, and none after the stop", async () => {
  const { scripted, space, client, tree } = await setUp((scripted) => ({
    children: [scripted.child("a"), { id: "inner", supervisor: { children: [scripted.child("b")] } }],
  }));
  await tree.add(scripted.child("c"));
  await scripted.after(30_000);
  expect(client.space).toHaveBeenCalledWith("heartbeats");
  expect(space.ids).toEqual(["a", "c", "inner/b"]);
  expect(space.tuples).toContainEqual([
    "heartbeat",
    "web",
    "a",
    { pid: process.pid, at: new Date(scripted.clock.wallNow()) },
  ]);
  await tree.stop();
  expect(space.tuples).toEqual([]);
  expect(scripted.clock.nextTimerAt()).toBeUndefined();
});

test("a tuple is removed when its child exits, and written again after the restart", async () => {
  const { scripted, space } = await setUp();
  await scripted.crash("a");
  expect(space.ids).toEqual([]);
  await scripted.after(100);
  expect(space.ids).toEqual(["a"]);
});

test("a slow removal does not take the tuple of the restarted child", async () => {
  const { scripted, space } = await setUp();
  space.reach = () => {
    space.reach = async () => {};
    return new Promise((resolve) => scripted.clock.after(500, resolve));
  };
  await scripted.crash("a");
  await scripted.after(500);
  expect(space.ids).toEqual(["a"]);
});

test("frequent heartbeats cause few writes, and the tuple lasts a full timeout after the last", async () => {
  const { scripted, space } = await setUp((scripted) => ({
    children: [scripted.child("a")],
    heartbeat: { timeout: "10s" },
  }));
  for (let beat = 0; beat < 199; beat++) {
    await scripted.after(10);
    scripted.contexts.get("a")?.beat();
  }
  await scripted.after(9999);
  expect({ writes: space.writes, ids: space.ids }).toEqual({ writes: 2, ids: ["a"] });
});

test("an outage lets the tuples expire, restarts no child and is reported once", async () => {
  const warnings = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const { scripted, space } = await setUp();
  space.reach = () => Promise.reject(new Error("store is down"));
  expect(await scripted.after(60_000)).toEqual([]);
  expect(space.ids).toEqual([]);
  expect(warnings.mock.calls).toEqual([[expect.stringContaining("store is down"), "WatchbillWarning"]]);
  space.reach = async () => {};
  await scripted.after(1000);
  expect(space.ids).toEqual(["a"]);
});

test("a store that never answers builds up no queue and does not hang the stop", async () => {
  vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const { scripted, space, tree } = await setUp();
  space.reach = () => new Promise(() => {});
  await scripted.after(5000);
  expect(space.writes).toBe(2);
  const stopping = tree.stop();
  await scripted.after(11_000);
  await stopping;
});

test("options in place of the client are refused", () => {
  expect(() => supervised({ children: [] } as never)).toThrow("`client`");
});
