import type { Run } from "../../../definitions/run.js";
import { LAST_ROUND, REDO_STEPS } from "../workload-settings.js";
import type { World } from "../world.js";
import type { StepRules } from "./steps.js";
import { jobOf, type TaskRow, type TaskRules } from "./tasks.js";

/** G1 and G2, for `continueAsNew` and a retry from a step: no round is lost or repeated, and each has the right steps. */
export class RoundRules {
  readonly #world: World;
  readonly #tasks: TaskRules;
  readonly #steps: StepRules;

  constructor(world: World, tasks: TaskRules, steps: StepRules) {
    this.#world = world;
    this.#tasks = tasks;
    this.#steps = steps;
  }

  /** A handler has begun, with the input of this round. */
  began(run: Run, round: number): void {
    const { continuations } = this.#tasks.claimOf(run);
    if (round !== continuations)
      this.#world.trace.fail("G1", `${run.id} got the input of round ${round} in round ${continuations}.`);
  }

  taskChanged(row: TaskRow, before: TaskRow | undefined): void {
    const { trace } = this.#world;
    if (row.name === "loop" && row.state === "done" && row.continuations !== LAST_ROUND)
      trace.fail("G1", `${row.id} is done after round ${row.continuations}.`);
    if (!before || row.round === before.round) return;
    const kept = this.#steps.beginRound(row.seq, before.round).join();
    if (row.name === "redo") {
      trace.count("retries from a step");
      if (row.round > 1) trace.fail("G1", `${row.id} was retried from a step twice, for one call.`);
      if (kept !== REDO_STEPS[0]) trace.fail("G2", `${row.id} has the steps [${kept}] after its retry.`);
      return;
    }
    trace.count("rounds continued");
    if (before.state !== "running" || row.round !== before.round + 1 || jobOf(row)?.round !== row.round)
      trace.fail("G1", `${row.id} went from round ${before.round} to ${row.round}, with the input ${row.input}.`);
    if (kept !== "") trace.fail("G2", `${row.id} begins a round with the steps [${kept}].`);
  }
}
