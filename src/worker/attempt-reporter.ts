import assert from "node:assert/strict";
import type { Emitter } from "../base/emitter.js";
import type { Logger } from "../base/logger.js";
import { decodeValue } from "../base/values.js";
import type { ErrorData } from "../definitions/error-data.js";
import type { NodeEvents } from "../definitions/events.js";
import type { Attempt } from "../execution/attempt.js";
import type { Outcome } from "../store/contract.js";
import type { SlotsObserver } from "./slots.js";

/** Tells the user what becomes of attempts, through `node.on()` events and the log. */
export class AttemptReporter implements SlotsObserver {
  readonly #events: Emitter<NodeEvents>;
  readonly #logger: Logger;
  readonly #loggedBatches = new WeakSet<object>();

  constructor(events: Emitter<NodeEvents>, logger: Logger) {
    this.#events = events;
    this.#logger = logger;
  }

  started({ task: { id, name, attempts, startedAt, runAt } }: Attempt): void {
    if (this.#events.hasListeners("started"))
      this.#events.emit("started", { id, name, attempt: attempts, waitedMs: Math.max(0, startedAt - runAt) });
  }

  refused({ task: { id, name, attempts } }: Attempt, step: string | undefined): void {
    this.#events.emit("refused", { id, name, attempt: attempts, step });
  }

  settled(attempt: Attempt, outcome: Outcome | undefined): void {
    const { task, batch, startedAt, closedAt } = attempt;
    if (!outcome || outcome.kind === "reset" || outcome.kind === "continued") return;
    if (outcome.kind === "done" && !this.#events.hasListeners("done")) return;
    assert(startedAt !== undefined && closedAt !== undefined, "Only an attempt that ran and closed has an outcome.");
    const end = { id: task.id, name: task.name, attempt: task.attempts, durationMs: closedAt - startedAt };
    const encoded =
      outcome.kind === "suspended" ? outcome.retry?.error : "error" in outcome ? outcome.error : undefined;
    if (encoded === undefined) return this.#events.emit(outcome.kind === "done" ? "done" : "suspended", end);
    const error = decodeValue(encoded) as ErrorData;
    // A validation message quotes the value, and payloads must stay out of logs.
    const reason =
      error.code === "INVALID_INPUT" || error.code === "INVALID_OUTPUT"
        ? error.code
        : `${error.name}: ${error.message}`;
    const fields = { task: task.name, id: task.id, attempt: task.attempts, step: error.step, reason };
    if (outcome.kind === "dead") this.#logger.error(fields, "A task died.");
    else if (!batch?.sharesBlame(attempt)) this.#logger.warn(fields, "A task failed, and will be tried again.");
    else if (!this.#loggedBatches.has(batch)) {
      this.#loggedBatches.add(batch);
      this.#logger.warn(fields, "A batch failed. Its tasks will be tried again, in smaller batches.");
    }
    this.#events.emit(outcome.kind === "dead" ? "dead" : "failed", { ...end, error });
  }
}
