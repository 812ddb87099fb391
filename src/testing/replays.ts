import { decodeValue } from "../base/values.js";
import type { ObservedAttempt } from "../execution/test-hooks.js";
import { never } from "../execution/journal.js";
import { isTask, definitionOf } from "../definitions/definition.js";
import type { Handler, Run } from "../definitions/run.js";
import type { TaskRef } from "../definitions/task-ref.js";
import type { Task } from "../definitions/task.js";
import { validate } from "../definitions/validate.js";

const STEP_METHODS: readonly PropertyKey[] = [
  "step",
  "transaction",
  "write",
  "now",
  "sleep",
  "sleepUntil",
  "race",
  "waitFor",
  "receive",
  "spawn",
  "spawnMany",
  "join",
];

interface Replayable {
  readonly start: (input: unknown) => void;
  /** The steps that the latest pass has asked for. */
  readonly asked: Set<string>;
  /** The step after which that pass was begun. */
  cause?: string;
}

/**
 * Runs handlers again from their top, as a resume would. It does so within one attempt: a new claim would count against
 * throttles, and show in the history.
 */
export class Replays {
  /** By the attempt's signal, which is all that its `Run` and its `Attempt` have in common. */
  readonly #handlers = new WeakMap<AbortSignal, Replayable>();

  /** Makes the tasks' handlers restartable. Invalid values pass through, for the node's own checks to reject. */
  wrap(tasks: readonly TaskRef[]): readonly TaskRef[] {
    if (!Array.isArray(tasks)) return tasks;
    return [...new Set(tasks)].map((task) => {
      const handler = isTask(task) && definitionOf(task).handler;
      return handler ? (task as Task).handle(this.#restartable(handler) as never) : task;
    });
  }

  /**
   * Starts the handler again, and returns whether it did. It does not while another step is under way, which would run
   * twice.
   */
  restart(attempt: ObservedAttempt, step: string): boolean {
    const handler = this.#handlers.get(attempt.cancelToken.signal);
    if (!handler || !attempt.isOpen || attempt.journal.activeStep !== undefined) return false;
    // A handler that names its steps differently on each pass would be replayed for ever.
    if (handler.cause !== undefined && !handler.asked.has(handler.cause)) return false;
    handler.cause = step;
    handler.asked.clear();
    handler.start(validate(attempt.definition.input, decodeValue(attempt.task.input), "input"));
    return true;
  }

  #restartable(handler: Handler<unknown, unknown>): Handler<unknown, unknown> {
    return (firstInput, run) =>
      new Promise((resolve, reject) => {
        const asked = new Set<string>();
        let latest: Run;
        const start = (input: unknown): void => {
          const stepMethod =
            (method: (...args: unknown[]) => unknown) =>
            (name: string, ...rest: unknown[]): unknown => {
              // A branch of an earlier pass may still be awaiting something of its own, and must get no further.
              if (view !== latest) return never();
              asked.add(name);
              return method(name, ...rest);
            };
          const view: Run = new Proxy(run, {
            get(_, property) {
              const member = run[property as keyof Run];
              return STEP_METHODS.includes(property) ? stepMethod(member as () => unknown) : member;
            },
          });
          latest = view;
          Promise.resolve(input)
            .then((parsed) => handler(parsed, view))
            .then(
              (result) => view === latest && resolve(result),
              (error) => view === latest && reject(error),
            );
        };
        this.#handlers.set(run.signal, { start, asked });
        start(firstInput);
      });
  }
}
