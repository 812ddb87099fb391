import fc from "fast-check";
import { expect, test } from "vitest";
import { sleep } from "../../../src/base/clock.js";
import { SimulatedClock } from "../../../src/base/simulated-clock.js";
import { type ChildContext, type Restart, supervisor } from "watchbill/supervision";

const delayMs = fc.constantFrom(0, 10, 300);
const childShape = fc.record({
  restart: fc.constantFrom<Restart>("permanent", "transient", "temporary"),
  startMs: delayMs,
  stopMs: delayMs,
});
const action = fc.record({
  kind: fc.constantFrom("crash", "crash", "crash", "finish", "kill", "remove", "add"),
  target: fc.nat(),
  shape: childShape,
  thenMs: delayMs,
});
const strategies = fc.constantFrom("one-for-one", "one-for-all", "rest-for-one");

// The OTP traces end one child at a time and wait. This test also ends children during starts, stops and backoff.
test("under random overlapping exits, no child runs twice, order holds, and the tree recovers and stops", async () => {
  const shapes = fc.array(childShape, { minLength: 1, maxLength: 5 });
  const actions = fc.array(action, { maxLength: 25, size: "max" });
  const property = fc.asyncProperty(strategies, shapes, actions, async (strategy, shapes, actions) => {
    const clock = new SimulatedClock();
    const alive = new Map<string, { end: (crash: boolean) => void; ready: boolean }>();
    const permanent = new Set<string>();
    const faults: string[] = [];
    let made = 0;

    function child({ restart, startMs, stopMs }: (typeof shapes)[number]) {
      const id = String(made++);
      if (restart === "permanent") permanent.add(id);
      const run = async ({ signal, ready }: ChildContext) => {
        if (alive.has(id)) faults.push(`${id} ran twice`);
        for (const [other, instance] of strategy === "one-for-one" ? [] : alive) {
          const listed = tree.children().find((status) => status.id === other);
          if (Number(other) > Number(id)) faults.push(`${id} started under ${other}`);
          if (listed?.state === "starting" && !instance.ready) faults.push(`${id} overtook ${other}`);
        }
        const ended = new AbortController();
        try {
          await new Promise<void>((resolve, reject) => {
            const instance = {
              ready: false,
              end: (crash: boolean) => (crash ? reject(new Error("crash")) : resolve()),
            };
            const later = (ms: number, then: () => void) => sleep(clock, ms, ended.signal).then(then, () => {});
            alive.set(id, instance);
            void later(startMs, () => {
              instance.ready = true;
              ready();
            });
            signal.addEventListener("abort", () => void later(stopMs, resolve));
          });
        } finally {
          ended.abort();
          alive.delete(id);
        }
      };
      return { id, restart, run, waitForReady: true };
    }

    const tree = supervisor({ strategy, maxRestarts: Infinity, clock, random: () => 0, children: shapes.map(child) });
    tree.on("exit", () => {});
    // Make a killed child exit at once, as a process does. An abandoned function could overlap its replacement.
    tree.on("abandoned", ({ id }) => alive.get(id)?.end(true));
    const pending: Promise<unknown>[] = [tree.start()];
    await clock.advance(1500);

    for (const { kind, target, shape, thenMs } of actions) {
      const listed = tree.children();
      const id = listed[target % listed.length]?.id;
      if (kind === "add" || id === undefined) {
        const added = child(shape);
        pending.push(tree.add(added).catch(() => permanent.delete(added.id)));
      } else if (kind === "remove") {
        permanent.delete(id);
        pending.push(tree.remove(id));
      } else if (kind === "kill") tree.kill(id);
      else alive.get(id)?.end(kind === "crash");
      await clock.advance(thenMs);
    }

    await clock.advance(60_000);
    await Promise.all(pending);
    const listed = tree.children();
    const running = listed.filter(({ state }) => state === "running").map(({ id }) => id);
    expect(listed.filter(({ state }) => state !== "running" && state !== "stopped")).toEqual([]);
    expect(new Set(running)).toEqual(new Set(alive.keys()));
    expect(running).toEqual(expect.arrayContaining([...permanent]));

    void tree.stop();
    await clock.advance(60_000);
    await tree.done;
    expect({ faults, alive: alive.size, timer: clock.nextTimerAt() }).toEqual({ faults: [], alive: 0 });
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
