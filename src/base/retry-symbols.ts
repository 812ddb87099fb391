// `PermanentError` and `RetryAfterError` are recognised by a symbol and not by their class, because a task file and a
// node may each load their own copy of the library.
export const PERMANENT = Symbol.for("watchbill.permanent");
export const RETRY_AFTER = Symbol.for("watchbill.retryAfter");
