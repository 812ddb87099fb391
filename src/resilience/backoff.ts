import { type Duration, toMs } from "../base/duration.js";
import { invalidOption, refuseUnknownOptions, share } from "../base/options.js";
import type { Random } from "../base/random.js";

export interface Backoff {
  /** The delay after the first failure. Default: 100 ms. */
  initial?: Duration;
  /** No delay is longer. Default: 30 s, or `initial` if that is more. */
  max?: Duration;
  /** Each further failure multiplies the delay by this. Default: 2. */
  factor?: number;
  /** The share of a delay, 0 to 1, that may be taken off at random. Default: 0.5. */
  jitter?: number;
}

/** Checks `backoff` once. The result gives whole milliseconds to wait after the 1st, 2nd... failure. */
export function backoffDelays(backoff: Backoff, random: Random, defaultMaxMs = 30_000): (failures: number) => number {
  refuseUnknownOptions("backoff", backoff, ["initial", "max", "factor", "jitter"]);
  const initialMs = toMs(backoff.initial ?? 100, "backoff.initial");
  const maxMs = toMs(backoff.max ?? Math.max(initialMs, defaultMaxMs), "backoff.max");
  const jitter = share("backoff.jitter", backoff.jitter ?? 0.5);
  const factor = backoff.factor ?? 2;
  if (!Number.isFinite(factor) || factor < 1) throw invalidOption("backoff.factor", factor, "a number from 1 up");
  // The power overflows after enough failures, and 0 times Infinity is NaN.
  if (initialMs === 0) return () => 0;
  // Jitter comes after the cap, or callers that have all reached it would retry in step.
  return (failures) => Math.round(Math.min(maxMs, initialMs * factor ** (failures - 1)) * (1 - jitter * random()));
}
