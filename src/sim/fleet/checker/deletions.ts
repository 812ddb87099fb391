import type { Change } from "../changes.js";
import { CUSTOMER_TAG } from "../workload-settings.js";
import type { World } from "../world.js";
import { originOf, type TaskRow, type TaskRules } from "./tasks.js";

type Detail = Change<"steps" | "events" | "messages" | "chunks">;

/** G7, for deletion: nothing of a deleted task remains or comes back. */
export class DeletionRules {
  readonly #world: World;
  readonly #tasks: TaskRules;
  /** By the task's `seq`: its rows in other tables. */
  readonly #details = new Map<number, Set<string>>();
  readonly #touched = new Set<number>();

  constructor(world: World, tasks: TaskRules) {
    this.#world = world;
    this.#tasks = tasks;
  }

  detailChanged(change: Detail): void {
    const { task } = change.row;
    const rows = this.#details.get(task) ?? new Set();
    this.#details.set(task, rows);
    if (change.isDeleted) return void rows.delete(labelOf(change));
    rows.add(labelOf(change));
    if (!this.#tasks.kept.has(task)) this.#touched.add(task);
  }

  checkCommit(): void {
    for (const seq of this.#touched) this.#checkGone(seq, "written after its deletion");
    this.#touched.clear();
  }

  get tagged(): TaskRow[] {
    return [...this.#tasks.kept.values()].map(({ row }) => row).filter(({ tags }) => tags?.includes(CUSTOMER_TAG));
  }

  /** A user has been told that this task is deleted. */
  acknowledged({ seq, id }: TaskRow): void {
    if (this.#tasks.kept.has(seq)) this.#world.trace.fail("G7", `${id} is still there after its deletion.`);
    this.#checkGone(seq, "left after its deletion");
  }

  #checkGone(seq: number, when: string): void {
    const [left] = this.#details.get(seq) ?? [];
    if (left) this.#world.trace.fail("G7", `Task ${seq} has ${left} ${when}.`);
  }

  /** A task that should go with one that was deleted, and has not gone yet. */
  get survivor(): TaskRow | undefined {
    const { kept, erased } = this.#tasks;
    return erased.size === 0 ? undefined : [...kept.values()].find(({ row }) => erased.has(originOf(row)))?.row;
  }
}

function labelOf({ table, row }: Detail): string {
  switch (table) {
    case "steps":
      return `the step ${row.name}`;
    case "events":
      return `the event ${row.kind} of claim ${row.fence}`;
    case "messages":
      return `message ${row.seq}`;
    case "chunks":
      return `the chunk at ${row.position}`;
  }
}
