import { decodeValue } from "../base/values.js";
import type { Attempt } from "../tasks/attempt.js";
import { never } from "../tasks/journal.js";
import { isTask, planOf } from "../tasks/plan.js";
import type { Handler, Run, Task, TaskRef } from "../tasks/types.js";
import { validate } from "../tasks/validate.js";

const STEP_METHODS: readonly PropertyKey[] = [
  "step",
  "transaction",
  "write",
  "sleep",
  "waitFor",
  "spawn",
  "spawnMany",
  "join",
];

/**
 * Runs handlers again from their top, as a resume would. It does so within one attempt: a new claim would count against
 * throttles, and show in the history.
 */
export class Replays {
  /** By the attempt's signal, which is all that its `Run` and its `Attempt` have in common. */
  readonly #restarts = new WeakMap<AbortSignal, (input: unknown) => void>();

  /** What is not a list of tasks with handlers is left for the node to refuse. */
  wrap(tasks: readonly TaskRef[]): readonly TaskRef[] {
    if (!Array.isArray(tasks)) return tasks;
    return [...new Set(tasks)].map((task) => {
      const handler = isTask(task) && planOf(task).handler;
      return handler ? (task as Task).handle(this.#restartable(handler) as never) : task;
    });
  }

  /** Says whether it did. It leaves a handler alone while another of its steps is under way, which would run twice. */
  restart(attempt: Attempt): boolean {
    const restart = this.#restarts.get(attempt.signal);
    if (!restart || !attempt.isOpen || attempt.journal.activeStep !== undefined) return false;
    attempt.journal.rewind();
    restart(validate(attempt.plan.input, decodeValue(attempt.task.input), "input"));
    return true;
  }

  #restartable(handler: Handler<unknown, unknown>): Handler<unknown, unknown> {
    return (firstInput, run) =>
      new Promise((resolve, reject) => {
        let latest: Run;
        const start = (input: unknown): void => {
          // A branch of an earlier pass may still be awaiting something of its own, and must get no further.
          const view: Run = new Proxy(run, {
            get: (_, property) =>
              view !== latest && STEP_METHODS.includes(property) ? never : run[property as keyof Run],
          });
          latest = view;
          Promise.resolve(input)
            .then((parsed) => handler(parsed, view))
            .then(
              (result) => view === latest && resolve(result),
              (error) => view === latest && reject(error),
            );
        };
        this.#restarts.set(run.signal, start);
        start(firstInput);
      });
  }
}
