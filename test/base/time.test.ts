import { getEventListeners } from "node:events";
import { expect, test } from "vitest";
import { every, sleep } from "../../src/base/clock.js";
import { formatDuration, toMs } from "../../src/base/duration.js";
import { seededRandom } from "../../src/base/seeded-random.js";
import { SimulatedClock } from "../../src/base/simulated-clock.js";

test("durations are milliseconds or text", () => {
  expect([250, "250ms", "1h30m", "1h 30m", "1.5s", "3d"].map((text) => toMs(text, "delay"))).toEqual([
    250, 250, 5_400_000, 5_400_000, 1500, 259_200_000,
  ]);
  expect(["5 minutes", "1 hour 30 mins", "2 weeks", "10 milliseconds"].map((text) => toMs(text, "delay"))).toEqual([
    300_000, 5_400_000, 1_209_600_000, 10,
  ]);
  expect([12, 4200, 59_990, 5_400_000, 259_200_000].map(formatDuration)).toEqual(["12ms", "4.2s", "1m", "1h30m", "3d"]);
});

test.each(["", "10", "10 sec foo", "1 month", "5 minute s", "5M", "-1s", -1, NaN, Infinity])(
  "%j is not a duration",
  (value) => {
    expect(() => toMs(value, "delay")).toThrow(/`delay` cannot be .* Give milliseconds/);
  },
);

test("the simulated clock fires timers in order and lets promises run between them", async () => {
  const clock = new SimulatedClock();
  const seen: unknown[] = [];
  void sleep(clock, 10)
    .then(() => sleep(clock, 5))
    .then(() => seen.push(["slept", clock.now()]));
  const stop = every(clock, 12, () => seen.push(["tick", clock.now()]));
  await clock.advance(30);
  stop();
  await clock.advance(30);
  expect(seen).toEqual([
    ["tick", 12],
    ["slept", 15],
    ["tick", 24],
  ]);
});

test("a sleep ends on abort, and leaves no listener behind", async () => {
  const clock = new SimulatedClock();
  const controller = new AbortController();
  await Promise.all([sleep(clock, 1, controller.signal), clock.advance(1)]);
  expect(getEventListeners(controller.signal, "abort")).toEqual([]);
  const sleeping = sleep(clock, 1, controller.signal);
  controller.abort("enough");
  await expect(sleeping).rejects.toBe("enough");
  expect(clock.nextTimerAt()).toBeUndefined();
});

test("a seed repeats its numbers, and its neighbour does not", () => {
  const draw = (seed) => Array.from({ length: 3 }, seededRandom(seed));
  expect(draw(7)).toEqual(draw(7));
  expect(Math.abs(draw(7)[0] - draw(8)[0])).toBeGreaterThan(0.001);
});
