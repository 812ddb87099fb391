import { createHash } from "node:crypto";
import { encodeValue } from "../../base/values.js";
import { timeout } from "../../resilience/timeout.js";
import type { StepContext, StepOptions } from "../../definitions/run.js";
import { ChunkEmitter } from "./emitter.js";
import { readStepOptions, withRetries } from "./retries.js";
import { withoutBlockedTime } from "./step-clock.js";
import { insideStep, type StepExecutor, type StepHost } from "./step.js";

/** Letters and digits, whatever the names are made of, so that it fits in any header. */
export function idempotencyKey({ task }: Pick<StepHost, "task">, step?: string): string {
  return createHash("sha256")
    .update(JSON.stringify(task.round === 0 ? [task.name, task.id, step] : [task.name, task.id, step, task.round]))
    .digest("hex")
    .slice(0, 32);
}

/** `run.step` */
export function functionStep(host: StepHost, fn: (step: StepContext) => unknown, options?: StepOptions): StepExecutor {
  const { retries, timeoutMs } = readStepOptions(host, options);
  return withRetries(host, retries, async (step) => {
    const { name } = step;
    if (host.openedStream) {
      await host.openedStream.beginRun(name);
      host.cancelToken.throwIfCancelled();
    }
    const emitter = new ChunkEmitter(host, name);
    const call = (source: { readonly signal: AbortSignal }): Promise<unknown> =>
      insideStep.run({ host, name }, () => {
        const context = new LazyContext(host, name, source, emitter);
        return host.task.retriedFence === null ? fn(context) : reportingEarlyThrow(host, name, () => fn(context));
      });
    let value: unknown;
    try {
      value = await (timeoutMs
        ? timeout(timeoutMs, { clock: withoutBlockedTime(host.services.access.clock) }).execute(
            call,
            host.cancelToken.signal,
          )
        : call(host.cancelToken));
    } catch (error) {
      await emitter.end("failed");
      throw error;
    }
    const storing = emitter.end("returned");
    if (storing) await storing;
    return step.record({ status: "done", value: encodeValue(value, "result") });
  });
}

/** `failuresToRerun` must know whether a step failed in a call to something, or merely checked earlier results. */
function reportingEarlyThrow(host: StepHost, name: string, call: () => unknown): Promise<unknown> {
  let result: Promise<unknown>;
  try {
    result = Promise.resolve(call());
  } catch (error) {
    result = Promise.reject(error);
  }
  // The race rejects only if `result` has rejected already.
  Promise.race([result, Promise.resolve()]).catch(() => host.onThrewAtOnce(name));
  return result;
}

/**
 * An idempotency key and a signal each cost more than the rest of a step, and many steps use neither. They are own properties,
 * so that spreading the context copies them. Their getters are shared, because V8 keeps a new getter among its old objects,
 * where it would hold the whole attempt in memory until the next full collection.
 */
class LazyContext implements StepContext {
  static readonly #GETTERS = {
    idempotencyKey: {
      enumerable: true,
      get(this: LazyContext) {
        return idempotencyKey(this.#host, this.#name);
      },
    },
    signal: {
      enumerable: true,
      get(this: LazyContext) {
        return this.#source.signal;
      },
    },
  };

  declare readonly idempotencyKey: string;
  declare readonly signal: AbortSignal;
  readonly emit: StepContext["emit"];
  readonly #host: StepHost;
  readonly #name: string;
  readonly #source: { readonly signal: AbortSignal };

  constructor(host: StepHost, name: string, source: { readonly signal: AbortSignal }, emitter: ChunkEmitter) {
    this.#host = host;
    this.#name = name;
    this.#source = source;
    this.emit = (value) => emitter.emit(value);
    Object.defineProperty(this, "idempotencyKey", LazyContext.#GETTERS.idempotencyKey);
    Object.defineProperty(this, "signal", LazyContext.#GETTERS.signal);
  }
}
