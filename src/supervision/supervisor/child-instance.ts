import type { Clock } from "../../base/clock.js";
import { deferred } from "../../base/deferred.js";
import { formatDuration } from "../../base/duration.js";
import { WatchbillError } from "../../base/errors.js";
import type { ChildSpec } from "./child-spec.js";
import type { ChildEvent, RunnerExit, ChildHandle } from "../runners/runner.js";
import type { ChildRef, Exit, SupervisorEvents } from "../types.js";
import { Watchdog } from "./watchdog.js";

export interface InstanceObserver {
  emit<Name extends ChildEvent>(name: Name, event: SupervisorEvents[Name]): void;
  onReady(): void;
  onExit(exit: Exit): void;
}

/**
 * How long to wait for an exit after a kill. A thread in a native call, or a process stuck on disk I/O, may not exit.
 */
const KILL_TIMEOUT_MS = 5000;
/** A module whose top level runs for this long without a pause is taken to be a plain script that is at work. */
const BLOCKING_SCRIPT_MS = 2000;

/** One run of a child, from start to exit, with its start, heartbeat and stop timeouts. A restart creates a new one. */
export class ChildInstance {
  readonly ref: ChildRef;
  readonly #spec: ChildSpec;
  readonly #clock: Clock;
  readonly #observer: InstanceObserver;
  readonly #handle: ChildHandle;
  readonly #exited = deferred();
  #phase: "starting" | "running" | "stopping" | "killing" | "exited" = "starting";
  #readyAtMs: number | undefined;
  #isEvaluating = false;
  /** Set when the supervisor ends the child. It overrides the runner's reason: "hung" tells more than "crashed". */
  #exitOverride: Pick<Exit, "reason" | "error"> | undefined;
  /** The timeout of the current phase: starting, stopping or killing. */
  #deadline: Watchdog | undefined;
  #heartbeatWatchdog: Watchdog | undefined;

  constructor(spec: ChildSpec, clock: Clock, observer: InstanceObserver) {
    this.#spec = spec;
    this.#clock = clock;
    this.#observer = observer;
    this.#handle = this.#launch();
    this.ref = { id: spec.id, pid: this.#handle.pid };
    this.#setDeadline(spec.startTimeoutMs, () =>
      this.#onHang(`was not ready after ${formatDuration(spec.startTimeoutMs)}`, "`startTimeout`"),
    );
  }

  get state(): "starting" | "running" | "stopping" {
    return this.#phase === "starting" || this.#phase === "running" ? this.#phase : "stopping";
  }

  /** The time since the child became ready. Undefined if it never did. */
  get uptimeMs(): number | undefined {
    return this.#readyAtMs === undefined ? undefined : this.#clock.now() - this.#readyAtMs;
  }

  get nested(): object | undefined {
    return this.#handle.nested;
  }

  get exited(): Promise<void> {
    return this.#exited.promise;
  }

  send(message: unknown): boolean {
    if (this.#phase === "exited" || !this.#handle.send) return false;
    this.#handle.send(message);
    return true;
  }

  /** Asks the child to exit, and kills it if it is still running after `stopTimeout`. */
  stop(): void {
    if (this.state === "stopping") return;
    this.#phase = "stopping";
    this.#exitOverride ??= { reason: "stopped" };
    this.#setDeadline(this.#spec.stopTimeoutMs, () => this.kill());
    this.#handle.stop();
  }

  kill(): void {
    if (this.#phase === "killing" || this.#phase === "exited") return;
    this.#phase = "killing";
    if (this.#exitOverride?.reason !== "hung") this.#exitOverride = { reason: "killed" };
    this.#heartbeatWatchdog?.cancel();
    // A function cannot be killed. Abort its signal, and abandon it unless it returns before the next timer fires.
    this.#setDeadline(this.#handle.kill ? KILL_TIMEOUT_MS : 0, () => this.#abandon());
    if (this.#handle.kill) this.#handle.kill();
    else this.#handle.stop();
  }

  #launch(): ChildHandle {
    const { id, runner } = this.#spec;
    try {
      return runner({
        clock: this.#clock,
        ready: () => this.#ready(),
        evaluating: () => this.#onEvaluating(),
        beat: () => this.#beat(),
        message: (message) => this.#emit("message", { ...this.ref, message }),
        ended: (exit) => this.#end(exit),
        relay: (name, event) => this.#emit(name, { ...event, id: `${id}/${event.id}` }),
      });
    } catch (error) {
      queueMicrotask(() => this.#end({ reason: "crashed", error }));
      return { stop() {} };
    }
  }

  #onEvaluating(): void {
    if (this.#phase !== "starting") return;
    this.#isEvaluating = true;
    this.#setDeadline(BLOCKING_SCRIPT_MS, () => this.#ready());
  }

  #ready(): void {
    if (this.#phase !== "starting") return;
    this.#phase = "running";
    this.#readyAtMs = this.#clock.now();
    this.#deadline?.cancel();
    const { heartbeatTimeoutMs } = this.#spec;
    if (heartbeatTimeoutMs !== Infinity) {
      this.#heartbeatWatchdog = new Watchdog(this.#clock, heartbeatTimeoutMs, () =>
        this.#onHang(`sent no heartbeat for ${formatDuration(heartbeatTimeoutMs)}`, "`heartbeat.timeout`"),
      );
    }
    this.#emit("ready", this.ref);
    this.#beat();
    this.#observer.onReady();
  }

  #beat(): void {
    if (!this.#heartbeatWatchdog) return;
    this.#heartbeatWatchdog.feed();
    this.#emit("beat", { ...this.ref, timeoutMs: this.#spec.heartbeatTimeoutMs });
  }

  #onHang(what: string, option: string): void {
    const error = new WatchbillError("TIMEOUT", {
      message: `Child ${JSON.stringify(this.ref.id)} ${what}.`,
      remedy: `Find out what blocks it, or raise ${option}.`,
      details: { ...this.ref },
    });
    this.#exitOverride = { reason: "hung", error };
    // A hung function is stopped, and so gets its `stopTimeout`. Killing would only abandon it sooner, and make it more
    // likely to overlap its replacement.
    if (this.#handle.kill) this.kill();
    else this.stop();
  }

  #abandon(): void {
    this.#handle.detach?.();
    this.#emit("abandoned", this.ref);
    this.#end({ reason: "crashed" });
  }

  #end(exit: RunnerExit): void {
    if (this.#phase === "exited") return;
    // A plain script may call `process.exit` before it could report that it is ready. It did start.
    if (this.#isEvaluating && exit.error === undefined) this.#ready();
    this.#phase = "exited";
    this.#deadline?.cancel();
    this.#heartbeatWatchdog?.cancel();
    this.#observer.onExit({ ...this.ref, ...exit, ...this.#exitOverride });
    this.#exited.resolve();
  }

  #setDeadline(timeoutMs: number, onTimeout: () => void): void {
    this.#deadline?.cancel();
    this.#deadline = new Watchdog(this.#clock, timeoutMs, onTimeout);
  }

  /** Drops events after the exit. An abandoned child can still send them, but its id now belongs to its replacement. */
  #emit<Name extends ChildEvent>(name: Name, event: SupervisorEvents[Name]): void {
    if (this.#phase !== "exited") this.#observer.emit(name, event);
  }
}
