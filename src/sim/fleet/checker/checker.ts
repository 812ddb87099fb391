import type { Claim, Outcome } from "../../../store/contract.js";
import type { Store } from "../../../store/store.js";
import { type Change, type RawChange, type Rows, type Table, toChange } from "../changes.js";
import { SINGLETON } from "../workload-settings.js";
import type { World } from "../world.js";
import { BatchRules } from "./batches.js";
import { DeletionRules } from "./deletions.js";
import { LeaseRules } from "./leases.js";
import { LimitRules } from "./limits.js";
import { MessageRules } from "./messages.js";
import { PlaceRules } from "./places.js";
import { RaceRules } from "./races.js";
import { RoundRules } from "./rounds.js";
import { SettingRules } from "./settings.js";
import { SingletonRules } from "./singletons.js";
import { SlotRules } from "./slots.js";
import { StepRules } from "./steps.js";
import { StreamRules } from "./streams.js";
import { hasEnded, TaskRules } from "./tasks.js";
import { TimingRules } from "./timing.js";
import { TupleRules } from "./tuples.js";

const HISTORY_CLAIMS = 50;

/** Checks every commit, and every answer that users and handlers get, against the guarantees. */
export class Checker {
  readonly leases: LeaseRules;
  readonly tasks: TaskRules;
  readonly steps: StepRules;
  readonly singletons: SingletonRules;
  readonly tuples: TupleRules;
  readonly messages: MessageRules;
  readonly streams: StreamRules;
  readonly rounds: RoundRules;
  readonly batches: BatchRules;
  readonly slots: SlotRules;
  readonly deletions: DeletionRules;
  readonly #places: PlaceRules;
  readonly #timing: TimingRules;
  readonly #limits: LimitRules;
  readonly #races: RaceRules;
  readonly #settings: SettingRules;
  readonly #world: World;
  readonly #refusalsInHistory = new Set<string>();

  constructor(world: World) {
    this.#world = world;
    this.leases = new LeaseRules(world);
    this.tasks = new TaskRules(world, this.leases);
    this.steps = new StepRules(world, this.tasks, this.leases);
    this.singletons = new SingletonRules(world, this.leases);
    this.tuples = new TupleRules(world);
    this.messages = new MessageRules(world, this.tasks);
    this.streams = new StreamRules(world, this.tasks, this.leases);
    this.rounds = new RoundRules(world, this.tasks, this.steps);
    this.batches = new BatchRules(world, this.tasks);
    this.slots = new SlotRules(world, (id) => this.tasks.byId(id)?.name);
    this.deletions = new DeletionRules(world, this.tasks);
    this.#places = new PlaceRules(world, this.tasks);
    this.#timing = new TimingRules(world);
    this.#limits = new LimitRules(world, this.tasks, this.leases);
    this.#races = new RaceRules(world, this.tasks);
    this.#settings = new SettingRules(world, this.leases);
    world.store.onCommit((changes, pid) => this.#committed(changes, pid));
  }

  #committed(raw: readonly RawChange[], pid: number): void {
    const { trace, processes } = this.#world;
    const who = processes.get(pid)?.name ?? "client";
    const changes = raw.map(toChange);
    changes.forEach((change, index) => {
      trace.note(who, `${change.isDeleted ? "deletes" : "writes"} ${change.table} ${raw[index]?.json}`);
      this.#changed(change, pid);
    });
    // Heartbeats are most of the commits.
    if (changes.every(({ table }) => table === "nodes")) return;
    const rowsOf = <Name extends Table>(table: Name, isDeleted = false): Rows[Name][] =>
      changes
        .filter((change) => change.table === table && change.isDeleted === isDeleted)
        .map(({ row }) => row as Rows[Name]);
    this.steps.checkCommit(
      rowsOf("steps"),
      rowsOf("ledger").filter(({ writer }) => writer !== SINGLETON),
    );
    this.tuples.checkCommit(rowsOf("steps"), rowsOf("tuples", true));
    this.tasks.checkChildrenAndOnDead(rowsOf("tasks").filter(hasEnded));
    this.#limits.checkPriorities();
    this.messages.checkCommit(rowsOf("steps"));
    this.#places.checkCommit(rowsOf("tasks").filter(({ state }) => state === "done"));
    this.deletions.checkCommit();
  }

  #changed(change: Change, pid: number): void {
    switch (change.table) {
      case "tasks": {
        const before = this.tasks.changed(change, pid);
        this.#settings.taskChanged(change.row, before);
        this.rounds.taskChanged(change.row, before);
        this.#places.taskChanged(change.row, before);
        this.#timing.taskChanged(change.row, before);
        return this.#limits.changed(change.row, before);
      }
      case "task_types":
        return this.#settings.taskTypeChanged(change.row);
      case "cascades":
        return this.tasks.cascadeChanged(change);
      case "pauses":
        return this.#settings.pauseChanged(change);
      case "steps":
        this.#races.stepChanged(change);
        this.streams.stepChanged(change);
        this.deletions.detailChanged(change);
        return this.steps.changed(change, pid);
      case "messages":
        this.deletions.detailChanged(change);
        return this.messages.changed(change);
      case "chunks":
        this.deletions.detailChanged(change);
        return this.streams.changed(change, pid);
      case "limit_overrides":
        return this.#places.overrideChanged(change);
      case "schedules":
        return this.#timing.scheduleChanged(change);
      case "nodes":
        return this.leases.changed(change);
      case "singletons":
        return this.singletons.changed(change);
      case "tuples":
        this.#races.tupleChanged(change.row);
        return this.tuples.changed(change);
      case "ledger":
        return change.row.writer === SINGLETON ? this.singletons.wrote(change.row, pid) : undefined;
      case "events":
        this.deletions.detailChanged(change);
        if (change.row.kind === "refused") this.#refusalsInHistory.add(`${change.row.task} ${change.row.fence}`);
    }
  }

  /** Wraps a node's store, to check that each refused write is already in its task's history. */
  observe(store: Store): Store {
    const refused = ({ seq, fence }: Claim): void => {
      const { trace } = this.#world;
      const task = this.tasks.kept.get(seq)?.row;
      trace.count("stale writes refused by the store");
      if (task && !this.#refusalsInHistory.has(`${seq} ${fence}`))
        trace.fail("G5", `A refusal is missing from the history of ${task.id}.`);
    };
    const checkVerdicts = (outcomes: readonly Outcome[], verdicts: readonly boolean[]): void => {
      for (const [index, { task }] of outcomes.entries()) if (!verdicts[index]) refused(task);
    };
    return {
      ...store,
      async finish(outcomes) {
        const verdicts = await store.finish(outcomes);
        checkVerdicts(outcomes, verdicts);
        return verdicts;
      },
      async finishAndClaim(outcomes, requests) {
        const result = await store.finishAndClaim(outcomes, requests);
        checkVerdicts(outcomes, result.accepted);
        return result;
      },
      async explainFailure(hold, step) {
        const explanation = await store.explainFailure(hold, step);
        if (explanation && "refused" in explanation) refused(hold);
        return explanation;
      },
    };
  }

  /** Checks the final state. Call it once all work has ended. */
  async finalCheck(): Promise<void> {
    const { store, trace } = this.#world;
    this.tasks.finalCheck();
    const isUntracked = "task not in (select seq from watchbill_tasks union select task from watchbill_pruned_tasks)";
    const [leftovers] = await store.query(`
      select (select count(*) from watchbill_waits) as waits,
        (select count(*) from watchbill_steps where ${isUntracked}) as steps,
        (select count(*) from watchbill_events where ${isUntracked}) as events,
        (select count(*) from watchbill_controls where ${isUntracked}) as controls,
        (select count(*) from watchbill_messages where ${isUntracked}) as messages,
        (select count(*) from watchbill_chunks where ${isUntracked}) as chunks,
        (select count(*) from watchbill_tags where ${isUntracked}) as tags,
        (select count(*) from watchbill_rechecks) as rechecks,
        (select count(*) from watchbill_events e where e.kind <> 'refused' and e.fence <=
          (select max(l.fence) from watchbill_events l where l.task = e.task) - ${HISTORY_CLAIMS}) as old_events,
        (select count(*) from watchbill_tuple_keys where tuple not in (select seq from watchbill_tuples)) as tuple_keys`);
    for (const [table, count] of Object.entries(leftovers ?? {})) {
      if (count !== 0) trace.fail("G7", `${Number(count)} rows of ${table} have outlived what they were for.`);
    }
  }
}
