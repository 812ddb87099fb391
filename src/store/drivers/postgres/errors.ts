import type { DatabaseError } from "pg";
import { hasCode, WatchbillError } from "../../../base/errors.js";
import { refusedByStore, unavailable } from "../../errors.js";
import { driverErrorBehind } from "../../prisma-errors.js";

// Transient SQLSTATEs, which are not the statement's fault: a deadlock or failed serialisation, a server that is out of disk,
// memory or connections, one that is going down or has become a standby, and I/O errors.
const PASSING = /^(40001|40P01|53[0-3]00|57P0|25006|58030)/;
// The server has ended the session, or will take no writes on it.
const SESSION_ENDED = /^(57P0|25006|25P0[34])/;
// Lock, statement, idle and transaction timeouts. They are retried in our statements, and passed on from a user's.
const TIMED_OUT = /^(55P03|57014|25P0[34])/;
// A statement that needs more memory or locks than the server has will need them again at every try.
const OUT_OF_MEMORY = "53200";

export function sqlState(error: unknown): string | undefined {
  const { code, severity } = (error ?? {}) as { code?: unknown; severity?: unknown };
  return typeof severity === "string" && typeof code === "string" ? code : undefined;
}

/**
 * A pooler reports its own trouble as class 08 (PgBouncer, RDS Proxy) or as XX000 (Supavisor), and names no routine.
 * From PostgreSQL itself those mean a wrong number of values, a foreign server that is down, or an internal error.
 */
function isFromPooler(error: unknown): boolean {
  return /^(08|XX000)/.test(sqlState(error) ?? "") && (error as DatabaseError).routine === undefined;
}

/** Something has dropped the connection's prepared statements, or a migration has changed the rows of one. */
function hasLostStatement(error: unknown): boolean {
  const { code, routine, message } = error as DatabaseError;
  return code === "26000" ? /watchbill_\d/.test(message) : code === "0A000" && routine === "RevalidateCachedQuery";
}

const isPassing = (error: unknown): boolean =>
  PASSING.test(sqlState(error) ?? "") || isFromPooler(error) || hasLostStatement(error);

export const hasTimedOut = (error: unknown): boolean => TIMED_OUT.test(sqlState(error) ?? "");

export function spoilsConnection(error: Error): boolean {
  const state = sqlState(error);
  return !state || SESSION_ENDED.test(state) || isFromPooler(error) || hasLostStatement(error);
}

/** PostgreSQL 17's `transaction_timeout` has ended the session. */
export const isTransactionTimeout = (error: unknown): boolean => sqlState(error) === "25P04";

/**
 * Finds a transient server error within an error from a user's statement. It looks through
 * the wrappers that ORMs put around the driver's errors.
 */
export function findPassing(error: unknown): Error | undefined {
  for (let cause = error, depth = 0; cause instanceof Error && depth < 5; cause = cause.cause, depth++) {
    const original = driverErrorBehind(cause) ?? cause;
    if (isPassing(original) && sqlState(original) !== OUT_OF_MEMORY) return original;
  }
  return undefined;
}

// Trying again cannot mend a certificate, a missing password, or a name that the pooler does not know.
const MISCONFIGURED = /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|^SASL|does not support SSL/;
const POOLER_REFUSES =
  /authentication failed|wrong password|no such (database|user)|does not exist|(tenant|user)\b.* not found|no tenant identifier|unsupported startup|SSL (connection is )?required|connection is insecure|not in .*allow_?list/i;

function mayMend(error: NodeJS.ErrnoException): boolean {
  const state = sqlState(error);
  if (!state) return !MISCONFIGURED.test(error.code ?? error.message);
  return isFromPooler(error) ? !POOLER_REFUSES.test(error.message) : isPassing(error) || hasTimedOut(error);
}

/** For an error from connecting, or from a statement of ours. */
export function toStoreError(location: string, error: unknown): WatchbillError {
  if (error instanceof WatchbillError) return error;
  const cause = error as NodeJS.ErrnoException;
  const state = sqlState(error);
  if (!mayMend(cause)) return refusedByStore(location, cause);
  // The error for a host with several addresses has no message.
  const reason = cause.message || String(cause.code);
  return unavailable(location, reason, { cause, contended: hasTimedOut(error) || state === "40P01" });
}

/** The source of a password, such as a secrets service, may come back, so the call is worth repeating. */
export function passwordFailed(location: string, cause: unknown): WatchbillError {
  const reason = hasCode(cause, "TIMEOUT") ? "it gave no answer" : String((cause as Error | null)?.message ?? cause);
  return unavailable(location, `the \`password\` function failed: ${reason}`, { cause });
}

export function wrongEncoding(encoding: string): WatchbillError {
  return new WatchbillError("STORE_UNSAFE", {
    message: `The database's encoding is ${encoding}, which cannot hold all text. Nothing was written.`,
    remedy: "Use a database that was made with `create database … encoding 'UTF8' template template0`.",
  });
}
