import type { Change } from "../changes.js";
import { SHARED, SHARING } from "../workload-settings.js";
import type { World } from "../world.js";
import type { TaskRow, TaskRules } from "./tasks.js";

/** `setLimit` promises to take effect within this long. */
const TAKES_EFFECT_MS = 1000;
const SERIAL_NAMES = ["serial", "bulkByKey"];
const SHARED_NAME = "api";

/** G7, for shared limits, overrides, batches and successors. These can be judged only once a commit is complete. */
export class PlaceRules {
  readonly #world: World;
  readonly #tasks: TaskRules;
  readonly #started: TaskRow[] = [];
  /** By `seq`: the place of each task's latest claim. The tasks of a batch have one together. */
  readonly #places = new Map<number, string>();
  /** When each place under the shared limit was taken, by the store's clock. */
  readonly #sharedStarts = new Map<string, number>();
  /** By the name of a task or a shared limit: each concurrency that it has had, and until when. */
  readonly #overrides = new Map<string, { concurrency: number | undefined; untilMs: number }[]>();
  #commits = 0;

  constructor(world: World, tasks: TaskRules) {
    this.#world = world;
    this.#tasks = tasks;
  }

  overrideChanged({ row, isDeleted }: Change<"limit_overrides">): void {
    const past = this.#overrides.get(row.name) ?? [{ concurrency: undefined, untilMs: Infinity }];
    for (const each of past) each.untilMs = Math.min(each.untilMs, this.#world.clock.now() + TAKES_EFFECT_MS);
    const concurrency = isDeleted ? undefined : (JSON.parse(row.allowance) as { concurrency: number }).concurrency;
    this.#overrides.set(row.name, [...past, { concurrency, untilMs: Infinity }]);
  }

  taskChanged(row: TaskRow, before: TaskRow | undefined): void {
    if (row.state !== "running" || before?.state === "running") return;
    this.#started.push(row);
    this.#places.set(row.seq, `${this.#commits} ${row.batch ?? row.id}`);
  }

  /** `done` has the tasks that the commit has completed. */
  checkCommit(done: readonly TaskRow[]): void {
    this.#commits++;
    for (const row of this.#started.splice(0)) {
      if (this.#overrides.has(row.name)) this.#checkConcurrency(row, [row.name], this.#allowed(row.name, Infinity));
      if (SERIAL_NAMES.includes(row.name)) this.#checkTurn(row);
      if (done.some(({ key }) => key !== null && key === row.key)) this.#world.trace.count("successors claimed");
      if (!SHARING.includes(row.name)) continue;
      this.#checkConcurrency(row, SHARING, this.#allowed(SHARED_NAME, SHARED.concurrency));
      this.#checkSharedThrottle(row);
    }
  }

  #allowed(name: string, declared: number): number {
    const inForce = this.#overrides.get(name)?.filter(({ untilMs }) => untilMs >= this.#world.clock.now());
    return inForce ? Math.max(...inForce.map(({ concurrency }) => concurrency ?? declared)) : declared;
  }

  #checkConcurrency({ id }: TaskRow, names: readonly string[], allowed: number): void {
    const running = this.#tasks.unfinished.filter(({ name, state }) => state === "running" && names.includes(name));
    if (new Set(running.map(({ seq }) => this.#places.get(seq))).size <= allowed) return;
    const ids = running.map((each) => each.id).join();
    this.#world.trace.fail("G7", `${id} started past a concurrency of ${allowed}: [${ids}] are running.`);
  }

  #checkTurn({ id, name, key, seq }: TaskRow): void {
    const ahead = this.#tasks.unfinished.find((other) => {
      if (other.name !== name || other.key !== key) return false;
      return other.state === "running" ? this.#places.get(other.seq) !== this.#places.get(seq) : other.seq < seq;
    });
    if (ahead)
      this.#world.trace.fail("G7", `${id} started out of its key's turn, while ${ahead.id} is ${ahead.state}.`);
  }

  #checkSharedThrottle({ id, seq, startedAt }: TaskRow): void {
    const { trace, store } = this.#world;
    const now = startedAt as number;
    this.#sharedStarts.set(this.#places.get(seq) as string, now);
    const recent = [...this.#sharedStarts.values()].filter((at) => now - at < SHARED.throttle.per);
    if (recent.length > SHARED.throttle.max && !store.hasClockMoved)
      trace.fail("G7", `${id} started past its shared throttle.`);
  }
}
