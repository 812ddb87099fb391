import { afterEach, expect, test, vi } from "vitest";
import type { Clock } from "../../src/base/clock.js";
import { type HeartbeatTuple, type SupervisedOptions, supervised } from "../../src/supervision/index.js";
import { Stage } from "./stage.js";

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

async function setUp(options: (stage: Stage) => SupervisedOptions = (stage) => ({ children: [stage.child("a")] })) {
  const stage = new Stage();
  const space = new StandInSpace(stage.clock);
  const client = { space: vi.fn(() => space) };
  const tree = supervised(client, { name: "web", clock: stage.clock, random: () => 0, ...options(stage) });
  tree.on("exit", () => {});
  await tree.start();
  await stage.after();
  return { stage, space, client, tree };
}

test("each worker has one tuple, nested and added ones too, and none after the stop", async () => {
  const { stage, space, client, tree } = await setUp((stage) => ({
    children: [stage.child("a"), { id: "inner", supervisor: { children: [stage.child("b")] } }],
  }));
  await tree.add(stage.child("c"));
  await stage.after(30_000);
  expect(client.space).toHaveBeenCalledWith("heartbeats");
  expect(space.ids).toEqual(["a", "c", "inner/b"]);
  expect(space.tuples).toContainEqual([
    "heartbeat",
    "web",
    "a",
    { pid: process.pid, at: new Date(stage.clock.wallNow()) },
  ]);
  await tree.stop();
  expect(space.tuples).toEqual([]);
  expect(stage.clock.nextTimerAt()).toBeUndefined();
});

test("a tuple goes with its worker and comes back with the restart", async () => {
  const { stage, space } = await setUp();
  await stage.crash("a");
  expect(space.ids).toEqual([]);
  await stage.after(100);
  expect(space.ids).toEqual(["a"]);
});

test("a slow removal does not take the tuple of the next life", async () => {
  const { stage, space } = await setUp();
  space.reach = () => {
    space.reach = async () => {};
    return new Promise((resolve) => stage.clock.after(500, resolve));
  };
  await stage.crash("a");
  await stage.after(500);
  expect(space.ids).toEqual(["a"]);
});

test("a flood of beats makes few writes, and the tuple lasts as long as the last beat allows", async () => {
  const { stage, space } = await setUp((stage) => ({ children: [stage.child("a")], heartbeat: { timeout: "10s" } }));
  for (let beat = 0; beat < 199; beat++) {
    await stage.after(10);
    stage.contexts.get("a")?.beat();
  }
  await stage.after(9999);
  expect({ writes: space.writes, ids: space.ids }).toEqual({ writes: 2, ids: ["a"] });
});

test("an outage lets the tuples expire, restarts nobody and is reported once", async () => {
  const warnings = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const { stage, space } = await setUp();
  space.reach = () => Promise.reject(new Error("store is down"));
  expect(await stage.after(60_000)).toEqual([]);
  expect(space.ids).toEqual([]);
  expect(warnings.mock.calls).toEqual([[expect.stringContaining("store is down"), "WatchbillWarning"]]);
  space.reach = async () => {};
  await stage.after(1000);
  expect(space.ids).toEqual(["a"]);
});

test("a store that never answers collects no queue and does not hang the stop", async () => {
  vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  const { stage, space, tree } = await setUp();
  space.reach = () => new Promise(() => {});
  await stage.after(5000);
  expect(space.writes).toBe(2);
  const stopping = tree.stop();
  await stage.after(11_000);
  await stopping;
});

test("options in place of the client are refused", () => {
  expect(() => supervised({ children: [] } as never)).toThrow("`client`");
});
