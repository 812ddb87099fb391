import type { Change, Rows } from "../changes.js";
import type { NodeProcess } from "../node-process.js";
import type { World } from "../world.js";
import type { LeaseRules } from "./leases.js";

interface Instance {
  readonly process: NodeProcess;
  readonly signal: AbortSignal;
  readonly fence: number;
}

/** G5, for a singleton: one runs at a time unless it is frozen, and only the latest can write. */
export class SingletonRules {
  readonly #world: World;
  readonly #leases: LeaseRules;
  readonly #instances: Instance[] = [];
  #post: Rows["singletons"] | undefined;

  constructor(world: World, leases: LeaseRules) {
    this.#world = world;
    this.#leases = leases;
  }

  /** Those that have not been told to stop, and are able to run. */
  get #active(): Instance[] {
    return this.#instances.filter(({ process, signal }) => !signal.aborted && process.main.state === "running");
  }

  get isRunning(): boolean {
    return this.#active.length > 0;
  }

  started(process: NodeProcess, signal: AbortSignal, fence: number): void {
    const { trace } = this.#world;
    const [rival] = this.#active;
    trace.note(process.name, `runs the singleton under fence ${fence}`);
    trace.count("singleton terms");
    if (rival) trace.fail("G5", `The singleton started on ${process.name} while it ran on ${rival.process.name}.`);
    if (this.#instances.some((other) => other.fence === fence))
      trace.fail("G5", `The singleton got fence ${fence} twice.`);
    this.#instances.push({ process, signal, fence });
  }

  changed({ row }: Change<"singletons">): void {
    this.#post = row;
  }

  wrote({ fence }: Rows["ledger"], pid: number): void {
    if (fence === this.#post?.fence && pid === this.#leases.pidOf(this.#post.owner)) return;
    this.#world.trace.fail("G5", `The singleton wrote under fence ${fence}, after that term had ended.`);
  }
}
