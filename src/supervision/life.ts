import type { Clock } from "../base/clock.js";
import { deferred } from "../base/deferred.js";
import { formatDuration } from "../base/duration.js";
import { WatchbillError } from "../base/errors.js";
import type { Plan } from "./plan.js";
import type { ChildEvent, Ending, Running } from "./runner.js";
import type { ChildRef, Exit, SupervisorEvents } from "./types.js";
import { Watchdog } from "./watchdog.js";

export interface Observer {
  emit<Name extends ChildEvent>(name: Name, event: SupervisorEvents[Name]): void;
  onReady(): void;
  onExit(exit: Exit): void;
}

/** A thread in a native call, or a process waiting on a dead disk, outlives being killed. */
const KILL_TIMEOUT_MS = 5000;

/** One run of a child, from its start to its exit, with the deadlines that apply on the way. */
export class Life {
  readonly ref: ChildRef;
  readonly #plan: Plan;
  readonly #clock: Clock;
  readonly #observer: Observer;
  readonly #running: Running;
  readonly #over = deferred();
  #phase: "starting" | "running" | "stopping" | "killing" | "over" = "starting";
  #readyAtMs: number | undefined;
  /** Why we ended it, which says more than how it ended. */
  #verdict: Pick<Exit, "reason" | "error"> | undefined;
  /** The deadline of the current phase. */
  #deadline: Watchdog | undefined;
  #pulse: Watchdog | undefined;

  constructor(plan: Plan, clock: Clock, observer: Observer) {
    this.#plan = plan;
    this.#clock = clock;
    this.#observer = observer;
    this.#running = this.#launch();
    this.ref = { id: plan.id, pid: this.#running.pid };
    this.#setDeadline(plan.startTimeoutMs, () =>
      this.#hung(`was not ready after ${formatDuration(plan.startTimeoutMs)}`, "`startTimeout`"),
    );
  }

  get state(): "starting" | "running" | "stopping" {
    return this.#phase === "starting" || this.#phase === "running" ? this.#phase : "stopping";
  }

  /** For how long it has been ready, if it ever was. */
  get uptimeMs(): number | undefined {
    return this.#readyAtMs === undefined ? undefined : this.#clock.now() - this.#readyAtMs;
  }

  get over(): Promise<void> {
    return this.#over.promise;
  }

  send(message: unknown): boolean {
    if (this.#phase === "over" || !this.#running.send) return false;
    this.#running.send(message);
    return true;
  }

  /** Asks the child to end, and kills it if it has not after `stopTimeout`. */
  stop(): void {
    if (this.state === "stopping") return;
    this.#phase = "stopping";
    this.#verdict ??= { reason: "stopped" };
    this.#setDeadline(this.#plan.stopTimeoutMs, () => this.kill());
    this.#running.stop();
  }

  kill(): void {
    if (this.#phase === "killing" || this.#phase === "over") return;
    this.#phase = "killing";
    if (this.#verdict?.reason !== "hung") this.#verdict = { reason: "killed" };
    this.#pulse?.cancel();
    // A function has only its signal, and a last moment in which to heed it.
    this.#setDeadline(this.#running.kill ? KILL_TIMEOUT_MS : 0, () => this.#abandon());
    if (this.#running.kill) this.#running.kill();
    else this.#running.stop();
  }

  #launch(): Running {
    const { id, runner } = this.#plan;
    try {
      return runner({
        clock: this.#clock,
        ready: () => this.#ready(),
        beat: () => this.#beat(),
        message: (message) => this.#emit("message", { ...this.ref, message }),
        ended: (ending) => this.#end(ending),
        relay: (name, event) => this.#emit(name, { ...event, id: `${id}/${event.id}` }),
      });
    } catch (error) {
      queueMicrotask(() => this.#end({ reason: "crashed", error }));
      return { stop() {} };
    }
  }

  #ready(): void {
    if (this.#phase !== "starting") return;
    this.#phase = "running";
    this.#readyAtMs = this.#clock.now();
    this.#deadline?.cancel();
    const { beatTimeoutMs } = this.#plan;
    if (beatTimeoutMs !== Infinity) {
      this.#pulse = new Watchdog(this.#clock, beatTimeoutMs, () =>
        this.#hung(`sent no beat for ${formatDuration(beatTimeoutMs)}`, "`heartbeat.timeout`"),
      );
    }
    this.#emit("ready", this.ref);
    this.#beat();
    this.#observer.onReady();
  }

  #beat(): void {
    if (!this.#pulse) return;
    this.#pulse.feed();
    this.#emit("beat", { ...this.ref, timeoutMs: this.#plan.beatTimeoutMs });
  }

  #hung(what: string, option: string): void {
    const error = new WatchbillError("TIMEOUT", {
      message: `Child ${JSON.stringify(this.ref.id)} ${what}.`,
      remedy: `Find what holds it up, or raise ${option}.`,
      details: { ...this.ref },
    });
    this.#verdict = { reason: "hung", error };
    // A function gets its `stopTimeout`, since all that killing could do is let it overlap its replacement sooner.
    if (this.#running.kill) this.kill();
    else this.stop();
  }

  #abandon(): void {
    this.#running.release?.();
    this.#emit("abandoned", this.ref);
    this.#end({ reason: "crashed" });
  }

  #end(ending: Ending): void {
    if (this.#phase === "over") return;
    this.#phase = "over";
    this.#deadline?.cancel();
    this.#pulse?.cancel();
    this.#observer.onExit({ ...this.ref, ...ending, ...this.#verdict });
    this.#over.resolve();
  }

  #setDeadline(timeoutMs: number, onTimeout: () => void): void {
    this.#deadline?.cancel();
    this.#deadline = new Watchdog(this.#clock, timeoutMs, onTimeout);
  }

  /** An abandoned child may go on talking, but it no longer speaks for its id. */
  #emit<Name extends ChildEvent>(name: Name, event: SupervisorEvents[Name]): void {
    if (this.#phase !== "over") this.#observer.emit(name, event);
  }
}
