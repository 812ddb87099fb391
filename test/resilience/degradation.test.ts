import fc from "fast-check";
import { expect, test } from "vitest";
import { SimulatedClock } from "../../src/base/simulated-clock.js";
import { circuitBreaker, degradation, isAtLeast, type Level } from "../../src/resilience/index.js";
import { fail, RUNS } from "./calls.js";

const LEVELS: Level[] = ["normal", "partial", "minimal", "maintenance"];

test("the level follows the model: the worst signal whose latest steady run of readings was trouble", async () => {
  const second = fc.record({
    readings: fc.tuple(fc.boolean(), fc.boolean()),
    set: fc.option(fc.constantFrom(...LEVELS, "auto", "auto", "auto"), { freq: 2 }),
  });
  const seconds = fc.array(second, { maxLength: 40, size: "max" });
  const property = fc.asyncProperty(fc.nat(2), fc.nat(3), seconds, async (degradeS, recoverS, seconds) => {
    const clock = new SimulatedClock();
    const history = ["", ""];
    const levels = ["partial", "minimal"] as const;
    const service = degradation({
      signals: levels.map((level, index) => ({ name: level, level, when: () => history[index]?.at(-1) === "x" })),
      degradeAfter: degradeS * 1000,
      recoverAfter: recoverS * 1000,
      clock,
    });
    let announced: Level = "normal";
    service.on("change", ({ level }) => (announced = level));
    let byHand: Level | "auto" = "auto";
    for (const { readings, set } of seconds) {
      for (const [index, trouble] of readings.entries()) history[index] += trouble ? "x" : "-";
      if (set) service.set((byHand = set));
      await clock.advance(1000);
      const raised = history.map(
        (past) => past.lastIndexOf("x".repeat(degradeS + 1)) > past.lastIndexOf("-".repeat(recoverS + 1)),
      );
      const expected = byHand === "auto" ? (levels[raised.lastIndexOf(true)] ?? "normal") : byHand;
      expect([service.level, announced]).toEqual([expected, expected]);
    }
    service.stop();
    expect(clock.nextTimerAt()).toBeUndefined();
  });
  await fc.assert(property, RUNS);
});

test("a backlog that hovers at its threshold does not make the level flap", async () => {
  const clock = new SimulatedClock();
  let backlog = 0;
  const signals = [
    { name: "backlog", level: "partial" as const, when: () => backlog > 1000, until: () => backlog < 500 },
  ];
  const service = degradation({ signals, recoverAfter: 0, clock });
  const seen: Level[] = [];
  for (backlog of [999, 1001, 999, 1001, 500, 499, 999]) {
    await clock.advance(1000);
    seen.push(service.level);
  }
  expect(seen).toEqual(["normal", "partial", "partial", "partial", "partial", "normal", "normal"]);
});

test("it follows a breaker, and recovers even though shedding leaves the breaker without calls", async () => {
  const clock = new SimulatedClock();
  const breaker = circuitBreaker({ consecutiveFailures: 1, clock });
  const service = degradation({
    signals: [{ name: "api", level: "partial", when: () => breaker.state === "open" }],
    clock,
  });
  const changes: unknown[] = [];
  service.on("change", (change) => changes.push({ ...change, atMs: clock.now() }));
  await breaker.execute(fail).catch(() => {});
  await clock.advance(60_000);
  expect(changes).toEqual([
    { level: "partial", previous: "normal", causes: ["api"], atMs: 1000 },
    { level: "normal", previous: "partial", causes: [], atMs: 40_000 },
  ]);
});

test.each([
  ["throws", fail],
  ["never answers", () => new Promise<boolean>(() => {})],
])("a health check that %s is trouble, until it answers again", async (_, broken) => {
  const clock = new SimulatedClock();
  let check: () => boolean | Promise<boolean> = broken;
  const service = degradation({ signals: [{ name: "db", level: "minimal", when: () => check() }], clock });
  const failing = new Set<string>();
  service.on("signal-error", ({ name }) => failing.add(name));
  await clock.advance(2000);
  expect([service.level, ...failing]).toEqual(["minimal", "db"]);
  check = () => false;
  await clock.advance(33_000);
  expect(service.level).toBe("normal");
});

test("stopping in the middle of a check leaves no timer and changes nothing", async () => {
  const clock = new SimulatedClock();
  const service = degradation({
    signals: [{ name: "db", level: "minimal", when: () => new Promise(() => {}) }],
    clock,
  });
  await clock.advance(1500);
  service.stop();
  await clock.advance(0);
  expect([service.level, clock.nextTimerAt()]).toEqual(["normal", undefined]);
});

test("a feature works at the level that it needs, and at better ones", async () => {
  const service = degradation();
  const search = service.feature("search", "partial");
  const outcomes: unknown[] = [];
  for (const level of LEVELS) {
    service.set(level);
    const outcome = await search.execute(() => "found").catch((error) => error.code);
    outcomes.push([search.enabled, service.allows("partial"), isAtLeast(level, "minimal"), outcome]);
  }
  const [on, off] = [
    [true, true, false, "found"],
    [false, false, true, "DEGRADED"],
  ];
  expect(outcomes).toEqual([on, on, off, off]);
});
