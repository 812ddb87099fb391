import type { Cancel, Clock } from "../base/clock.js";

/** A task that ends sooner than this causes no extra heartbeat, which would compete with the task's own writes. */
const BRIEF_TASK_MS = 50;

/** Decides on the main thread when heartbeats are quick: while the node holds tasks, so that those move sooner. */
export class QuickHeartbeats {
  readonly #clock: Clock;
  readonly #holdsTasks: () => boolean;
  readonly #announce: (areQuick: boolean) => void;
  #areQuick = false;
  #cancelTimer: Cancel | undefined;

  constructor(clock: Clock, holdsTasks: () => boolean, announce: (areQuick: boolean) => void) {
    this.#clock = clock;
    this.#holdsTasks = holdsTasks;
    this.#announce = announce;
  }

  taskStarted(): void {
    if (this.#areQuick) return;
    this.#cancelTimer ??= this.#clock.after(BRIEF_TASK_MS, () => {
      this.#cancelTimer = undefined;
      this.#set(this.#holdsTasks());
    });
  }

  heartbeatCommitted(): void {
    if (!this.#holdsTasks()) this.#set(false);
  }

  /** Call when the heartbeat thread has ended. A new one begins with slow heartbeats. */
  reset(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    this.#areQuick = false;
  }

  #set(areQuick: boolean): void {
    if (areQuick === this.#areQuick) return;
    this.#areQuick = areQuick;
    this.#announce(areQuick);
  }
}
