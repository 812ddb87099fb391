import { createHash } from "node:crypto";
import { positiveMs } from "../base/duration.js";
import { refuseUnknownOptions, wholeNumber } from "../base/options.js";
import { encodeValue } from "../base/values.js";
import { timeout } from "../resilience/timeout.js";
import type { StoredStep } from "../store/contract.js";
import { type SqlStatement, toWrite } from "../store/statements.js";
import type { Attempt } from "./attempt.js";
import { judge, toErrorData } from "./errors.js";
import { type Advance, type Block, insideStep, type Step } from "./journal.js";
import { traceStep } from "./tracing.js";
import { transact } from "./transaction.js";
import type { StepContext, StepOptions, Transaction } from "./types.js";

// The steps that do something, and so can fail and be tried again.

/** Letters and digits, whatever the names are made of, so that it fits in any header. */
export function idempotencyKey({ task }: Attempt, step?: string): string {
  return createHash("sha256")
    .update(JSON.stringify([task.name, task.id, step]))
    .digest("hex")
    .slice(0, 32);
}

function readOptions(attempt: Attempt, options: StepOptions = {}): { retries: number; timeoutMs: number | undefined } {
  refuseUnknownOptions("A step", options, ["retries", "timeout"]);
  return {
    retries: wholeNumber("retries", options.retries ?? attempt.plan.retries, 0),
    timeoutMs: options.timeout === undefined ? undefined : positiveMs(options.timeout, "timeout"),
  };
}

/** Runs `work` when its backoff is over, and records its failure if it has one. */
export function withRetries(attempt: Attempt, retries: number, work: (step: Step) => Promise<StoredStep>): Advance {
  const backOff = ({ wakeAt, value }: StoredStep): Block => ({
    blocked: true,
    wakeAt,
    retry: { error: value ?? undefined },
  });
  let hasJustFailed = false;
  return async (step) => {
    const { name, stored } = step;
    if (stored && (hasJustFailed || !attempt.isDue(stored.wakeAt))) {
      hasJustFailed = false;
      return backOff(stored);
    }
    try {
      return await traceStep(name, () => work(step));
    } catch (error) {
      if (attempt.reason) throw attempt.reason;
      const verdict = judge(error, attempt.storeNow());
      const before = stored?.failures ?? 0;
      const failure = { value: encodeValue(toErrorData(error, name), "error"), failures: before + 1 };
      const record = step.stamp(
        typeof verdict === "object"
          ? { status: "retrying", value: null, failures: before, wakeInMs: verdict.postponeMs }
          : verdict === "permanent" || before >= retries
            ? { status: "failed", ...failure }
            : { status: "retrying", ...failure, wakeInMs: attempt.backoffMs(failure.failures) },
      );
      hasJustFailed = true;
      return step.save(() => attempt.parts.recorder.record(record));
    }
  };
}

export function doStep(attempt: Attempt, fn: (step: StepContext) => unknown, options?: StepOptions): Advance {
  const { retries, timeoutMs } = readOptions(attempt, options);
  const { recorder, access } = attempt.parts;
  return withRetries(attempt, retries, async (step) => {
    const { name } = step;
    const call = (source: { readonly signal: AbortSignal }): Promise<unknown> =>
      insideStep.run({ attempt, name }, () => fn(lazyContext(attempt, name, source)));
    const value = await (timeoutMs
      ? timeout(timeoutMs, { clock: access.clock }).execute(call, attempt.halt.signal)
      : call(attempt.halt));
    const record = step.stamp({ status: "done", value: encodeValue(value, "result") });
    return step.save(() => recorder.record(record));
  });
}

/** A key and a signal each cost more than the rest of a step, and many steps use neither. */
function lazyContext(attempt: Attempt, name: string, source: { readonly signal: AbortSignal }): StepContext {
  return {
    get idempotencyKey() {
      return idempotencyKey(attempt, name);
    },
    get signal() {
      return source.signal;
    },
  };
}

export function doTransaction(attempt: Attempt, fn: (tx: Transaction) => unknown, options?: StepOptions): Advance {
  const { retries, timeoutMs } = readOptions(attempt, options);
  const { recorder, access } = attempt.parts;
  return withRetries(attempt, retries, (step) => {
    const inStep = (tx: Transaction) => insideStep.run({ attempt, name: step.name, holdsLocks: true }, () => fn(tx));
    const record = (value: unknown) => step.stamp({ status: "done", value: encodeValue(value, "result") });
    const send = () =>
      transact(attempt.parts, inStep, (body) =>
        access.store.recordTransaction({ halt: attempt.halt, timeoutMs, body }, record),
      );
    return step.save(() => recorder.commit(attempt.task, step.name, send));
  });
}

export function doWrite(attempt: Attempt, statements: readonly SqlStatement[]): Advance {
  const writes = statements.map(toWrite);
  return withRetries(attempt, attempt.plan.retries, (step) => {
    const record = step.stamp({ status: "done", value: null, writes });
    return step.save(() => attempt.parts.recorder.record(record));
  });
}
