import { expect, onTestFinished, test, vi } from "vitest";
import { SimulatedClock } from "../../src/base/simulated-clock.js";
import { PermanentError, RetryAfterError } from "../../src/definitions/errors.js";
import { circuitBreaker, compose, fallback, retry } from "../../src/resilience/index.js";
import { fail } from "./calls.js";

const backoff = { initial: 100, jitter: 0 };
const noBackoff = { initial: 0 };
const rungs = [{ name: "spare", run: () => "spare" }];

test("a PermanentError is not retried, whatever `when` says", async () => {
  const call = vi.fn(() => Promise.reject(new PermanentError("no such user")));
  await expect(retry({ backoff: noBackoff, when: () => true }).execute(call)).rejects.toThrow("no such user");
  expect(call).toHaveBeenCalledOnce();
});

test.each([
  ["a duration", () => "1m", 60_100],
  ["a date", (nowMs: number) => new Date(nowMs + 5000), 5100],
  ["a date in the past", (nowMs: number) => new Date(nowMs - 5000), 100],
])("a RetryAfterError with %s is waited for, and spends a retry", async (_what, when, expectedMs) => {
  const clock = new SimulatedClock();
  const triedMs: number[] = [];
  const outcome = retry({ retries: 1, backoff, clock })
    .execute(() => {
      triedMs.push(clock.now());
      throw new RetryAfterError(when(clock.wallNow()));
    })
    .catch((error: unknown) => error);
  await clock.advance(600_000);
  expect(triedMs).toEqual([0, expectedMs]);
  expect(await outcome).toBeInstanceOf(RetryAfterError);
});

test("retries wait for an open breaker's cool-down instead of being spent on its refusals", async () => {
  const clock = new SimulatedClock();
  const policy = compose(retry({ backoff, clock }), circuitBreaker({ consecutiveFailures: 1, coolDown: "10s", clock }));
  const outcome = policy.execute(() => (clock.now() === 0 ? fail() : clock.now())).catch((error: unknown) => error);
  await clock.advance(60_000);
  expect(await outcome).toBe(10_200);
});

test.each([true, false])("every policy awaits an async `when` that gives %s", async (answer) => {
  const when = async () => answer;
  const call = vi.fn(fail);
  await expect(retry({ retries: 1, backoff: noBackoff, when }).execute(call)).rejects.toThrow("down");
  expect(call).toHaveBeenCalledTimes(answer ? 2 : 1);

  const chain = fallback(rungs, { when }).execute(fail);
  expect(await chain.then(({ value }) => value).catch(() => "rethrown")).toBe(answer ? "spare" : "rethrown");

  const breaker = circuitBreaker({ consecutiveFailures: 1, when });
  await expect(breaker.execute(fail)).rejects.toThrow("down");
  expect(breaker.state).toBe(answer ? "open" : "closed");
});

test.each([
  ["throws", (): boolean => JSON.parse("{")],
  ["rejects", async (): Promise<boolean> => JSON.parse("{")],
])("a `when` that %s does not hide the call's error", async (_how, when) => {
  const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const breaker = circuitBreaker({ consecutiveFailures: 1, when });
  await expect(retry({ backoff: noBackoff, when }).execute(fail)).rejects.toThrow("down");
  await expect(fallback(rungs, { when }).execute(fail)).rejects.toThrow("down");
  await expect(breaker.execute(fail)).rejects.toThrow("down");
  expect(breaker.state).toBe("open");
  expect(warn).toHaveBeenCalledTimes(2);
});
