import type { Logger } from "../base/logger.js";
import { uncaught } from "../definitions/abort-reasons.js";
import { toErrorData } from "../definitions/error-data.js";
import type { Attempt } from "../execution/attempt.js";
import { isShielded } from "../execution/thrown-errors.js";

/** Fails the attempt whose code left `error` uncaught. Returns false if the error is no task's to answer for. */
export function blameUncaught(attempt: Attempt | undefined, error: unknown, logger: Logger): boolean {
  if (!attempt || isShielded(error)) return false;
  const { id, name, attempts } = attempt.task;
  if (attempt.isOpen) {
    for (const each of attempt.batch?.members ?? [attempt])
      each.fail(uncaught(each.task.id, error), each.journal.activeStep, error);
  } else {
    const fields = { task: name, id, attempt: attempts, err: error };
    logger.error(fields, `A task left an error uncaught after its attempt: ${toErrorData(error).message}`);
  }
  return true;
}

/**
 * Node leaves a microtask's async context before it reports what the microtask threw, so the error could not be traced.
 * This replaces the global `queueMicrotask` with one that throws the error again from `process.nextTick`, which keeps
 * the context. Call it only in a process that is the node's own, and before users' modules can copy the global.
 */
export function traceMicrotaskErrors(): void {
  const original = globalThis.queueMicrotask;
  globalThis.queueMicrotask = function queueMicrotask(callback) {
    // Node's own check rejects anything else.
    if (typeof callback !== "function") return original(callback);
    original(() => {
      try {
        callback();
      } catch (error) {
        process.nextTick(() => {
          throw error;
        });
      }
    });
  };
}
