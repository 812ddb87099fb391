import assert from "node:assert/strict";
import type { Duration } from "../../base/duration.js";
import { checkOptions, invalidOption, label } from "../../base/options.js";
import { decodeValue, encodeValue, MAX_VALUE_BYTES, tooLarge } from "../../base/values.js";
import { backoffDelays } from "../../resilience/backoff.js";
import { type Ending, type EnqueueRequest, hasEnded, type StoredStep, type WaitTarget } from "../../store/contract.js";
import { mayFitLater } from "../../store/errors.js";
import { type ErrorData, toErrorData } from "../../definitions/error-data.js";
import { cancelled } from "../../definitions/abort-reasons.js";
import { notFound } from "../../client/not-found.js";
import type { Child, Settled } from "../../definitions/run.js";
import { withRetries } from "./retries.js";
import type { Step, StepExecutor, StepHost, Wait, WaitEvent } from "./step.js";
import { eventStep } from "./time.js";

/** The ids of all of a step's children, or all of their results, go into one record. */
const MAX_CHILDREN_BYTES = 64 * MAX_VALUE_BYTES;
const READ_BATCH = 1000;
/** A join loads results up to this size as it checks its children, and larger ones a few at a time when it is over. */
const SMALL_BYTES = 8192;
const LARGE_BATCH = 8;
/** Up to this many short children are expected to end within moments. */
const FEW_CHILDREN = 100;
/** For a parent whose children's queue is full. The wide jitter spreads out parents that were refused together. */
const FULL_QUEUE_BACKOFF = { initial: 100, max: 5000, jitter: 0.9 };

/** `run.spawn` and `run.spawnMany` */
export function spawnStep(
  host: StepHost,
  makeRequest: () => EnqueueRequest | Promise<EnqueueRequest>,
  detached: boolean,
): StepExecutor {
  const { task, definition } = host;
  const { recorder, access } = host.services;
  return withRetries(host, definition.retries, async (step) => {
    const request = { ...(await makeRequest()), parent: { seq: task.seq, detached } };
    const ids = request.tasks.map(({ id }) => id);
    const record = step.toRecord({ status: "done", value: encodeValue(ids, "the children's ids", MAX_CHILDREN_BYTES) });
    try {
      const send = () => access.store.recordSpawn(record, request);
      return await step.save(() => recorder.commit(task, step.name, send));
    } catch (error) {
      if (!mayFitLater(error)) throw error;
      // The parent is suspended, and not scheduled for a retry, so that it does not count towards the full queue.
      const wakeInMs = backoffDelays(FULL_QUEUE_BACKOFF, access.random)(task.fence);
      return step.record({ status: "waiting", value: null, failures: step.stored?.failures ?? 0, wakeInMs });
    }
  });
}

/** `run.join` */
export function joinStep(host: StepHost, children: readonly Child[], options: { timeout?: Duration }): StepExecutor {
  checkOptions("join", options, { timeout: "value" });
  if (!Array.isArray(children))
    throw invalidOption("children", children, "an array of what `spawn` or `spawnMany` gave");
  const ids = children.map((child) => label("a child's id", child?.id));
  return eventStep(
    options.timeout,
    () => null,
    (step) => new JoinWait(host, step, ids),
  );
}

class JoinWait implements Wait {
  readonly deadline: number | null;
  readonly #host: StepHost;
  readonly #step: Step;
  readonly #ids: readonly string[];
  readonly #endings = new Map<string, Ending>();
  #unfinished: readonly string[];
  /** The size of the results and errors that have been loaded. */
  #bytes = 0;

  constructor(host: StepHost, step: Step, ids: readonly string[]) {
    this.deadline = step.stored?.wakeAt ?? null;
    this.#host = host;
    this.#step = step;
    this.#ids = ids;
    this.#unfinished = ids;
  }

  target(): WaitTarget {
    return { step: this.#step.name, children: this.#unfinished };
  }

  endsSoon(): boolean {
    const isBrief = (id: string): boolean => {
      const child = this.#endings.get(id);
      if (child?.state !== "waiting" && child?.state !== "running") return false;
      return this.#host.services.knowledgeOf(child.name)?.isShort ?? false;
    };
    return this.#unfinished.length <= FEW_CHILDREN && this.#unfinished.every(isBrief);
  }

  async check(): Promise<WaitEvent | undefined> {
    const endings = await this.#read(this.#unfinished, READ_BATCH, () =>
      this.#bytes > MAX_CHILDREN_BYTES ? 0 : SMALL_BYTES,
    );
    this.#unfinished = endings.filter((ending) => !hasEnded(ending)).map(({ id }) => id);
    if (this.#unfinished.length > 0) return undefined;
    const lastEndedAt = [...this.#endings.values()].reduce((last, { endedAt }) => Math.max(last, endedAt ?? 0), 0);
    const at = Math.min(lastEndedAt, this.deadline ?? Infinity);
    return { at, seq: 0, consumes: false, record: () => this.expire() };
  }

  /** Records each child's state as of the deadline, or now if that is sooner. */
  async expire(): Promise<StoredStep> {
    const inTime = [...this.#endings.values()].filter((ending) => this.#endedInTime(ending));
    // The size is checked before large results are loaded, so that a join past the limit cannot exhaust the memory.
    const bytes = inTime.reduce((sum, ending) => sum + ending.bytes, 0);
    if (bytes > MAX_CHILDREN_BYTES) throw tooLarge("the children's results", MAX_CHILDREN_BYTES);
    const large = inTime.filter(({ value, bytes }) => value === null && bytes > 0).map(({ id }) => id);
    await this.#read(large, LARGE_BATCH, () => undefined);
    const results = this.#ids.map((id) => this.#settle(id));
    return this.#step.record({
      status: "done",
      value: encodeValue(results, "the children's results", MAX_CHILDREN_BYTES),
      failures: results.filter(({ status }) => status === "rejected").length,
    });
  }

  #endedInTime({ endedAt }: Ending): boolean {
    return endedAt !== null && endedAt <= (this.deadline ?? Infinity);
  }

  async #read(ids: readonly string[], batch: number, maxBytes: () => number | undefined): Promise<Ending[]> {
    const { task, services } = this.#host;
    const { store, calls } = services.access;
    const endings: Ending[] = [];
    for (let from = 0; from < ids.length; from += batch) {
      for (const ending of await calls.persistently(() =>
        store.readEndings(ids.slice(from, from + batch), maxBytes()),
      )) {
        endings.push(ending);
        this.#endings.set(ending.id, ending);
        this.#bytes += ending.value?.length ?? 0;
      }
    }
    // Only a child wakes its parent when it ends, so joining any other task would hang.
    const unrelated = endings.find(({ parent }) => parent !== task.seq);
    if (unrelated) throw invalidOption("children", unrelated.id, "only tasks that this task spawned");
    return endings;
  }

  #settle(id: string): Settled {
    const ending = this.#endings.get(id);
    const reject = ({ stack: _, ...reason }: ErrorData): Settled => ({ status: "rejected", id, reason });
    if (!ending) return reject(toErrorData(notFound(id)));
    if (!this.#endedInTime(ending)) return reject(JOIN_TIMED_OUT);
    if (ending.state === "cancelled") return reject(toErrorData(cancelled(id)));
    assert(ending.value !== null, "A done task has a result, and a dead one has an error.");
    const value = decodeValue(ending.value);
    return ending.state === "done" ? { status: "fulfilled", id, value } : reject(value as ErrorData);
  }
}

const JOIN_TIMED_OUT: ErrorData = {
  name: "WatchbillError",
  code: "TIMEOUT",
  message: "The child had not ended when the join timed out. It carries on.",
};
