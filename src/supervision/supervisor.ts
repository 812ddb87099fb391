import { type Cancel, type Clock, realClock } from "../base/clock.js";
import { type Deferred, deferred } from "../base/deferred.js";
import { positiveMs } from "../base/duration.js";
import type { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import { choice, countOrInfinity, invalidOption, refuseUnknownOptions } from "../base/options.js";
import { type Random, realRandom } from "../base/random.js";
import { backoffDelays } from "../resilience/backoff.js";
import { Observable } from "../resilience/observable.js";
import { ENVIRONMENT } from "../resilience/policy.js";
import { failedToStart, gaveUp, noSuchChild, stopped, warn, warnOfUnheard } from "./failures.js";
import { Life } from "./life.js";
import { type Plan, planChild } from "./plan.js";
import { RestartWindow } from "./restart-window.js";
import type { Child, ChildStatus, Exit, StopOptions, Strategy, SupervisorEvents, SupervisorOptions } from "./types.js";

/** A child's place in the list, which outlasts each of its lives. */
interface Slot {
  readonly plan: Plan;
  /** Whether the supervisor cannot start without it. One that is added later fails alone. */
  readonly founding: boolean;
  /** Pending until its first start has succeeded or failed. */
  firstStart: Deferred<void> | undefined;
  life: Life | undefined;
  /** Whether it should be started when its turn comes. */
  due: boolean;
  /** Whether its life is to be ended by us. That exit is then no news, however it comes about. */
  dismissed: boolean;
  removed: boolean;
  cancelBackoff: Cancel | undefined;
  /** Exits in a row that followed a short life. They set the backoff. */
  failures: number;
  restarts: number;
}

type Tap = { readonly [Name in keyof SupervisorEvents]?: (event: SupervisorEvents[Name]) => void };

export const SUPERVISOR_OPTIONS = ["strategy", "maxRestarts", "within", "backoff", "children", ...ENVIRONMENT];
/** A child that stays up this long starts again from the shortest backoff. */
const STABLE_MS = 10_000;

/**
 * Nothing here awaits. An exit edits two queues, of children to stop and of children to start, and `#advance` works
 * through them one child at a time, so the next exit is dealt with at once whatever is under way. A one-for-one
 * restart concerns nobody else and passes the queues by.
 */
export class Supervisor extends Observable<SupervisorEvents> {
  readonly #strategy: Strategy;
  readonly #window: RestartWindow;
  readonly #delayMs: (failures: number) => number;
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #tap: Tap | undefined;
  readonly #slots = new Map<string, Slot>();
  readonly #started = quietDeferred();
  readonly #done = quietDeferred();
  /** In both, the next in turn is the last. */
  #toStop: Slot[] = [];
  #toStart: Slot[] = [];
  #phase: "new" | "running" | "stopping" | "stopped" = "new";
  #failure: WatchbillError | undefined;
  #doneIsWatched = false;

  /** `tap` sees the children's events without counting as a listener, which would silence the warnings. */
  constructor(options: SupervisorOptions, tap?: Tap) {
    super();
    this.#tap = tap;
    refuseUnknownOptions("supervisor", options, SUPERVISOR_OPTIONS);
    const { strategy = "one-for-one", maxRestarts = 5, within = "1m", backoff = {}, children = [] } = options;
    this.#strategy = choice("strategy", strategy, ["one-for-one", "one-for-all", "rest-for-one"]);
    this.#window = new RestartWindow(countOrInfinity("maxRestarts", maxRestarts, 0), positiveMs(within, "within"));
    this.#clock = options.clock ?? realClock;
    this.#random = options.random ?? realRandom;
    this.#delayMs = backoff === false ? () => 0 : backoffDelays(backoff, this.#random, 5000);
    if (!Array.isArray(children)) throw invalidOption("children", children, "an array");
    for (const child of children) this.#enlist(child);
  }

  /** Resolves after `stop`. Rejects if the supervisor gives up or cannot start, once its children have stopped. */
  get done(): Promise<void> {
    this.#doneIsWatched = true;
    return this.#done.promise;
  }

  /** Starts the children in order, each once the one before is ready. If one fails, the rest are stopped again. */
  start(): Promise<void> {
    if (this.#phase === "new") {
      this.#phase = "running";
      this.#toStart = [...this.#slots.values()].reverse();
      void Promise.allSettled(this.#toStart.flatMap((slot) => slot.firstStart?.promise ?? [])).then(() => {
        if (this.#phase === "running") this.#started.resolve();
      });
      this.#advance();
    } else if (this.#phase !== "running") {
      return Promise.reject(stopped("The supervisor has been stopped"));
    }
    return this.#started.promise;
  }

  /** Stops the children one at a time in reverse order, or with `together` all at once. It never rejects. */
  stop({ together = false }: StopOptions = {}): Promise<void> {
    this.#windUp(undefined);
    if (together) for (const { life } of this.#slots.values()) life?.stop();
    this.#advance();
    return this.#done.promise.catch(ignore);
  }

  /** Adds a child at the end, and resolves once it is ready. If its first start fails, it is taken out again. */
  async add(child: Child): Promise<void> {
    if (this.#phase === "stopping" || this.#phase === "stopped") throw stopped("The supervisor has been stopped");
    const slot = this.#enlist(child);
    if (this.#phase === "new") return;
    const firstStart = slot.firstStart?.promise;
    if (this.#strategy === "one-for-one") this.#launch(slot);
    else this.#toStart.unshift(slot);
    this.#advance();
    return firstStart;
  }

  /** Stops a child and takes it off the list. Its siblings are left alone. */
  async remove(id: string): Promise<void> {
    const slot = this.#slot(id);
    const { life } = slot;
    this.#dismiss(slot);
    slot.removed = true;
    if (life) life.stop();
    else this.#forget(slot);
    this.#advance();
    await life?.over;
  }

  /** Ends a child by force. Unless it was being stopped anyway, that counts as a crash. */
  kill(id: string): void {
    this.#slot(id).life?.kill();
  }

  /** Gives false if the child is not there to receive it. A message is never kept for its next life. */
  send(id: string, message: unknown): boolean {
    return this.#slots.get(id)?.life?.send(message) ?? false;
  }

  children(): ChildStatus[] {
    return Array.from(this.#slots.values(), ({ plan, life, due, restarts }) => ({
      id: plan.id,
      pid: life?.ref.pid,
      state: life?.state ?? (due ? "waiting" : "stopped"),
      restarts,
    }));
  }

  #slot(id: string): Slot {
    const slot = this.#slots.get(id);
    if (!slot) throw noSuchChild(id);
    return slot;
  }

  #enlist(child: Child): Slot {
    const plan = planChild(
      child,
      (options) => new Supervisor({ clock: this.#clock, random: this.#random, ...options }),
    );
    if (this.#slots.has(plan.id)) throw invalidOption("id", plan.id, "each child an id of its own");
    const slot: Slot = {
      plan,
      founding: this.#phase === "new",
      firstStart: quietDeferred(),
      life: undefined,
      due: true,
      dismissed: false,
      removed: false,
      cancelBackoff: undefined,
      failures: 0,
      restarts: 0,
    };
    this.#slots.set(plan.id, slot);
    return slot;
  }

  #forget(slot: Slot): void {
    this.#slots.delete(slot.plan.id);
    slot.firstStart?.reject(stopped(`Child ${JSON.stringify(slot.plan.id)} was stopped before it was ready`));
  }

  #dismiss(slot: Slot): void {
    slot.due = false;
    slot.dismissed = slot.life !== undefined;
    slot.cancelBackoff?.();
    slot.cancelBackoff = undefined;
  }

  #advance(): void {
    for (let slot = this.#toStop.at(-1); slot; slot = this.#toStop.at(-1)) {
      if (slot.life) return slot.life.stop();
      this.#toStop.pop();
    }
    if (this.#phase === "stopping") return this.#finish();
    for (let slot = this.#toStart.at(-1); slot; slot = this.#toStart.at(-1)) {
      if (slot.due) return slot.cancelBackoff ? undefined : this.#launch(slot);
      if (slot.life && slot.life.uptimeMs === undefined) return;
      this.#toStart.pop();
    }
  }

  #launch(slot: Slot): void {
    const life: Life = new Life(slot.plan, this.#clock, {
      emit: (name, event) => this.#emit(name, event),
      onReady: () => {
        this.#settleFirstStart(slot);
        this.#advance();
      },
      onExit: (exit) => {
        // While the slot still looks taken, so that a listener's `add` or `stop` cannot act on half a decision.
        this.#emit("exit", exit);
        slot.life = undefined;
        this.#decide(slot, exit, life.uptimeMs);
        this.#advance();
      },
    });
    slot.due = false;
    slot.life = life;
    this.#emit("start", life.ref);
  }

  #settleFirstStart(slot: Slot): void {
    slot.firstStart?.resolve();
    slot.firstStart = undefined;
  }

  #decide(slot: Slot, exit: Exit, uptimeMs: number | undefined): void {
    const { restart } = slot.plan;
    if (slot.dismissed) {
      slot.dismissed = false;
      if (slot.removed || restart === "temporary") this.#forget(slot);
      return;
    }
    const finished = exit.reason === "normal" && restart !== "permanent";
    if (slot.firstStart && !finished) {
      if (slot.founding) return this.#windUp(failedToStart(exit));
      slot.firstStart.reject(failedToStart(exit));
      return this.#forget(slot);
    }
    this.#settleFirstStart(slot);
    if (restart === "temporary") return this.#forget(slot);
    // As in OTP, a supervisor that gave up has shut down on purpose, which is no failure of a transient child.
    if (finished || (restart === "transient" && exit.reason === "gave-up")) return;

    const stable = uptimeMs !== undefined && uptimeMs >= Math.min(STABLE_MS, this.#window.withinMs);
    slot.failures = stable ? 1 : slot.failures + 1;
    const delayMs = this.#delayMs(slot.failures);
    if (!this.#window.allows(this.#clock.now(), delayMs)) return this.#windUp(gaveUp(exit, this.#window));
    if (this.#strategy === "one-for-one") this.#restartAlone(slot, delayMs);
    else this.#restartGroup(slot, delayMs);
    this.#emit("restart", { id: exit.id, delayMs, restarts: ++slot.restarts });
  }

  #restartAlone(slot: Slot, delayMs: number): void {
    slot.due = true;
    this.#backOff(slot, delayMs, () => this.#launch(slot));
  }

  #restartGroup(culprit: Slot, delayMs: number): void {
    const slots = [...this.#slots.values()];
    const group = slots.slice(this.#strategy === "one-for-all" ? 0 : slots.indexOf(culprit));
    for (const slot of group) {
      const runsAgain = !slot.removed && (slot.plan.restart !== "temporary" || slot.due);
      this.#dismiss(slot);
      slot.due = runsAgain;
    }
    this.#toStop = slots.filter((slot) => slot.dismissed);
    this.#toStart = slots.filter((slot) => slot.due).reverse();
    // The first in turn waits, and so holds up the rest.
    this.#backOff(this.#toStart.at(-1) as Slot, delayMs, () => this.#advance());
  }

  /** Even no delay takes a timer: a child that fails at once would otherwise starve the event loop. */
  #backOff(slot: Slot, delayMs: number, then: () => void): void {
    slot.cancelBackoff = this.#clock.after(delayMs, () => {
      slot.cancelBackoff = undefined;
      then();
    });
  }

  #windUp(failure: WatchbillError | undefined): void {
    if (this.#phase === "stopping" || this.#phase === "stopped") return;
    this.#phase = "stopping";
    this.#failure = failure;
    this.#toStart = [];
    this.#toStop = [...this.#slots.values()];
    for (const slot of this.#toStop) this.#dismiss(slot);
  }

  #finish(): void {
    this.#phase = "stopped";
    const error = this.#failure;
    const unstarted = error ?? stopped("The supervisor was stopped before its children were ready");
    for (const slot of this.#slots.values()) slot.firstStart?.reject(unstarted);
    this.#started.reject(unstarted);
    if (!error) return this.#done.resolve();
    this.#done.reject(error);
    if (error.code !== "SUPERVISOR_GAVE_UP") return;
    if (!this.#doneIsWatched && !this.events.hasListeners("gave-up")) warn(error.message);
    this.events.emit("gave-up", { error });
  }

  #emit<Name extends keyof SupervisorEvents>(name: Name, event: SupervisorEvents[Name]): void {
    this.#tap?.[name]?.(event);
    if (this.events.hasListeners(name)) this.events.emit(name, event);
    else warnOfUnheard(name, event);
  }
}

/** Its rejection does not crash a host that never looks at it. */
function quietDeferred(): Deferred<void> {
  const result = deferred();
  result.promise.catch(ignore);
  return result;
}

/** Keeps children running, after the supervisors of Erlang/OTP. */
export function supervisor(options: SupervisorOptions = {}): Supervisor {
  return new Supervisor(options);
}
