import assert from "node:assert/strict";
import { type Cancel, type Clock, realClock } from "../../base/clock.js";
import { type Deferred, deferred } from "../../base/deferred.js";
import { positiveMs } from "../../base/duration.js";
import type { WatchbillError } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import { checkOptions, choice, countOrInfinity, invalidOption, type OptionRules } from "../../base/options.js";
import { type Random, realRandom } from "../../base/random.js";
import { backoffDelays } from "../../resilience/backoff.js";
import { Observable } from "../../resilience/observable.js";
import { ENVIRONMENT } from "../../resilience/policy.js";
import { failedToStart, gaveUp, noSuchChild, stopped, warn, warnOfUnhandledEvent } from "../errors.js";
import { ChildInstance } from "./child-instance.js";
import { type ChildSpec, toChildSpec } from "./child-spec.js";
import { RestartWindow } from "./restart-window.js";
import type { Child, ChildStatus, Exit, StopOptions, Strategy, SupervisorEvents, SupervisorOptions } from "../types.js";

/** The supervisor's record of one child. It lasts across restarts, each of which creates a new `instance`. */
interface ChildEntry {
  readonly spec: ChildSpec;
  /** True for a child listed before `start()`: if its first start fails, so does the supervisor's. */
  readonly requiredForStart: boolean;
  /** Settles when the child's first start succeeds or fails. Undefined after a success. */
  firstStart: Deferred<void> | undefined;
  instance: ChildInstance | undefined;
  /** Whether the child is waiting to be started. */
  shouldStart: boolean;
  /**
   * Whether the supervisor has decided to stop this instance. Its exit then triggers no restart, even if it crashes.
   */
  exitExpected: boolean;
  removed: boolean;
  cancelBackoff: Cancel | undefined;
  /** Consecutive exits without a stable run in between. The backoff grows with this count. */
  failures: number;
  restarts: number;
}

type EventHooks = { readonly [Name in keyof SupervisorEvents]?: (event: SupervisorEvents[Name]) => void };

export const SUPERVISOR_OPTIONS: OptionRules<SupervisorOptions> = {
  strategy: "value",
  maxRestarts: "value",
  within: "value",
  backoff: "value",
  children: "value",
  ...ENVIRONMENT,
};
/** Once a child has run for this long, its backoff is reset. */
const STABLE_MS = 10_000;

/**
 * Starts, restarts and stops a list of children.
 *
 * All decisions are synchronous. An exit updates two queues, of children to stop and of children to start, and
 * `#advance` works through them one child at a time. A second exit is therefore handled at once, even in the middle of
 * a restart. A one-for-one restart affects no sibling, and bypasses the queues.
 */
export class Supervisor extends Observable<SupervisorEvents> {
  readonly #strategy: Strategy;
  readonly #window: RestartWindow;
  readonly #delayMs: (failures: number) => number;
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #hooks: EventHooks | undefined;
  readonly #entries = new Map<string, ChildEntry>();
  readonly #started = handledDeferred();
  readonly #done = handledDeferred();
  /** Both queues are processed from the end of the array. */
  #toStop: ChildEntry[] = [];
  #toStart: ChildEntry[] = [];
  #phase: "new" | "running" | "stopping" | "stopped" = "new";
  #failure: WatchbillError | undefined;
  #doneIsWatched = false;

  /** `hooks` receive the children's events without counting as listeners, since a listener turns the warnings off. */
  constructor(options: SupervisorOptions, hooks?: EventHooks) {
    super();
    this.#hooks = hooks;
    checkOptions("supervisor", options, SUPERVISOR_OPTIONS);
    const { strategy = "one-for-one", maxRestarts = 5, within = "1m", backoff = {}, children = [] } = options;
    this.#strategy = choice("strategy", strategy, ["one-for-one", "one-for-all", "rest-for-one"]);
    this.#window = new RestartWindow(countOrInfinity("maxRestarts", maxRestarts, 0), positiveMs(within, "within"));
    this.#clock = options.clock ?? realClock;
    this.#random = options.random ?? realRandom;
    this.#delayMs = backoff === false ? () => 0 : backoffDelays(backoff, this.#random, 5000);
    if (!Array.isArray(children)) throw invalidOption("children", children, "an array");
    for (const child of children) this.#register(child);
  }

  /** Resolves after `stop`. Rejects if the supervisor gives up or cannot start, once its children have stopped. */
  get done(): Promise<void> {
    this.#doneIsWatched = true;
    return this.#done.promise;
  }

  /**
   * Starts the children in order, each once the previous one is ready.
   *
   * @throws `CHILD_FAILED` if a child exits before it is ready; the others are stopped first. `STOPPED` if `stop` is
   * called before all are ready.
   */
  start(): Promise<void> {
    if (this.#phase === "new") {
      this.#phase = "running";
      this.#toStart = [...this.#entries.values()].reverse();
      void Promise.allSettled(this.#toStart.flatMap((entry) => entry.firstStart?.promise ?? [])).then(() => {
        if (this.#phase === "running") this.#started.resolve();
      });
      this.#advance();
    } else if (this.#phase !== "running") {
      return Promise.reject(stopped("The supervisor has been stopped"));
    }
    return this.#started.promise;
  }

  /** Stops the children one at a time in reverse order, or all at once with `together`. Only a bad option throws. */
  stop(options: StopOptions = {}): Promise<void> {
    checkOptions("stop", options, { together: "boolean" });
    this.#beginShutdown(undefined);
    if (options.together) for (const { instance } of this.#entries.values()) instance?.stop();
    this.#advance();
    return this.#done.promise.catch(ignore);
  }

  /**
   * Appends a child, and resolves once it is ready. Before `start()`, it only lists the child.
   *
   * @throws `CHILD_FAILED` if its first start fails; only that child is removed. `INVALID_OPTION` for a bad option or a
   * duplicate id. `STOPPED` after `stop`.
   */
  async add(child: Child): Promise<void> {
    if (this.#phase === "stopping" || this.#phase === "stopped") throw stopped("The supervisor has been stopped");
    const entry = this.#register(child);
    if (this.#phase === "new") return;
    const firstStart = entry.firstStart?.promise;
    if (this.#strategy === "one-for-one") this.#launch(entry);
    else this.#toStart.unshift(entry);
    this.#advance();
    return firstStart;
  }

  /**
   * Stops a child and removes it from the list. Its siblings are not affected.
   *
   * @throws `NOT_FOUND` if there is no such child.
   */
  async remove(id: string): Promise<void> {
    const [parent, entry] = this.#find(id);
    await parent.#remove(entry);
  }

  async #remove(entry: ChildEntry): Promise<void> {
    const { instance } = entry;
    this.#markForStop(entry);
    entry.removed = true;
    if (instance) instance.stop();
    else this.#unregister(entry);
    this.#advance();
    await instance?.exited;
  }

  /**
   * Terminates a child by force. That counts as a crash, unless the child was already being stopped.
   *
   * @throws `NOT_FOUND` if there is no such child.
   */
  kill(id: string): void {
    const [, entry] = this.#find(id);
    entry.instance?.kill();
  }

  /** Sends a message to a child. Returns false if the child is not running; the message is not kept for a restart. */
  send(id: string, message: unknown): boolean {
    return this.#tryFind(id)?.[1].instance?.send(message) ?? false;
  }

  /** The current state of each child, in start order. */
  children(): ChildStatus[] {
    return Array.from(this.#entries.values(), ({ spec, instance, shouldStart, restarts }) => ({
      id: spec.id,
      pid: instance?.ref.pid,
      state: instance?.state ?? (shouldStart ? "waiting" : "stopped"),
      restarts,
    }));
  }

  #find(id: string): [parent: Supervisor, entry: ChildEntry] {
    const found = this.#tryFind(id);
    if (!found) throw noSuchChild(id);
    return found;
  }

  /** Finds a child by its id, or a nested supervisor's child by the path that its events have, such as `"a/b"`. */
  #tryFind(id: string): [parent: Supervisor, entry: ChildEntry] | undefined {
    const own = this.#entries.get(id);
    if (own) return [this, own];
    // An id may itself contain a slash, so every slash is tried as the separator.
    for (const { index } of String(id).matchAll(/\//g)) {
      const nested = this.#entries.get(id.slice(0, index))?.instance?.nested;
      const found = nested instanceof Supervisor && nested.#tryFind(id.slice(index + 1));
      if (found) return found;
    }
    return undefined;
  }

  #register(child: Child): ChildEntry {
    const spec = toChildSpec(
      child,
      (options) => new Supervisor({ clock: this.#clock, random: this.#random, ...options }),
    );
    if (this.#entries.has(spec.id)) throw invalidOption("id", spec.id, "each child an id of its own");
    const entry: ChildEntry = {
      spec,
      requiredForStart: this.#phase === "new",
      firstStart: handledDeferred(),
      instance: undefined,
      shouldStart: true,
      exitExpected: false,
      removed: false,
      cancelBackoff: undefined,
      failures: 0,
      restarts: 0,
    };
    this.#entries.set(spec.id, entry);
    return entry;
  }

  #unregister(entry: ChildEntry): void {
    this.#entries.delete(entry.spec.id);
    entry.firstStart?.reject(stopped(`Child ${JSON.stringify(entry.spec.id)} was stopped before it was ready`));
  }

  #markForStop(entry: ChildEntry): void {
    entry.shouldStart = false;
    entry.exitExpected = entry.instance !== undefined;
    entry.cancelBackoff?.();
    entry.cancelBackoff = undefined;
  }

  /**
   * Takes the next step in the queues: all stops come before any start. It is called again after each ready and exit.
   */
  #advance(): void {
    for (let entry = this.#toStop.at(-1); entry; entry = this.#toStop.at(-1)) {
      if (entry.instance) return entry.instance.stop();
      this.#toStop.pop();
    }
    if (this.#phase === "stopping") return this.#finishShutdown();
    for (let entry = this.#toStart.at(-1); entry; entry = this.#toStart.at(-1)) {
      if (entry.shouldStart) return entry.cancelBackoff ? undefined : this.#launch(entry);
      if (entry.instance && entry.instance.uptimeMs === undefined) return;
      this.#toStart.pop();
    }
  }

  #launch(entry: ChildEntry): void {
    const instance: ChildInstance = new ChildInstance(entry.spec, this.#clock, {
      emit: (name, event) => this.#emit(name, event),
      onReady: () => {
        this.#settleFirstStart(entry);
        this.#advance();
      },
      onExit: (exit) => {
        // Emit before clearing `instance`. If a listener calls `add` or `stop`, `#advance` then waits for this child,
        // and does not act before `#handleExit` has decided whether to restart it.
        this.#emit("exit", exit);
        entry.instance = undefined;
        this.#handleExit(entry, exit, instance.uptimeMs);
        this.#advance();
      },
    });
    entry.shouldStart = false;
    entry.instance = instance;
    this.#emit("start", instance.ref);
  }

  #settleFirstStart(entry: ChildEntry): void {
    entry.firstStart?.resolve();
    entry.firstStart = undefined;
  }

  /** Decides what follows an exit: nothing, a restart, or the supervisor's own shutdown. */
  #handleExit(entry: ChildEntry, exit: Exit, uptimeMs: number | undefined): void {
    const { restart } = entry.spec;
    if (entry.exitExpected) {
      entry.exitExpected = false;
      if (entry.removed || restart === "temporary") this.#unregister(entry);
      return;
    }
    const finished = exit.reason === "normal" && restart !== "permanent";
    if (entry.firstStart && !finished) {
      if (entry.requiredForStart) return this.#beginShutdown(failedToStart(exit));
      entry.firstStart.reject(failedToStart(exit));
      return this.#unregister(entry);
    }
    this.#settleFirstStart(entry);
    if (restart === "temporary") return this.#unregister(entry);
    // As in OTP, a nested supervisor that gave up counts as a deliberate shutdown, so a transient one is not restarted.
    if (finished || (restart === "transient" && exit.reason === "gave-up")) return;

    const stable = uptimeMs !== undefined && uptimeMs >= Math.min(STABLE_MS, this.#window.withinMs);
    entry.failures = stable ? 1 : entry.failures + 1;
    const delayMs = this.#delayMs(entry.failures);
    if (!this.#window.tryRecord(this.#clock.now(), delayMs)) return this.#beginShutdown(gaveUp(exit, this.#window));
    if (this.#strategy === "one-for-one") this.#restartAlone(entry, delayMs);
    else this.#restartGroup(entry, delayMs);
    this.#emit("restart", { id: exit.id, delayMs, restarts: ++entry.restarts });
  }

  #restartAlone(entry: ChildEntry, delayMs: number): void {
    entry.shouldStart = true;
    this.#backOff(entry, delayMs, () => this.#launch(entry));
  }

  #restartGroup(exited: ChildEntry, delayMs: number): void {
    const entries = [...this.#entries.values()];
    const group = entries.slice(this.#strategy === "one-for-all" ? 0 : entries.indexOf(exited));
    for (const entry of group) {
      const runsAgain = !entry.removed && (entry.spec.restart !== "temporary" || entry.shouldStart);
      this.#markForStop(entry);
      entry.shouldStart = runsAgain;
    }
    this.#toStop = entries.filter((entry) => entry.exitExpected);
    this.#toStart = entries.filter((entry) => entry.shouldStart).reverse();
    const first = this.#toStart.at(-1);
    assert(first, "The child that exited is itself to be restarted.");
    // Children start in order, so delaying the first delays the whole group.
    this.#backOff(first, delayMs, () => this.#advance());
  }

  /** Uses a timer even for a delay of 0. Otherwise a child that fails immediately would starve the event loop. */
  #backOff(entry: ChildEntry, delayMs: number, then: () => void): void {
    entry.cancelBackoff = this.#clock.after(delayMs, () => {
      entry.cancelBackoff = undefined;
      then();
    });
  }

  #beginShutdown(failure: WatchbillError | undefined): void {
    if (this.#phase === "stopping" || this.#phase === "stopped") return;
    this.#phase = "stopping";
    this.#failure = failure;
    this.#toStart = [];
    this.#toStop = [...this.#entries.values()];
    for (const entry of this.#toStop) this.#markForStop(entry);
  }

  #finishShutdown(): void {
    this.#phase = "stopped";
    const error = this.#failure;
    const unstarted = error ?? stopped("The supervisor was stopped before its children were ready");
    for (const entry of this.#entries.values()) entry.firstStart?.reject(unstarted);
    this.#started.reject(unstarted);
    if (!error) return this.#done.resolve();
    this.#done.reject(error);
    if (error.code !== "SUPERVISOR_GAVE_UP") return;
    if (!this.#doneIsWatched && !this.events.hasListeners("gave-up")) warn(error.message);
    this.events.emit("gave-up", { error });
  }

  #emit<Name extends keyof SupervisorEvents>(name: Name, event: SupervisorEvents[Name]): void {
    this.#hooks?.[name]?.(event);
    if (this.events.hasListeners(name)) this.events.emit(name, event);
    else warnOfUnhandledEvent(name, event);
  }
}

/** A deferred whose rejection is marked as handled, so that it cannot crash a program that never awaits it. */
function handledDeferred(): Deferred<void> {
  const result = deferred();
  result.promise.catch(ignore);
  return result;
}

/**
 * Creates a supervisor, which keeps functions, threads and processes running by restarting them, as in Erlang/OTP.
 *
 * @throws `INVALID_OPTION` for a bad or unknown option anywhere in the tree. Later, `start()` rejects with
 * `CHILD_FAILED` if a child cannot start, and `done` with `SUPERVISOR_GAVE_UP` after too many restarts.
 * @example
 * ```ts
 * import { supervisor } from "watchbill/supervision";
 *
 * const tree = supervisor({ children: [{ id: "mailer", process: "./mailer.js", heartbeat: "1s" }] });
 * process.once("SIGINT", () => void tree.stop());
 * await tree.start();
 * await tree.done;
 * ```
 */
export function supervisor(options: SupervisorOptions = {}): Supervisor {
  return new Supervisor(options);
}
