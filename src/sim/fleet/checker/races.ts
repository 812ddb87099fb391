import type { Change, Rows } from "../changes.js";
import type { Job } from "../workload-settings.js";
import type { World } from "../world.js";
import type { TaskRules } from "./tasks.js";

/** A node's clock drifts from the store's while it holds a task. */
export const DRIFT_MS = 50;

/** G2, for `run.race` between a sleep and a take: the earlier event wins, and the loser takes nothing. */
export class RaceRules {
  readonly #world: World;
  readonly #tasks: TaskRules;
  /** By the task's `seq`: when its sleep ends, and which of its waits has been recorded. */
  readonly #limits = new Map<number, number>();
  readonly #winners = new Map<number, string>();
  /** When the first of each tuple was written, by its text. */
  readonly #bids = new Map<string, number>();

  constructor(world: World, tasks: TaskRules) {
    this.#world = world;
    this.#tasks = tasks;
  }

  tupleChanged({ body, writtenAt }: Rows["tuples"]): void {
    if (!this.#bids.has(body)) this.#bids.set(body, writtenAt);
  }

  stepChanged({ row, isDeleted }: Change<"steps">): void {
    const { trace, store } = this.#world;
    const task = this.#tasks.kept.get(row.task)?.row;
    if (isDeleted || task?.name !== "contest" || (row.name !== "limit" && row.name !== "bid")) return;
    if (row.wakeAt !== null) this.#limits.set(row.task, row.wakeAt);
    if (row.status !== "done") return;
    if (this.#winners.has(row.task)) trace.fail("G2", `${task.id} recorded ${row.name}, which had lost its race.`);
    this.#winners.set(row.task, row.name);
    const bidAt = this.#bids.get(JSON.stringify(["bid", (JSON.parse(task.input) as Job).ref])) ?? Infinity;
    const bidLeadMs = (this.#limits.get(row.task) ?? Infinity) - bidAt;
    const lateMs = row.name === "limit" ? bidLeadMs : -bidLeadMs;
    if (lateMs > DRIFT_MS && !store.hasClockMoved)
      trace.fail("G2", `${task.id} let ${row.name} win its race, though it came ${lateMs} ms after the other.`);
  }
}
