/** Stable names for what can go wrong. Callers match on these, so messages are free to improve. */
export type ErrorCode =
  // What a caller passed in
  | "INVALID_OPTION"
  | "INVALID_INPUT"
  | "INVALID_OUTPUT"
  | "NOT_STORABLE"
  | "VALUE_TOO_LARGE"
  | "ID_CONFLICT"
  | "QUEUE_FULL"
  | "SPACE_FULL"
  | "MAILBOX_FULL"
  | "NOT_FOUND"
  | "TASK_ENDED"
  | "STOPPED"
  // A task's run
  | "STEP_FAILED"
  | "DUPLICATE_STEP"
  | "NESTED_STEP"
  | "STEP_MISMATCH"
  | "INVALID_STATEMENT"
  | "TRANSACTION_CLOSED"
  | "STREAM_CLOSED"
  | "WRITE_BYPASSES_TRANSACTION"
  | "TIMEOUT"
  | "CANCELLED"
  | "SUSPENDED"
  | "UNCAUGHT"
  | "LEASE_LOST"
  | "CRASHED"
  | "TASK_DEAD"
  | "WATCH_GAP"
  // The store
  | "STORE_REQUIRED"
  | "STORE_MISSING"
  | "STORE_UNAVAILABLE"
  | "STORE_REFUSED"
  | "STORE_TOO_NEW"
  | "STORE_UNSAFE"
  | "DRIVER_MISSING"
  | "DRIVER_UNSUPPORTED"
  | "BUNDLED"
  // The cluster
  | "NO_QUORUM"
  | "REFUSED"
  | "ADDRESS_UNAVAILABLE"
  // Policies and supervision
  | "BREAKER_OPEN"
  | "BULKHEAD_FULL"
  | "FALLBACK_EXHAUSTED"
  | "DEGRADED"
  | "MAINTENANCE"
  | "CHILD_FAILED"
  | "SUPERVISOR_GAVE_UP";

export interface ErrorFacts {
  /** What happened, and what did or did not change. */
  readonly message: string;
  /** What to do about it. */
  readonly remedy: string;
  readonly details?: Readonly<Record<string, unknown>>;
  readonly cause?: unknown;
}

// A bundler may load this library twice, and `instanceof` must hold across the copies.
const BRAND = Symbol.for("watchbill.error");

export class WatchbillError extends Error {
  override name = "WatchbillError";
  readonly code: ErrorCode;
  readonly remedy: string;
  readonly details: Readonly<Record<string, unknown>>;

  constructor(code: ErrorCode, facts: ErrorFacts) {
    super(`${facts.message} ${facts.remedy}`, "cause" in facts ? { cause: facts.cause } : undefined);
    this.code = code;
    this.remedy = facts.remedy;
    this.details = facts.details ?? {};
    Object.defineProperty(this, BRAND, { value: true });
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    if (this !== WatchbillError) return Function.prototype[Symbol.hasInstance].call(this, value);
    return typeof value === "object" && value !== null && BRAND in value;
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): error is WatchbillError {
  return error instanceof WatchbillError && codes.includes(error.code);
}
