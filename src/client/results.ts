import assert from "node:assert/strict";
import { Batcher } from "../base/batcher.js";
import { formatDuration, toMs } from "../base/duration.js";
import { WatchbillError } from "../base/errors.js";
import { checkOptions, label } from "../base/options.js";
import { decodeValue } from "../base/values.js";
import type { StoreAccess } from "../store/access.js";
import { type Ending, hasEnded } from "../store/contract.js";
import { idConflict } from "../store/errors.js";
import { notFound } from "./not-found.js";
import type { Client, ResultOptions } from "./types.js";
import type { ErrorData } from "../definitions/error-data.js";
import { definitionOf } from "../definitions/definition.js";
import { cancelled } from "../definitions/abort-reasons.js";
import type { TaskRef } from "../definitions/task-ref.js";

/** Creates a client's `result` method. Concurrent waits share their reads of the store. */
export function createResultMethod({ store, clock, poller }: StoreAccess): Client["result"] {
  const reads = new Batcher(clock, async (ids: string[]) => {
    const endings = new Map((await store.readEndings(ids)).map((ending) => [ending.id, ending]));
    return ids.map((id) => endings.get(id));
  });

  async function wait(name: string | undefined, id: string, options: ResultOptions = {}): Promise<unknown> {
    label("id", id);
    checkOptions("result", options, { timeout: "value", signal: "signal" });
    const timeoutMs = options.timeout === undefined ? undefined : toMs(options.timeout, "timeout");
    const check = async (): Promise<Ending | undefined> => {
      const ending = await reads.add(id);
      if (!ending) throw notFound(id);
      if (name !== undefined && ending.name !== name) throw idConflict(id, ending.name);
      return hasEnded(ending) ? ending : undefined;
    };
    const ending = await poller.until(check, { timeoutMs, signal: options.signal });
    if (!ending) {
      assert(timeoutMs !== undefined, "A wait with no timeout ends only when its task does.");
      throw resultTimedOut(id, timeoutMs);
    }
    if (ending.state === "cancelled") throw cancelled(id);
    const stored = ending.value;
    assert(stored !== null, "A done task has a result, and a dead task has an error.");
    if (ending.state === "done") return decodeValue(stored);
    throw dead(id, decodeValue(stored) as ErrorData);
  }

  return (async (first: TaskRef | string, second?: string | ResultOptions, third?: ResultOptions) =>
    typeof first === "string"
      ? wait(undefined, first, second as ResultOptions)
      : wait(definitionOf(first).name, second as string, third)) as Client["result"];
}

function resultTimedOut(id: string, timeoutMs: number): WatchbillError {
  return new WatchbillError("TIMEOUT", {
    message: `Task ${JSON.stringify(id)} had not ended after ${formatDuration(timeoutMs)}. It continues.`,
    remedy: "Wait longer, or see `blockedBy` in `get(id)` for what is blocking it.",
    details: { id, timeoutMs },
  });
}

function dead(id: string, error: ErrorData): WatchbillError {
  const where = error.step === undefined ? "" : ` in step ${JSON.stringify(error.step)}`;
  return new WatchbillError("TASK_DEAD", {
    message: `Task ${JSON.stringify(id)} died${where}: ${error.message.replace(/\.?$/, ".")}`,
    remedy: "Fix the cause, then retry it.",
    details: { id, error },
    cause: error,
  });
}
