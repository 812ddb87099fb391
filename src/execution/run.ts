import { withFields } from "../base/logger.js";
import { callable, checkOptions } from "../base/options.js";
import { decodeStored } from "../base/values.js";
import type { Journal } from "./journal.js";
import { PLACEMENT_OPTIONS } from "../client/requests.js";
import { joinStep, spawnStep } from "./steps/children.js";
import { functionStep, idempotencyKey } from "./steps/function.js";
import { messageResult, receiveStep } from "./steps/message.js";
import { race } from "./steps/race.js";
import { transactionStep, writeStep } from "./steps/sql.js";
import type { StepExecutor, StepHost } from "./steps/step.js";
import { nowStep, sleepStep, sleepUntilStep } from "./steps/time.js";
import { tupleResult, tupleStep } from "./steps/tuple.js";
import type { SpawnOptions } from "../definitions/enqueue-options.js";
import type { Duration } from "../base/duration.js";
import type { Message } from "../definitions/message.js";
import type { Context } from "../definitions/register.js";
import type { Child, Run, RunLog } from "../definitions/run.js";
import type { TaskRef } from "../definitions/task-ref.js";

/** What a handler can reach of its attempt. */
export interface RunHost extends StepHost {
  readonly journal: Journal;
  reportProgress(value: unknown): Promise<void>;
  continueAsNew(input: unknown): Promise<never>;
}

/** A handler's view of its attempt. Everything is a getter: it can be destructured, and costs nothing until used. */
export class RunView implements Run {
  readonly #attempt: RunHost;

  constructor(attempt: RunHost) {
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
    return this.#attempt.cancelToken.signal;
  }

  get context(): Context {
    return this.#attempt.services.context;
  }

  get meta(): unknown {
    return decodeStored(this.#attempt.task.meta);
  }

  get log(): RunLog {
    const { task, services } = this.#attempt;
    return withFields(services.handlerLogger, { task: task.name, id: task.id, attempt: task.attempts }) as RunLog;
  }

  get progress(): Run["progress"] {
    return (value) => this.#attempt.reportProgress(value);
  }

  get step(): Run["step"] {
    return (name, fn, options) =>
      this.#perform(name, "step", () => functionStep(this.#attempt, callable("fn", fn), options));
  }

  get transaction(): Run["transaction"] {
    return (name, fn, options) =>
      this.#perform(name, "transaction", () => transactionStep(this.#attempt, callable("fn", fn), options));
  }

  get write(): Run["write"] {
    return (name, ...statements) => this.#perform(name, "write", () => writeStep(this.#attempt, statements));
  }

  get now(): Run["now"] {
    return (name) => this.#perform(name, "now", () => nowStep(this.#attempt));
  }

  get sleep(): Run["sleep"] {
    return (name, duration) => this.#wait(name, "sleep", () => sleepStep(duration));
  }

  get sleepUntil(): Run["sleepUntil"] {
    return (name, date) => this.#wait(name, "sleep", () => sleepUntilStep(date));
  }

  get waitFor(): Run["waitFor"] {
    return (name, pattern, options = {}) =>
      this.#wait(
        name,
        "waitFor",
        ({ onTake }) => tupleStep(this.#attempt, pattern, options, onTake),
        (recorded) => tupleResult(recorded, options),
      );
  }

  get receive(): Run["receive"] {
    return (name: string, message: Message | string, options: { timeout?: Duration | undefined } = {}) =>
      this.#wait<never>(
        name,
        "receive",
        ({ onTake }) => receiveStep(this.#attempt, message, options, onTake),
        (recorded) => messageResult(recorded, message),
      );
  }

  get race(): Run["race"] {
    return (name, waits) => race(this.#attempt.journal, name, waits) as never;
  }

  get spawn(): Run["spawn"] {
    return (
      name: string,
      task: TaskRef | string,
      ...[input, options = {}]: [input?: unknown, options?: SpawnOptions]
    ) => {
      const prepare = (): StepExecutor => {
        checkOptions("spawn", options, { ...PLACEMENT_OPTIONS, detached: "boolean" });
        const makeRequest = () => this.#attempt.services.requests.one(task, { ...options, input });
        return spawnStep(this.#attempt, makeRequest, options.detached === true);
      };
      return this.#perform(name, "spawn", prepare, (ids) => toChildren(ids)[0]);
    };
  }

  get spawnMany(): Run["spawnMany"] {
    return (name, task, items, options = {}) => {
      const prepare = (): StepExecutor => {
        checkOptions("spawnMany", options, { detached: "boolean" });
        const makeRequest = () => this.#attempt.services.requests.many(task, items, PLACEMENT_OPTIONS);
        return spawnStep(this.#attempt, makeRequest, options.detached === true);
      };
      return this.#perform(name, "spawn", prepare, toChildren);
    };
  }

  get join(): Run["join"] {
    return (name, children, options = {}) => this.#wait(name, "join", () => joinStep(this.#attempt, children, options));
  }

  get continueAsNew(): Run["continueAsNew"] {
    return (input) => this.#attempt.continueAsNew(input);
  }

  #perform<Value>(...step: Parameters<Journal["perform"]>): Promise<Value> {
    return this.#attempt.journal.perform(...step) as Promise<Value>;
  }

  #wait<Value>(...step: Parameters<Journal["perform"]>): Promise<Value> {
    const promise = this.#attempt.journal.perform(...step);
    promise.isWait = true;
    return promise as Promise<Value>;
  }
}

const toChildren = (ids: unknown): Child[] => (ids as string[]).map((id) => ({ id }));
