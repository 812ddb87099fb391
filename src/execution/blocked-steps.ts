import { EarliestTimer } from "../base/earliest-timer.js";
import type { Unsubscribe } from "../base/emitter.js";
import type { StoredStep } from "../store/contract.js";
import { PendingWaits } from "./pending-waits.js";
import type { StepCall } from "./step-call.js";
import type { Pause, StepHost, Wait } from "./steps/step.js";

interface BlockedStepsListener {
  /** A call can go on. It is told at once, before the promise from `pause` or `wait` settles. */
  onUnblocked(call: StepCall, block: Pause | Wait): void;
  /** A timer has fired or a poll is due, so some call may be able to go on. */
  onWake(): void;
}

/** The steps of one run that can do nothing but wait, with the timer and the polling that end them while it is open. */
export class BlockedSteps {
  readonly calls = new Map<StepCall, Pause | Wait>();
  readonly waits: PendingWaits;
  readonly #host: StepHost;
  readonly #listener: BlockedStepsListener;
  readonly #pauses = new Map<StepCall, { readonly pause: Pause; readonly resume: () => void }>();
  #timer: EarliestTimer | undefined;
  #stopPolling: Unsubscribe | undefined;

  constructor(host: StepHost, listener: BlockedStepsListener) {
    this.#host = host;
    this.#listener = listener;
    this.waits = new PendingWaits(host);
  }

  /** Resolves only if its time comes while the attempt is open. Otherwise a later attempt takes the step up. */
  pause(call: StepCall, pause: Pause): Promise<void> {
    this.calls.set(call, pause);
    return new Promise((resume) => this.#pauses.set(call, { pause, resume }));
  }

  wait(call: StepCall, wait: Wait): Promise<StoredStep> {
    this.calls.set(call, wait);
    return new Promise((resolve) => {
      const settle = (outcome: Promise<StoredStep>): void => {
        this.#unblock(call, wait);
        resolve(outcome);
      };
      this.waits.add({ call, wait, settle });
    });
  }

  /** Call when the task is not suspended although steps are blocked. Ends the pauses that are due, and watches the rest. */
  watch(): void {
    const { task, services } = this.#host;
    const { clock } = services.access;
    const now = this.#host.storeNow();
    const waits = this.waits.awaited.map(({ wait }) => wait);
    let nextAt = waits.reduce((earliest, { deadline }) => Math.min(earliest, deadline ?? Infinity), Infinity);
    for (const [call, { pause, resume }] of this.#pauses) {
      if (pause.until > now) nextAt = Math.min(nextAt, pause.until);
      else {
        this.#pauses.delete(call);
        this.#unblock(call, pause);
        resume();
      }
    }
    if (nextAt < Infinity)
      (this.#timer ??= new EarliestTimer(clock, () => this.#listener.onWake())).fireBy(clock.now() + nextAt - now);
    if (!waits.some((wait) => "check" in wait)) return;
    this.#stopPolling ??= services.waits.watch(task, () => {
      this.waits.expireChecks();
      this.#listener.onWake();
    });
  }

  stop(): void {
    this.waits.stop();
    this.#timer?.cancel();
    this.#stopPolling?.();
  }

  #unblock(call: StepCall, block: Pause | Wait): void {
    this.calls.delete(call);
    if (this.calls.size === 0) {
      this.#stopPolling?.();
      this.#stopPolling = undefined;
    }
    this.#listener.onUnblocked(call, block);
  }
}
