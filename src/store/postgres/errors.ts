import { WatchbillError } from "../../base/errors.js";
import { refusedByStore, unavailable } from "../database.js";

// SQLSTATEs that say nothing against the statement: connection trouble, a deadlock or failed serialisation,
// exhausted resources, a server that is going down or has become a standby, and I/O errors.
const PASSING = /^(08|40001|40P01|53|57P0|25006|58030)/;
// Lock, statement and idle timeouts. They pass where we set them, and are a user's own affair where the user did.
const TIMED_OUT = /^(55P03|57014|25P03)/;

export function sqlState(error: unknown): string | undefined {
  const { code, severity } = (error ?? {}) as { code?: unknown; severity?: unknown };
  return typeof severity === "string" && typeof code === "string" ? code : undefined;
}

/** Looks through the wrappers that ORMs put around the driver's errors. */
export function findPassing(error: unknown): Error | undefined {
  for (let cause = error, depth = 0; cause instanceof Error && depth < 5; cause = cause.cause, depth++) {
    if (PASSING.test(sqlState(cause) ?? "")) return cause;
  }
  return undefined;
}

// Trying again cannot mend a certificate, a missing password or a URL.
const MISCONFIGURED = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|ERR_INVALID_URL|^SASL|does not support SSL/;

/** For an error from connecting, or from a statement of ours. */
export function toStoreError(location: string, error: unknown): WatchbillError {
  if (error instanceof WatchbillError) return error;
  const cause = error as NodeJS.ErrnoException;
  const state = sqlState(error);
  const passing = state
    ? PASSING.test(state) || TIMED_OUT.test(state)
    : !MISCONFIGURED.test(cause.code ?? cause.message);
  if (!passing) return refusedByStore(location, cause);
  // The error for a host with several addresses has no message.
  const reason = cause.message || String(cause.code);
  return unavailable(location, reason, { cause, contended: TIMED_OUT.test(state ?? "") || state === "40P01" });
}
