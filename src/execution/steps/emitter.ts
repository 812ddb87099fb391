import { WatchbillError } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import { shield } from "../thrown-errors.js";
import type { StepHost } from "./step.js";

/** The `emit` of one run of a step's function. */
export class ChunkEmitter {
  readonly #host: StepHost;
  readonly #step: string;
  #state: "running" | "returned" | "failed" = "running";
  #hasEmitted = false;
  #refusal: unknown;

  constructor(host: StepHost, step: string) {
    this.#host = host;
    this.#step = step;
  }

  /** It throws for a bad chunk, so that a loop which does not await it stops too. */
  emit(value: unknown): Promise<void> {
    this.#hasEmitted = true;
    if (this.#state !== "running" || !this.#host.isOpen) return this.#refuseLate();
    if (this.#refusal) throw this.#refusal;
    try {
      return this.#host.stream.add(this.#step, value);
    } catch (error) {
      this.#refusal = shield(Object(error));
      throw error;
    }
  }

  /** Gives a promise, if there were chunks, for when they are stored. */
  end(state: "returned" | "failed"): Promise<void> | undefined {
    this.#state = state;
    if (!this.#hasEmitted) return undefined;
    return this.#host.stream.flush().then(() => {
      // A step that has lost a chunk must not succeed, even if it caught the error.
      if (this.#refusal && state === "returned") throw this.#refusal;
    });
  }

  /** A function that has timed out or lost its task is expected to be late. One that has returned has a mistake in it. */
  #refuseLate(): Promise<never> {
    const { task, services } = this.#host;
    const error = new WatchbillError("STREAM_CLOSED", {
      message: `Step ${JSON.stringify(this.#step)} emitted a chunk after its run was over. The chunk was dropped.`,
      remedy: "Finish emitting before the step's function returns, and stop when its `signal` aborts.",
      details: { step: this.#step },
    });
    if (this.#state === "returned")
      services.logger.warn({ task: task.name, id: task.id, step: this.#step }, error.message);
    if (this.#state === "running") this.#refusal = error;
    // Only the first late chunk is reported.
    this.#state = "failed";
    const refused = Promise.reject(shield(error));
    refused.catch(ignore);
    return refused;
  }
}
