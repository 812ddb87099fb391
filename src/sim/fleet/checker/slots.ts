import type { NodeProcess } from "../node-process.js";
import { RENDER_SLOTS } from "../workload-settings.js";
import type { World } from "../world.js";

/** A task's run, or a batch's. */
interface Holder {
  readonly signal: AbortSignal;
  readonly id?: string;
}

/** G7: a node runs the functions of no more tasks than it has slots. One that ignores its abort does not count. */
export class SlotRules {
  readonly #world: World;
  readonly #nameOf: (id: string) => string | undefined;
  readonly #running = new Set<{ readonly process: NodeProcess; readonly holder: Holder }>();

  constructor(world: World, nameOf: (id: string) => string | undefined) {
    this.#world = world;
    this.#nameOf = nameOf;
  }

  /** Runs the work of a step's function, or of a batch's handler. */
  async during(process: NodeProcess, holder: Holder, work: () => Promise<void>): Promise<void> {
    const entry = { process, holder };
    this.#running.add(entry);
    const here = [...new Set([...this.#running].flatMap((each) => (each.process === process ? each.holder : [])))];
    this.#atMost(this.#world.profile.slots, here, process);
    const renders = here.filter(({ id }) => id !== undefined && this.#nameOf(id) === "render");
    this.#atMost(RENDER_SLOTS, renders, process);
    try {
      await work();
    } finally {
      this.#running.delete(entry);
    }
  }

  #atMost(slots: number, holders: readonly Holder[], process: NodeProcess): void {
    if (holders.length <= slots) return;
    const ids = holders.filter(({ signal }) => !signal.aborted).map(({ id }) => id ?? "a batch");
    if (ids.length > slots) this.#world.trace.fail("G7", `${process.name} runs [${ids.join()}] in ${slots} slots.`);
  }
}
