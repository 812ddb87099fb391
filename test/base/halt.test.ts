import { expect, test } from "vitest";
import { Halt } from "../../src/base/halt.js";

const [first, second] = [new Error("first"), new Error("second")];

test("the first reason reaches every listener that is left, and the signal whenever it is asked for", () => {
  const [early, late] = [new Halt(), new Halt()];
  const { signal } = early;
  const heard: unknown[] = [];
  early.on((reason) => heard.push(reason));
  early.on(() => heard.push("cancelled"))();
  for (const halt of [early, late]) for (const reason of [first, second]) halt.halt(reason);
  expect([heard, signal.reason, late.signal.reason]).toEqual([[first], first, first]);
  expect(() => late.throwIfHalted()).toThrow(first);
});

test("a race is lost to a halt that comes before or during it, and the work's late failure goes unheard", async () => {
  const halt = new Halt();
  expect(await halt.race(Promise.resolve(1))).toBe(1);
  const during = halt.race(new Promise(() => {}));
  halt.halt(first);
  await expect(during).rejects.toBe(first);
  await expect(halt.race(Promise.reject(second))).rejects.toBe(first);
});
