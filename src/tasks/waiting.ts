import { type Duration, toMs } from "../base/duration.js";
import { invalidOption, label, refuseUnknownOptions } from "../base/options.js";
import { decodeValue, encodeValue, MAX_VALUE_BYTES } from "../base/values.js";
import { DEFAULT_SPACE, patternKeys, type Tuple } from "../space/tuple.js";
import { type EnqueueRequest, hasEnded, type StoredStep } from "../store/contract.js";
import { mayFitLater, workHint } from "../store/operations/enqueue.js";
import type { Ending } from "../store/operations/inspect.js";
import type { Attempt } from "./attempt.js";
import { withRetries } from "./doing.js";
import { type ErrorData, RetryAfterError, toErrorData } from "./errors.js";
import type { Advance, Entry, Step } from "./journal.js";
import { cancelled } from "./reasons.js";
import { notFound } from "./results.js";
import type { Child, Settled, WaitForOptions } from "./types.js";

// The steps that wait: for time, for a tuple, or for children.

/** The ids or results of many children are one record. */
const MAX_FAMILY_BYTES = 64 * MAX_VALUE_BYTES;
const READ_AT_ONCE = 1000;

function write(attempt: Attempt, step: Step, entry: Entry): Promise<StoredStep> {
  const record = step.stamp(entry);
  return step.save(() => attempt.parts.recorder.record(record));
}

/** The deadline is recorded first, so that no replay moves it. */
const begin = (attempt: Attempt, step: Step, wakeInMs: number | undefined): Promise<StoredStep> =>
  write(attempt, step, { status: "waiting", value: null, wakeInMs });

const optionalMs = (timeout: Duration | undefined): number | undefined =>
  timeout === undefined ? undefined : Math.ceil(toMs(timeout, "timeout"));

export function doSleep(attempt: Attempt, duration: Duration): Advance {
  const sleepMs = Math.ceil(toMs(duration, "duration"));
  return async (step) => {
    if (!step.stored) return begin(attempt, step, sleepMs);
    const { wakeAt } = step.stored;
    return attempt.isDue(wakeAt) ? write(attempt, step, { status: "done", value: null }) : { blocked: true, wakeAt };
  };
}

export function doWaitFor(attempt: Attempt, name: string, tuple: Tuple, options: WaitForOptions): Advance {
  refuseUnknownOptions("waitFor", options, ["timeout", "schema", "space", "take"]);
  const pattern = patternKeys(label("space", options.space ?? DEFAULT_SPACE), tuple);
  const timeoutMs = optionalMs(options.timeout);
  const { recorder, access } = attempt.parts;
  if (options.take) attempt.journal.beginTake(name, pattern.join());
  return async (step) => {
    if (!step.stored) return begin(attempt, step, timeoutMs);
    const { wakeAt } = step.stored;
    // Read before the look, so that a tuple which came in time is not missed.
    const isLate = attempt.isDue(wakeAt);
    const record = step.stamp({ status: "done", value: null });
    const look = () => access.store.recordTuple(record, { pattern, take: options.take === true, deadline: wakeAt });
    const found = await step.save(() => recorder.commit(attempt.task, step.name, look));
    if (found && options.take) access.hints.publish({ kind: "changed" });
    if (found || isLate) return found ?? write(attempt, step, { status: "done", value: null });
    return { blocked: true, wakeAt, wait: { step: step.name, pattern } };
  };
}

export function doSpawn(
  attempt: Attempt,
  makeRequest: () => EnqueueRequest | Promise<EnqueueRequest>,
  detached: boolean,
): Advance {
  const { recorder, access } = attempt.parts;
  return withRetries(attempt, attempt.plan.retries, async (step) => {
    const request = { ...(await makeRequest()), parent: { seq: attempt.task.seq, detached } };
    const ids = request.tasks.map(({ id }) => id);
    const record = step.stamp({ status: "done", value: encodeValue(ids, "the children's ids", MAX_FAMILY_BYTES) });
    try {
      const stored = await step.save(() =>
        recorder.commit(attempt.task, step.name, () => access.store.recordSpawn(record, request)),
      );
      access.hints.publish(workHint(request));
      return stored;
    } catch (error) {
      // Backpressure, not a failure.
      throw mayFitLater(error) ? new RetryAfterError("5s") : error;
    }
  });
}

export function doJoin(attempt: Attempt, children: readonly Child[], options: { timeout?: Duration }): Advance {
  refuseUnknownOptions("join", options, ["timeout"]);
  if (!Array.isArray(children))
    throw invalidOption("children", children, "an array of what `spawn` or `spawnMany` gave");
  const ids = children.map((child) => label("a child's id", child?.id));
  const timeoutMs = optionalMs(options.timeout);
  return async (step) => {
    if (!step.stored) return begin(attempt, step, timeoutMs);
    const { wakeAt } = step.stored;
    const isLate = attempt.isDue(wakeAt);
    const endings = await readChildren(attempt, ids);
    const unfinished = [...endings.values()].filter((ending) => !hasEnded(ending)).map(({ id }) => id);
    if (unfinished.length > 0 && !isLate)
      return { blocked: true, wakeAt, wait: { step: step.name, children: unfinished } };
    const results = ids.map((id) => settle(id, endings.get(id)));
    return write(attempt, step, {
      status: "done",
      value: encodeValue(results, "the children's results", MAX_FAMILY_BYTES),
    });
  };
}

async function readChildren({ task, parts }: Attempt, ids: readonly string[]): Promise<Map<string, Ending>> {
  const { store, calls } = parts.access;
  const endings = new Map<string, Ending>();
  for (let from = 0; from < ids.length; from += READ_AT_ONCE) {
    for (const ending of await calls.persistently(() => store.readEndings(ids.slice(from, from + READ_AT_ONCE)))) {
      // Any other task would never tell this one of its end.
      if (ending.parent !== task.seq) throw invalidOption("children", ending.id, "only tasks that this task spawned");
      endings.set(ending.id, ending);
    }
  }
  return endings;
}

function settle(id: string, ending: Ending | undefined): Settled {
  if (ending?.state === "done") return { status: "fulfilled", id, value: decodeValue(ending.result as string) };
  const { stack: _, ...reason } = whyNoResult(id, ending);
  return { status: "rejected", id, reason };
}

function whyNoResult(id: string, ending: Ending | undefined): ErrorData {
  if (!ending) return toErrorData(notFound(id));
  if (ending.state === "dead") return decodeValue(ending.error as string) as ErrorData;
  if (ending.state === "cancelled") return toErrorData(cancelled(id));
  return {
    name: "WatchbillError",
    code: "TIMEOUT",
    message: "The child had not ended when the join timed out. It carries on.",
  };
}
