import { BATCH, type Job } from "../workload-settings.js";
import type { World } from "../world.js";
import { jobOf, type TaskRules } from "./tasks.js";

/** G1 and G7, for what a batch's handler is given. `TaskRules` checks that each task then gets its own outcome. */
export class BatchRules {
  readonly #world: World;
  readonly #tasks: TaskRules;

  constructor(world: World, tasks: TaskRules) {
    this.#world = world;
    this.#tasks = tasks;
  }

  /** Gives the result that each of the tasks must have if it succeeds. */
  called(ids: readonly string[], jobs: readonly Job[], pid: number): { id: string; fence: number }[] {
    const { trace } = this.#world;
    const claims = ids.map((id) => this.#tasks.beganInBatch(id, pid));
    const batch = `The batch [${ids.join()}]`;
    if (ids.length > 1) trace.count("batches of several tasks");
    if (ids.length > BATCH.max) trace.fail("G7", `${batch} is too large.`);
    if (new Set(claims.map(({ key }) => key)).size > 1) trace.fail("G7", `${batch} has more than one key.`);
    if (claims.map((claim) => jobOf(claim)?.ref).join() !== jobs.map(({ ref }) => ref).join())
      trace.fail("G1", `${batch} has the inputs of other tasks.`);
    return claims.map(({ id, fence }) => ({ id, fence }));
  }
}
