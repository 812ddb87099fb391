import type { Clock } from "../../base/clock.js";
import { Emitter, type Unsubscribe } from "../../base/emitter.js";
import { WatchbillError } from "../../base/errors.js";
import { isThenable } from "../../base/is-thenable.js";
import type { LeaderContext } from "../types.js";

/** How long leaving waits for aborted work. Without a limit, work that ignores its signal would hang the program. */
const CLEAN_UP_MS = 5000;

/** Runs the functions given to `whileLeader`, once in each term, and knows which of them have not yet returned. */
export class LeaderWork {
  readonly #clock: Clock;
  readonly #onError: (error: unknown) => void;
  readonly #events: Emitter<{ began: LeaderContext; idle: undefined }>;
  #current: { readonly controller: AbortController; readonly term: number } | undefined;
  #changes = 0;
  #running = 0;

  constructor(clock: Clock, onError: (error: unknown) => void) {
    this.#clock = clock;
    this.#onError = onError;
    this.#events = new Emitter(onError);
  }

  add(work: (context: LeaderContext) => unknown): Unsubscribe {
    const stopped = new AbortController();
    const begin = ({ signal, term }: LeaderContext): void =>
      void this.#run(work, { signal: AbortSignal.any([signal, stopped.signal]), term });
    const stop = this.#events.on("began", begin);
    if (this.#current) begin({ signal: this.#current.controller.signal, term: this.#current.term });
    return () => {
      stop();
      stopped.abort();
    };
  }

  /** Aborts the work of the current term, if any. Given a `term`, it then starts the work again. */
  changeTerm(term: number | undefined): void {
    const ended = this.#current;
    const change = ++this.#changes;
    this.#current = undefined;
    ended?.controller.abort(
      new WatchbillError("NO_QUORUM", {
        message: "This member is no longer the leader.",
        remedy: "Stop the leader's work. It is started again if this member leads again.",
      }),
    );
    // A listener to the abort may have made this member leave, which is a later change.
    if (term === undefined || change !== this.#changes) return;
    const controller = new AbortController();
    this.#current = { controller, term };
    this.#events.emit("began", { signal: controller.signal, term });
  }

  /** Calls `then` with true once no work is running, which may be at once, or with false after `CLEAN_UP_MS`. */
  whenIdle(then: (isIdle: boolean) => void): void {
    if (this.#running === 0) return then(true);
    const finish = (isIdle: boolean): void => {
      stopListening();
      cancelTimer();
      then(isIdle);
    };
    const stopListening = this.#events.on("idle", () => finish(true));
    const cancelTimer = this.#clock.after(CLEAN_UP_MS, () => {
      const message = `The work of \`whileLeader\` was still running ${CLEAN_UP_MS / 1000} s after its signal aborted.`;
      this.#onError(new WatchbillError("TIMEOUT", { message, remedy: "Return sooner: leaving waits no longer." }));
      finish(false);
    });
  }

  async #run(work: (context: LeaderContext) => unknown, context: LeaderContext): Promise<void> {
    if (context.signal.aborted) return;
    this.#running++;
    try {
      const result = work(context);
      if (isThenable(result)) await result;
    } catch (error) {
      // Throwing is a normal way to stop after an abort, so it is not reported.
      if (!context.signal.aborted) this.#onError(error);
    } finally {
      if (--this.#running === 0) this.#events.emit("idle", undefined);
    }
  }
}
