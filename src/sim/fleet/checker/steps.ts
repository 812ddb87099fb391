import { isDeepStrictEqual } from "node:util";
import type { Run } from "../../../definitions/run.js";
import type { Change, Rows } from "../changes.js";
import { RETRIES } from "../workload-settings.js";
import type { World } from "../world.js";
import type { LeaseRules } from "./leases.js";
import type { TaskRules } from "./tasks.js";

type StepRow = Rows["steps"];

const isFinal = (step: StepRow | undefined): step is StepRow => step?.status === "done" || step?.status === "failed";
const writesLedger = ({ kind, status }: StepRow): boolean =>
  status === "done" && (kind === "transaction" || kind === "write");
const describe = (id = "", round = 0, name = ""): string => `${id} ${name}${round > 0 ? ` of round ${round}` : ""}`;
/** A sleep may seem slightly short, because clocks drift and the store counts whole milliseconds. */
const MIN_SLEEP_FRACTION = 0.99;

/** G2 to G5, for steps. */
export class StepRules {
  /** The `ref` of each task that has asked its question. */
  readonly questions = new Set<string>();
  readonly #world: World;
  readonly #tasks: TaskRules;
  readonly #leases: LeaseRules;
  /** By the task's `seq` and the step's name. */
  readonly #recorded = new Map<string, StepRow>();
  /** The finished steps that the present commit has deleted. Only the start of a new round may do that. */
  readonly #forgotten = new Set<StepRow>();
  /** This map and the next two are also keyed by the round. */
  readonly #ofPastRounds = new Map<string, StepRow>();
  readonly #seen = new Map<string, unknown>();
  readonly #sleepsBegun = new Map<string, number>();
  readonly #stepsByKey = new Map<string, string>();
  readonly #keysByStep = new Map<string, string>();
  /** The outside service answers with an index into this list of the steps that called it. */
  readonly #answers: string[] = [];

  constructor(world: World, tasks: TaskRules, leases: LeaseRules) {
    this.#world = world;
    this.#tasks = tasks;
    this.#leases = leases;
  }

  #stepKey(run: Run, name: string): string {
    const { seq, round } = this.#tasks.claimOf(run);
    return `${seq} ${round} ${name}`;
  }

  /** Call this when a step's function starts. Returns the simulated service's answer. */
  called(run: Run, name: string, idempotencyKey: string): number {
    const { trace } = this.#world;
    const { seq, round } = this.#tasks.claimOf(run);
    const step = describe(run.id, round, name);
    const recorded = this.#ofPastRounds.get(this.#stepKey(run, name)) ?? this.#recorded.get(`${seq} ${name}`);
    // A stale owner cannot know what its successor has recorded, so it may run the step again.
    if (isFinal(recorded) && recorded.fence <= run.fence)
      trace.fail("G2", `The step ${step} ran again after it was recorded.`);
    if ((this.#keysByStep.get(step) ?? idempotencyKey) !== idempotencyKey)
      trace.fail("G4", `The step ${step} got a new idempotency key.`);
    if ((this.#stepsByKey.get(idempotencyKey) ?? step) !== step)
      trace.fail("G4", `The step ${step} got another step's idempotency key.`);
    if (this.#keysByStep.has(step)) trace.count("steps that ran again");
    this.#keysByStep.set(step, idempotencyKey);
    this.#stepsByKey.set(idempotencyKey, step);
    return this.#answers.push(step) - 1;
  }

  saw(run: Run, what: string, value: unknown): void {
    const key = this.#stepKey(run, what);
    const before = this.#seen.has(key) ? this.#seen.get(key) : value;
    this.#seen.set(key, value);
    if (isDeepStrictEqual(before, value)) return;
    // A manual retry resets failed steps.
    if ((before === "failed" || value === "failed") && this.#tasks.mayBeRetried.has(run.id)) return;
    this.#world.trace.fail(
      "G2",
      `${run.id} saw ${JSON.stringify(before)} for ${what}, and on a replay ${JSON.stringify(value)}.`,
    );
  }

  beginsSleep(run: Run): void {
    const key = this.#stepKey(run, "");
    if (!this.#sleepsBegun.has(key)) this.#sleepsBegun.set(key, this.#world.clock.now());
  }

  slept(run: Run, durationMs: number): void {
    const sleptMs = this.#world.clock.now() - (this.#sleepsBegun.get(this.#stepKey(run, "")) ?? -Infinity);
    if (sleptMs + 1 < durationMs * MIN_SLEEP_FRACTION)
      this.#world.trace.fail("G2", `${run.id} slept ${Math.round(sleptMs)} of ${durationMs} ms.`);
  }

  changed({ row, isDeleted }: Change<"steps">, pid: number): void {
    const { trace } = this.#world;
    const key = `${row.task} ${row.name}`;
    const before = this.#recorded.get(key);
    const history = this.#tasks.kept.get(row.task);
    const step = describe(history?.row.id, history?.row.round, row.name);
    if (isDeleted) {
      if (row.status !== "done") this.#recorded.delete(key);
      else if (history) this.#forgotten.add(row);
      return;
    }
    this.#recorded.set(key, row);
    const task = history?.row;
    if (
      task?.state !== "running" ||
      task.fence !== row.fence ||
      task.owner !== row.node ||
      pid !== this.#leases.pidOf(task.owner)
    ) {
      trace.fail("G5", `The step ${step} was recorded by ${row.node}, which does not hold the task.`);
    }
    if (isFinal(before)) trace.fail("G2", `The step ${step} was recorded twice.`);
    if (row.failures > RETRIES + 1) trace.fail("G7", `The step ${step} has failed ${row.failures} times.`);
    if (row.status !== "done" || !history) return;
    history.crashes = 0;
    if (row.kind === "step" && this.#answers[Number(row.value)] !== step)
      trace.fail("G4", `The step ${step} has a result that it never gave.`);
  }

  /** A task has begun a new round. Gives the names of the steps that it still has. */
  beginRound(seq: number, pastRound: number): string[] {
    for (const row of this.#forgotten) {
      if (row.task !== seq) continue;
      this.#forgotten.delete(row);
      this.#ofPastRounds.set(`${seq} ${pastRound} ${row.name}`, row);
      this.#recorded.delete(`${seq} ${row.name}`);
    }
    return [...this.#recorded.values()].filter(({ task }) => task === seq).map(({ name }) => name);
  }

  /** In one commit, the ledger's new rows must be those of the steps that it records. */
  checkCommit(steps: readonly StepRow[], entries: readonly Rows["ledger"][]): void {
    for (const { task, name } of this.#forgotten) {
      const history = this.#tasks.kept.get(task);
      if (history?.endings.size === 0)
        this.#world.trace.fail("G2", `The record of the step ${history.row.id} ${name} was deleted.`);
    }
    this.#forgotten.clear();
    const recorded = steps
      .filter(writesLedger)
      .map(({ task, name, fence }) => `${this.#tasks.kept.get(task)?.row.id} ${name} ${fence}`);
    const written = entries.map(({ writer, step, fence }) => `${writer} ${step} ${fence}`);
    if (isDeepStrictEqual(recorded.sort(), written.sort())) return;
    this.#world.trace.fail("G3", `One commit wrote [${written.join(", ")}], but recorded [${recorded.join(", ")}].`);
  }
}
