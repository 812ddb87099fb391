import type { Cancel } from "../base/clock.js";
import type { WatchbillError } from "../base/errors.js";
import { type Bulkhead, bulkhead } from "../resilience/bulkhead.js";
import { type ClaimedTask, CRASHES_TO_SUSPECT, type Outcome } from "../store/contract.js";
import { holdKey } from "../store/operations/steps.js";
import { Attempt, type AttemptParts } from "./attempt.js";
import { Deadlines } from "./deadlines.js";
import type { TaskPlan } from "./plan.js";
import { lost } from "./reasons.js";

/** A task that was taken ahead and has not started by now goes back, for any node to take. */
const HOSTAGE_MS = 150;
/** Past this many outcomes that the store has yet to take, the node stops claiming. */
const MAX_UNSETTLED = 3000;

export interface SlotsOptions extends Omit<AttemptParts, "closed" | "settled"> {
  readonly slots: number;
  readonly plans: ReadonlyMap<string, TaskPlan>;
  readonly publishDeadline: (earliest: number) => void;
  started(attempt: Attempt): void;
  closed(attempt: Attempt): void;
  settled(attempt: Attempt, outcome: Outcome | undefined): void;
}

/** The attempts that a node holds: waiting for a slot, running, or waiting for the store to take their outcome. */
export class Slots {
  readonly #options: SlotsOptions;
  readonly #parts: AttemptParts;
  readonly #bulkhead: Bulkhead;
  readonly #deadlines: Deadlines;
  readonly #held = new Set<Attempt>();
  #suspects = 0;
  #cancelHostageTimer: Cancel | undefined;
  #onEmpty: (() => void)[] = [];
  /** Tasks that closed without starting are still this node's in the store, until `reconcile` hands them back. */
  hasUnstarted = false;

  constructor(options: SlotsOptions) {
    this.#options = options;
    this.#bulkhead = bulkhead({ limit: options.slots, queue: Infinity });
    this.#deadlines = new Deadlines(options.access.clock, options.publishDeadline);
    this.#parts = {
      ...options,
      closed: (attempt) => {
        if (attempt.startedAt === undefined) this.hasUnstarted = true;
        else this.#deadlines.remove(attempt);
        options.closed(attempt);
      },
      settled: (attempt, outcome) => {
        this.#held.delete(attempt);
        // Not before: the next suspect may end the process while this one's outcome is still on its way.
        if (isSuspect(attempt.task)) this.#suspects--;
        options.settled(attempt, outcome);
        if (this.#held.size === 0) for (const resolve of this.#onEmpty.splice(0)) resolve();
      },
    };
  }

  get running(): number {
    return this.#bulkhead.running;
  }

  /** Claimed ahead, and waiting for a slot. */
  get queued(): number {
    return this.#bulkhead.queued;
  }

  get held(): number {
    return this.#held.size;
  }

  get attempts(): Attempt[] {
    return [...this.#held];
  }

  get free(): number {
    const { running } = this.#bulkhead;
    return this.#held.size - running > MAX_UNSETTLED ? 0 : this.#options.slots - running;
  }

  /** One at a time, so that when the node crashes again, the suspect that it was running did it. */
  get maySuspect(): boolean {
    return this.#suspects === 0;
  }

  take(tasks: readonly ClaimedTask[]): void {
    const { access, plans } = this.#options;
    const claimedAt = access.clock.now();
    const firm = this.free;
    tasks.forEach((task, index) => {
      const attempt = new Attempt(task, plans.get(task.name) as TaskPlan, this.#parts, claimedAt);
      this.#held.add(attempt);
      if (isSuspect(task)) this.#suspects++;
      void this.#bulkhead.execute(() => this.#start(attempt, index >= firm));
    });
    if (this.#bulkhead.queued === 0) return;
    this.#cancelHostageTimer?.();
    this.#cancelHostageTimer = access.clock.after(HOSTAGE_MS, () => this.dropUnstarted());
  }

  #start(attempt: Attempt, wasAhead: boolean): Promise<void> | undefined {
    const now = this.#options.access.clock.now();
    // Handlers that never yield keep the timer from firing.
    if (wasAhead && now - attempt.claimedAt > HOSTAGE_MS) attempt.vanish();
    if (!attempt.isOpen) return undefined;
    attempt.startedAt = now;
    this.#deadlines.add(attempt);
    this.#options.started(attempt);
    return attempt.start();
  }

  dropUnstarted(): void {
    if (this.#bulkhead.queued === 0) return;
    for (const attempt of this.#held) if (attempt.startedAt === undefined) attempt.vanish();
  }

  abandonAll(reasonFor: (task: ClaimedTask) => WatchbillError): void {
    for (const attempt of this.#held) if (attempt.isOpen) attempt.abandon(reasonFor(attempt.task));
  }

  /**
   * Makes the node and the store agree on what it holds. It aborts what the store has taken away, and hands back what
   * it owns but is not running, such as a claim whose reply was lost. No claim may be in flight meanwhile.
   */
  async reconcile(owner: string): Promise<string[]> {
    const { store } = this.#options.access;
    this.hasUnstarted = false;
    const known = new Map([...this.#held].map((attempt) => [holdKey(attempt.task), attempt]));
    const holds = await store.readHolds(owner);
    const strays = holds.filter((hold) => !known.delete(holdKey(hold)));
    const gone = [...known.values()].filter((attempt) => attempt.isOpen);
    if (gone.length > 0) {
      const endings = await store.readEndings(gone.map(({ task }) => task.id));
      const states = new Map(endings.map(({ id, state }) => [id, state]));
      for (const attempt of gone) attempt.abandon(lost(attempt.task.id, states.get(attempt.task.id)));
    }
    return strays.length > 0 ? store.handBack(strays) : [];
  }

  whenEmpty(): Promise<void> {
    return this.#held.size === 0 ? Promise.resolve() : new Promise((resolve) => this.#onEmpty.push(resolve));
  }

  stop(): void {
    this.#cancelHostageTimer?.();
    this.#deadlines.stop();
  }
}

const isSuspect = (task: ClaimedTask): boolean => task.crashes >= CRASHES_TO_SUSPECT;
