import { type Deferred, deferred } from "../../src/base/deferred.js";
import { SimulatedClock } from "../../src/base/simulated-clock.js";
import {
  type ChildContext,
  type Exit,
  type FunctionChild,
  type SupervisorOptions,
  supervisor,
} from "watchbill/supervision";

/**
 * Function children on simulated time. A test makes them crash, finish or become ready, and they log starts and stops.
 */
export class ScriptedChildren {
  readonly clock = new SimulatedClock();
  readonly exits: Exit[] = [];
  readonly contexts = new Map<string, ChildContext>();
  readonly #endings = new Map<string, Deferred<void>>();
  readonly #log: string[] = [];

  /** `stopMs` is how long the child takes to return after its signal aborts. */
  child(id: string, { stopMs = 0, ...options }: Partial<FunctionChild> & { stopMs?: number } = {}): FunctionChild {
    const run = (context: ChildContext): Promise<void> => {
      const ending = deferred();
      this.#log.push(`start ${id}`);
      this.#endings.set(id, ending);
      this.contexts.set(id, context);
      context.signal.addEventListener("abort", () => {
        this.#log.push(`stop ${id}`);
        if (stopMs === 0) ending.resolve();
        else if (stopMs !== Infinity) this.clock.after(stopMs, ending.resolve);
      });
      return ending.promise;
    };
    return { id, run, ...options };
  }

  supervisor(options: SupervisorOptions) {
    const tree = supervisor({ backoff: false, clock: this.clock, random: () => 0, ...options });
    tree.on("exit", (exit) => this.exits.push(exit));
    tree.on("gave-up", () => this.#log.push("gave-up"));
    return tree;
  }

  /** Advances the clock, and returns what has been logged since the previous call. */
  async after(durationMs = 0): Promise<string[]> {
    await this.clock.advance(durationMs);
    return this.#log.splice(0);
  }

  crash(id: string): Promise<string[]> {
    this.#endings.get(id)?.reject(new Error(`${id} broke`));
    return this.after();
  }

  finish(id: string): Promise<string[]> {
    this.#endings.get(id)?.resolve();
    return this.after();
  }

  ready(id: string): Promise<string[]> {
    this.contexts.get(id)?.ready();
    return this.after();
  }
}
