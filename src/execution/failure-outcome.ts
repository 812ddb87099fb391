import { encodeValue } from "../base/values.js";
import { toErrorData } from "../definitions/error-data.js";
import { classifyFailure } from "../definitions/retry-delay.js";
import type { Outcome } from "../store/contract.js";
import { failuresToRerun } from "./failures-to-rerun.js";
import type { Journal } from "./journal.js";
import type { StepHost } from "./steps/step.js";

/** Decides whether an attempt's error postpones its task, spends one of its retries, or makes it dead. */
export function outcomeOfFailure(host: StepHost, error: unknown, step?: string): Outcome {
  const { task, definition } = host;
  const kind = classifyFailure(error, host.storeNow());
  if (typeof kind === "object") return { task, kind: "postponed", delayMs: kind.postponeMs };
  const encoded = encodeValue(toErrorData(error, step), "error");
  // No task dies for an error that may be a neighbour's in its batch. It comes back in smaller batches, and at last alone.
  const isLastTry = kind === "permanent" || task.failures >= definition.retries;
  if (isLastTry && !host.batch?.sharesBlame(host)) return { task, kind: "dead", error: encoded };
  return { task, kind: "failed", error: encoded, delayMs: host.backoffMs(task.failures + 1) };
}

/** Like `outcomeOfFailure`, for the handler's own throw. A retried task may run old failed steps again instead. */
export function outcomeOfThrow(
  host: StepHost,
  error: unknown,
  journal: Journal | undefined,
  threwAtOnce: ReadonlySet<string> = new Set(),
): Outcome {
  const outcome = outcomeOfFailure(host, error);
  const { task } = host;
  const { retriedFence } = task;
  if (retriedFence === null || outcome.kind === "postponed" || !journal) return outcome;
  const { stored, calls, delivered } = journal;
  const rerun = failuresToRerun({ retriedFence, error, stored, calls, delivered, threwAtOnce });
  if (!rerun) return outcome;
  if (rerun.maybeCompensated.length > 0)
    host.services.logger.warn(
      { task: task.name, id: task.id, steps: rerun.maybeCompensated },
      "A retried task cannot get past steps that failed before, so they run again. Later steps had succeeded: " +
        "if those compensated for the failure, that is not undone.",
    );
  return { task, kind: "reset", steps: rerun.steps };
}
