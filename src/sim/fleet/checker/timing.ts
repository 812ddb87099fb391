import type { Change } from "../changes.js";
import { DEBOUNCE } from "../workload-settings.js";
import type { World } from "../world.js";
import { jobOf, type TaskRow } from "./tasks.js";

/** G1, for when tasks are made and start: a schedule ticks only while it exists, and a debounced task waits. */
export class TimingRules {
  readonly #world: World;
  readonly #schedules = new Set<string>();

  constructor(world: World) {
    this.#world = world;
  }

  scheduleChanged({ row, isDeleted }: Change<"schedules">): void {
    if (isDeleted) this.#schedules.delete(row.id);
    else this.#schedules.add(row.id);
  }

  taskChanged(row: TaskRow, before: TaskRow | undefined): void {
    const { trace, store } = this.#world;
    if (row.name === "report" && !before) {
      trace.count("ticks of schedules set at run time");
      if (!this.#schedules.has(jobOf(row)?.key ?? "")) trace.fail("G1", `${row.id} was made without a schedule.`);
    }
    if (row.name !== "refresh" || !jobOf(row)?.isDebounced || store.hasClockMoved) return;
    const dueAt = Math.min(store.now() + DEBOUNCE.wait, row.createdAt + DEBOUNCE.maxWait);
    if (row.input !== before?.input && row.scheduledAt !== dueAt)
      trace.fail("G1", `The debounced ${row.id} is due at ${row.scheduledAt}, not at ${dueAt}.`);
    if (row.state === "running" && store.now() < row.scheduledAt)
      trace.fail("G1", `The debounced ${row.id} started before its wait was over.`);
  }
}
