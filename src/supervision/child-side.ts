import { type Cancel, type Clock, every } from "../base/clock.js";
import { Emitter } from "../base/emitter.js";
import { WatchbillError } from "../base/errors.js";
import type { Manners, Reports } from "./runner.js";
import type { ChildContext } from "./types.js";

export type Uplink = Pick<Reports, "ready" | "beat" | "message">;

const MAX_UNHEARD = 1000;

/** The child's end of the relationship. It is the same for a function, in a thread and in a process. */
export class ChildSide {
  readonly context: ChildContext;
  readonly #controller = new AbortController();
  readonly #inbox = new Emitter<{ message: unknown }>();
  readonly #unheard: unknown[] = [];
  readonly #cancelBeats: Cancel | undefined;

  constructor(uplink: Uplink, { beatEveryMs }: Manners, clock: Clock) {
    if (beatEveryMs !== undefined) this.#cancelBeats = every(clock, beatEveryMs, () => uplink.beat());
    this.context = {
      signal: this.#controller.signal,
      ready: () => uplink.ready(),
      beat: () => {
        this.stopBeating();
        uplink.beat();
      },
      send: (message) => uplink.message(message),
      onMessage: (listener) => {
        const unsubscribe = this.#inbox.on("message", listener);
        for (const message of this.#unheard.splice(0)) this.deliver(message);
        return unsubscribe;
      },
    };
  }

  deliver(message: unknown): void {
    if (this.#inbox.hasListeners("message")) this.#inbox.emit("message", message);
    else if (this.#unheard.push(message) > MAX_UNHEARD) this.#unheard.shift();
  }

  askToStop(): void {
    this.#controller.abort(
      new WatchbillError("STOPPED", { message: "The supervisor is stopping this child.", remedy: "Return promptly." }),
    );
  }

  /** Rejects with what `run` threw, unless that is only the echo of being asked to stop. */
  async run(run: () => unknown): Promise<void> {
    const { signal } = this.#controller;
    try {
      await run();
    } catch (error) {
      // Node's own functions wrap the reason in an AbortError.
      const echo = error === signal.reason || (error instanceof Error && error.cause === signal.reason);
      if (!(signal.aborted && echo)) throw error;
    } finally {
      this.stopBeating();
    }
  }

  stopBeating(): void {
    this.#cancelBeats?.();
  }
}
