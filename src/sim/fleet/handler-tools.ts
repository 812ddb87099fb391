import { StepError } from "../../definitions/errors.js";
import type { Run, StepContext, StepOptions } from "../../definitions/run.js";
import { task } from "../../definitions/task.js";
import type { TaskOptions } from "../../definitions/task-options.js";
import type { TaskRef } from "../../definitions/task-ref.js";
import type { Checker } from "./checker/checker.js";
import type { NodeProcess } from "./node-process.js";
import { type Chunk, CHUNKS_PER_STEP, type Job, RETRIES } from "./workload-settings.js";
import type { World } from "./world.js";

export const RETRY_OPTIONS = { retries: RETRIES, backoff: { initial: 100, max: 1000 } } as const;

interface CallOptions extends StepOptions {
  readonly fails?: () => boolean;
  /** Whether the step emits chunks while it works. */
  readonly emits?: boolean;
}

/** Helpers for the simulated handlers. Each reports to the checker what the handler did and saw. */
class HandlerTools {
  readonly run: Run;
  readonly process: NodeProcess;
  /** If the handler sets this, the task continues as new with it. */
  nextJob: Job | undefined;
  readonly #checker: Checker;

  constructor(run: Run, checker: Checker) {
    this.run = run;
    this.process = run.context as NodeProcess;
    this.#checker = checker;
  }

  /** A step that calls an outside service, which never gives the same answer twice. */
  call(name: string, durationMs: number, { fails, emits, ...options }: CallOptions = {}): Promise<number> {
    const { run, process } = this;
    const perform = async ({ idempotencyKey, emit }: StepContext): Promise<number> => {
      const answer = this.#checker.steps.called(run, name, idempotencyKey);
      await this.#checker.slots.during(process, run, async () => {
        if (!emits) return process.work(durationMs);
        for (let index = 0; index < CHUNKS_PER_STEP; index++) {
          await process.work(durationMs / CHUNKS_PER_STEP);
          await emit({ answer, index, fence: run.fence } satisfies Chunk);
        }
      });
      if (fails?.()) throw new Error("The service failed.");
      return answer;
    };
    return this.saw(name, run.step(name, perform, options));
  }

  /** Reports a value to the checker, which requires it to be the same on every replay. */
  async saw<Value>(what: string, pending: Promise<Value>): Promise<Value> {
    const value = await pending;
    this.#checker.steps.saw(this.run, what, value);
    return value;
  }
}

export const catchStepError = (error: unknown): "failed" | Promise<never> =>
  error instanceof StepError ? "failed" : Promise.reject(error);

/** Gives a function that defines a task. The task's result names its claim, for the checker. */
export function taskDefiner({ trace }: World, checker: Checker) {
  return (
    name: string,
    options: TaskOptions<Job>,
    handle: (job: Job, tools: HandlerTools) => Promise<unknown>,
  ): TaskRef<Job> =>
    task<Job, unknown>(name, { ...RETRY_OPTIONS, ...options }, async (job, run) => {
      const tools = new HandlerTools(run, checker);
      trace.note(tools.process.name, `runs ${run.id} under fence ${run.fence}`);
      checker.tasks.began(run, tools.process.pid);
      await handle(job, tools);
      return tools.nextJob ? run.continueAsNew(tools.nextJob) : { id: run.id, fence: run.fence };
    });
}
