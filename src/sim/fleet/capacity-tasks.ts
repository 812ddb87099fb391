import { batch } from "../../definitions/batch.js";
import { PermanentError } from "../../definitions/errors.js";
import { limit } from "../../definitions/limit.js";
import type { TaskOptions } from "../../definitions/task-options.js";
import type { TaskRef } from "../../definitions/task-ref.js";
import type { Checker } from "./checker/checker.js";
import { RETRY_OPTIONS, taskDefiner } from "./handler-tools.js";
import type { NodeProcess } from "./node-process.js";
import { BATCH, ERRAND_NAMES, type Job, RENDER_SLOTS, SERIAL, SHARED } from "./workload-settings.js";
import type { World } from "./world.js";

export const SHARED_LIMIT = limit("api", SHARED);

/** The tasks that compete for slots and for places under limits. */
export function defineCapacityTasks(world: World, checker: Checker) {
  const { rng, trace } = world;
  const define = taskDefiner(world, checker);
  const key = (job: Job): string => job.key as string;

  const defineBatch = (name: string, options: TaskOptions<Job>): TaskRef<Job> =>
    batch<Job, unknown>(name, { ...RETRY_OPTIONS, ...BATCH, ...options }, async (jobs, { ids, signal, context }) => {
      const process = context as NodeProcess;
      trace.note(process.name, `runs ${ids.join(", ")} as a batch`);
      const results = checker.batches.called(ids, jobs, process.pid);
      await checker.slots.during(process, { signal }, () => process.work(rng.shortMs()));
      if (jobs.some(({ spoilsBatch }) => spoilsBatch)) throw new Error("One of the inputs is bad.");
      return jobs.map(({ isDoomed }, index) => (isDoomed ? new PermanentError("It cannot be done.") : results[index]));
    });

  const errands = ERRAND_NAMES.map((name) => [name, define(name, {}, (_, tools) => tools.call("errand", 100))]);

  return {
    ...(Object.fromEntries(errands) as Record<(typeof ERRAND_NAMES)[number], TaskRef<Job>>),
    bulk: defineBatch("bulk", { limit: SHARED_LIMIT }),
    bulkByKey: defineBatch("bulkByKey", { key, ...SERIAL }),
    push: define("push", { limit: SHARED_LIMIT }, (_, tools) => tools.call("push", rng.shortMs())),
    render: define("render", { limit: SHARED_LIMIT, slots: RENDER_SLOTS }, (_, tools) => tools.call("render", 500)),
    // It has no limit until a user sets one.
    fetch: define("fetch", {}, (_, tools) => tools.call("fetch", 400)),
    // It is short, so the commit that ends one task claims the next of its key.
    serial: define("serial", { key, ...SERIAL }, async (_, { run }) => {
      if (run.attempt === 1 && rng.chance(0.1)) throw new Error("Busy.");
    }),
    // It has enough steps to stay on its node through a short wait, while another task has its slot.
    pacer: define("pacer", {}, async (_, tools) => {
      await Promise.all(Array.from({ length: 16 }, (_, index) => tools.call(`prepare ${index}`, 0)));
      for (let lap = 0; lap < 3; lap++) {
        await tools.run.sleep(`rest ${lap}`, 10);
        await tools.call(`lap ${lap}`, 150);
      }
    }),
  };
}
