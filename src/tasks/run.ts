import { ignore } from "../base/ignore.js";
import { withFields } from "../base/logger.js";
import { callable, refuseUnknownOptions } from "../base/options.js";
import { decodeStored } from "../base/values.js";
import type { StepKind } from "../store/contract.js";
import type { Attempt } from "./attempt.js";
import { doStep, doTransaction, doWrite, idempotencyKey } from "./doing.js";
import type { Advance } from "./journal.js";
import { PLACEMENT_OPTIONS } from "./requests.js";
import type { Child, Context, Run, RunLog, SpawnOptions, TaskRef } from "./types.js";
import { validate } from "./validate.js";
import { doJoin, doSleep, doSpawn, doWaitFor } from "./waiting.js";

/** A handler's view of its attempt. Everything is a getter: it can be destructured, and costs nothing until used. */
export class RunView implements Run {
  readonly #attempt: Attempt;

  constructor(attempt: Attempt) {
    this.#attempt = attempt;
  }

  get id(): string {
    return this.#attempt.task.id;
  }

  get attempt(): number {
    return this.#attempt.task.attempts;
  }

  get fence(): number {
    return this.#attempt.task.fence;
  }

  get version(): number {
    return this.#attempt.task.version;
  }

  get scheduledAt(): Date {
    return new Date(this.#attempt.task.scheduledAt);
  }

  get idempotencyKey(): string {
    return idempotencyKey(this.#attempt);
  }

  get signal(): AbortSignal {
    return this.#attempt.halt.signal;
  }

  get context(): Context {
    return this.#attempt.parts.context;
  }

  get meta(): unknown {
    return decodeStored(this.#attempt.task.meta);
  }

  get log(): RunLog {
    const { task, parts } = this.#attempt;
    return withFields(parts.handlerLogger, { task: task.name, id: task.id, attempt: task.attempts }) as RunLog;
  }

  get progress(): Run["progress"] {
    return (value) => this.#attempt.reportProgress(value);
  }

  get step(): Run["step"] {
    return (name, fn, options) => this.#perform(name, "step", () => doStep(this.#attempt, callable("fn", fn), options));
  }

  get transaction(): Run["transaction"] {
    return (name, fn, options) =>
      this.#perform(name, "transaction", () => doTransaction(this.#attempt, callable("fn", fn), options));
  }

  get write(): Run["write"] {
    return (name, ...statements) => this.#perform(name, "write", () => doWrite(this.#attempt, statements));
  }

  get sleep(): Run["sleep"] {
    return (name, duration) => this.#perform(name, "sleep", () => doSleep(this.#attempt, duration));
  }

  get waitFor(): Run["waitFor"] {
    return (name, pattern, options = {}) => {
      const check = (tuple: unknown): unknown => tuple && validate(options.schema, tuple, "tuple");
      return this.#perform(name, "waitFor", () => doWaitFor(this.#attempt, name, pattern, options), check);
    };
  }

  get spawn(): Run["spawn"] {
    return (
      name: string,
      task: TaskRef | string,
      ...[input, options = {}]: [input?: unknown, options?: SpawnOptions]
    ) => {
      const prepare = (): Advance => {
        refuseUnknownOptions("spawn", options, [...PLACEMENT_OPTIONS, "detached"]);
        return doSpawn(
          this.#attempt,
          () => this.#attempt.parts.requests.one(task, { ...options, input }),
          options.detached === true,
        );
      };
      return this.#perform(name, "spawn", prepare, (ids) => toChildren(ids)[0]);
    };
  }

  get spawnMany(): Run["spawnMany"] {
    return (name, task, items, options = {}) => {
      const prepare = (): Advance => {
        refuseUnknownOptions("spawnMany", options, ["detached"]);
        return doSpawn(
          this.#attempt,
          () => this.#attempt.parts.requests.many(task, items, PLACEMENT_OPTIONS),
          options.detached === true,
        );
      };
      return this.#perform(name, "spawn", prepare, toChildren);
    };
  }

  get join(): Run["join"] {
    return (name, children, options = {}) =>
      this.#perform(name, "join", () => doJoin(this.#attempt, children, options));
  }

  #perform<Value>(
    name: string,
    kind: StepKind,
    prepare: () => Advance,
    shape?: (value: unknown) => unknown,
  ): Promise<Value> {
    const recorded = this.#attempt.journal.perform(name, kind, prepare);
    const result = shape ? recorded.then(shape) : recorded;
    // A step may reject while the handler awaits another, and that must not end the host as an unhandled rejection.
    result.catch(ignore);
    return result as Promise<Value>;
  }
}

const toChildren = (ids: unknown): Child[] => (ids as string[]).map((id) => ({ id }));
