// Chooses when a failed task or step runs again: never, at a time that its error decides, or after its backoff.
import { type ErrorCode, hasCode } from "../base/errors.js";
import type { Random } from "../base/random.js";
import { readProperty } from "../base/read-property.js";
import { PERMANENT, RETRY_AFTER } from "../base/retry-symbols.js";
import { type Backoff, backoffDelays } from "../resilience/backoff.js";
import { MAX_BACKOFF_MS } from "../store/contract.js";

const FIRST_DELAY = "1s";
const DELAY_AFTER_STORE_ERROR_MS = 1000;

/** Checks a task's `backoff` option, and fills in the first delay, which is longer for a task than for a policy. */
export function taskBackoff(option: Backoff | undefined): Backoff {
  backoffDelays(option ?? {}, () => 0);
  return { ...option, initial: option?.initial ?? FIRST_DELAY };
}

/** The delay after a retryable failure. `failures` counts that one too, so it is at least 1. */
export function retryDelayMs(backoff: Backoff, failures: number, random: Random): number {
  return backoffDelays(backoff, random, MAX_BACKOFF_MS)(failures);
}

/** These errors are not retried, because running the same code again would throw them again. */
const PERMANENT_CODES: ErrorCode[] = [
  "STEP_FAILED",
  "DUPLICATE_STEP",
  "NESTED_STEP",
  "STEP_MISMATCH",
  "NOT_STORABLE",
  "VALUE_TOO_LARGE",
  "INVALID_INPUT",
  "INVALID_OUTPUT",
  "INVALID_OPTION",
  "INVALID_STATEMENT",
  "ID_CONFLICT",
  "WRITE_BYPASSES_TRANSACTION",
];

/** A `"retryable"` failure spends a retry and waits for `retryDelayMs`. A postponed one spends none. */
export type FailureKind = "permanent" | "retryable" | { readonly postponeMs: number };

export function classifyFailure(error: unknown, storeNow: number): FailureKind {
  if (readProperty(error, PERMANENT)) return "permanent";
  const when = readProperty(error, RETRY_AFTER) as number | Date | undefined;
  if (when !== undefined)
    return { postponeMs: Math.ceil(typeof when === "number" ? when : Math.max(0, when.getTime() - storeNow)) };
  if (!readProperty(error, "code")) return "retryable";
  if (hasCode(error, "STORE_UNAVAILABLE", "MAINTENANCE")) return { postponeMs: DELAY_AFTER_STORE_ERROR_MS };
  return hasCode(error, ...PERMANENT_CODES) ? "permanent" : "retryable";
}
