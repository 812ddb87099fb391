import assert from "node:assert/strict";
import type { Cancel } from "../base/clock.js";
import { inEmptyContext } from "../base/empty-context.js";
import type { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import {
  type ClaimedTask,
  claimKey,
  CRASHES_TO_ISOLATE,
  CRASHES_TO_SUSPECT,
  type Outcome,
  type StoredStep,
} from "../store/contract.js";
import { Attempt, type AttemptListener } from "../execution/attempt.js";
import { BatchCall } from "../execution/batch-call.js";
import type { AttemptServices } from "../execution/services.js";
import { AttemptTracker } from "./attempt-tracker.js";
import { Deadlines } from "./deadlines.js";
import { Occupancy } from "./occupancy.js";
import type { Recorder } from "./recorder.js";
import type { TaskDefinition } from "../definitions/definition.js";
import { lost, isolatingPoisonTask } from "../definitions/abort-reasons.js";

/** A prefetched task that has not started within this time is released, for any node to claim. */
const PREFETCH_TIMEOUT_MS = 150;
/** The node stops claiming while more than this many outcomes are waiting to be written. */
const MAX_UNSETTLED = 3000;
/** It also starts no task while those outcomes are larger than this, so that its memory follows its slots. */
const MAX_UNSETTLED_BYTES = 16_000_000;
/** How long running tasks get to finish before they are released, when a suspected poison task must run alone. */
const ISOLATION_GRACE_MS = 25_000;

/** Tells the heartbeat thread by when the event loop must respond, and which task is to blame if it does not. */
export interface DeadlinePublisher {
  setEarliestDeadline(atMs: number): void;
  /** The task whose code the thread is running, or 0. */
  setRunningTask(seq: number, deadline: number): void;
}

/** What `Slots` tells its subscribers. `closed`, `settled` and `refused` are passed on from `AttemptListener`. */
export interface SlotsObserver extends Partial<Pick<AttemptListener, "closed" | "settled" | "refused">> {
  /** The attempt's handler is about to be called. */
  started?(attempt: Attempt): void;
  /** Slots have come free, or tasks need releasing, though no attempt has closed. */
  capacityChanged?(): void;
}

export interface SlotsOptions {
  readonly count: number;
  readonly definitions: ReadonlyMap<string, TaskDefinition>;
  readonly services: AttemptServices & { readonly recorder: Recorder };
  readonly watchdog: DeadlinePublisher;
  /** When `AttemptTracker` is on. With `always`, it also traces callbacks that outlive their attempt. */
  readonly tracking: "off" | "while-running" | "always";
}

/** The attempts that a node holds: waiting for a slot, running, or waiting for the store to take their outcome. */
export class Slots {
  readonly tracker: AttemptTracker | undefined;
  /** Whether tasks closed without an outcome. The store has them as this node's until `reconcile` releases them. */
  hasUnreleased = false;
  readonly #options: SlotsOptions;
  readonly #listener: AttemptListener;
  readonly #observers: SlotsObserver[] = [];
  readonly #deadlines: Deadlines;
  readonly #held = new Set<Attempt>();
  /** Attempts that wait for a slot, oldest first, each with whether it was prefetched. */
  readonly #queue = new Map<Attempt, boolean>();
  readonly #occupancy: Occupancy;
  #isClosed = false;
  #isFillScheduled = false;
  #suspects = 0;
  /** Running attempts that share their slots. They are no backlog, however many they are. */
  #runningInBatches = 0;
  /** A task that may be crashing nodes. No other starts until it has ended, or has recorded a step. */
  #isolated: { readonly attempt: Attempt; readonly cancelGrace: Cancel; isStarting: boolean } | undefined;
  #cancelPrefetchTimer: Cancel | undefined;
  readonly #onEmpty: (() => void)[] = [];

  constructor(options: SlotsOptions) {
    const { watchdog, tracking } = options;
    const { clock } = options.services.access;
    this.#options = options;
    this.#occupancy = new Occupancy(options.count, clock);
    this.#deadlines = new Deadlines({
      clock,
      publishEarliest: (atMs) => watchdog.setEarliestDeadline(atMs),
      takeExtraMs: (attempt) => this.tracker?.takeLostMs(attempt) ?? 0,
    });
    const onSwitch = (attempt: Attempt | undefined): void =>
      attempt
        ? watchdog.setRunningTask(
            attempt.task.seq,
            this.#deadlines.deadlineOf(attempt) + (this.tracker?.lostMs(attempt) ?? 0),
          )
        : watchdog.setRunningTask(0, Infinity);
    this.tracker =
      tracking === "off" ? undefined : new AttemptTracker({ clock, onSwitch, outlastsAttempts: tracking === "always" });
    this.#listener = {
      recorded: (attempt, step) => this.#recorded(attempt, step),
      park: (attempt) => this.#park(attempt),
      unpark: (attempt) => {
        const unparked = this.#occupancy.unpark(attempt);
        this.#fillSoon();
        return unparked;
      },
      mayStay: () => !this.#isClosed && !this.#isolated && !options.services.testHooks,
      isCrowded: () => this.#occupancy.isCrowded,
      closed: (attempt) => this.#closed(attempt),
      settled: (attempt, outcome) => this.#settled(attempt, outcome),
      refused: (attempt, step) => {
        for (const observer of this.#observers) observer.refused?.(attempt, step);
      },
    };
  }

  observe(observer: SlotsObserver): void {
    this.#observers.push(observer);
  }

  get count(): number {
    return this.#options.count;
  }

  get running(): number {
    return this.#occupancy.occupied;
  }

  get held(): number {
    return this.#held.size;
  }

  get attempts(): Attempt[] {
    return [...this.#held];
  }

  get #hasLargeBacklog(): boolean {
    return this.#options.services.recorder.pendingOutcomeBytes > MAX_UNSETTLED_BYTES;
  }

  get free(): number {
    return Math.max(0, this.#occupancy.vacant - (this.queued ?? Infinity));
  }

  /** How many more slots the task's own `slots` option lets it fill. */
  allowedFor(definition: TaskDefinition): number {
    return this.#occupancy.allowedFor(definition);
  }

  /** How many claimed tasks wait for a slot, or undefined if the node should claim no more. */
  get queued(): number | undefined {
    const begun = this.running + this.#runningInBatches + this.#occupancy.parked;
    const isOverloaded = this.#held.size - begun > MAX_UNSETTLED || this.#hasLargeBacklog;
    return this.#isolated || isOverloaded ? undefined : this.#queue.size;
  }

  /**
   * Whether a suspected poison task may be claimed. A node holds one at a time, so that a crash implicates no other.
   */
  get maySuspect(): boolean {
    return this.#suspects === 0;
  }

  take(tasks: readonly ClaimedTask[]): void {
    const { services, definitions } = this.#options;
    const { clock } = services.access;
    const now = clock.now();
    const { free } = this;
    let toIsolate: Attempt | undefined;
    const batches = new Map<number, BatchCall<Attempt>>();
    tasks.forEach((task, index) => {
      const definition = definitions.get(task.name);
      assert(definition, "A node claims only the task names that it serves.");
      const batch = definition.batchHandler && (batches.get(task.batch ?? task.seq) ?? new BatchCall<Attempt>());
      if (batch) batches.set(task.batch ?? task.seq, batch);
      const attempt = new Attempt(task, definition, services, this.#listener, now, batch);
      this.#occupancy.admit(attempt);
      this.#held.add(attempt);
      if (isSuspect(task)) this.#suspects++;
      if (task.crashes >= CRASHES_TO_ISOLATE && !toIsolate) toIsolate = attempt;
      else this.#queue.set(attempt, index >= free && !batch);
    });
    services.recorder.setBacklogged(this.#queue.size > 0);
    if (toIsolate) return this.#isolate(toIsolate);
    this.#fill();
    if (this.#queue.size === 0) return;
    this.#cancelPrefetchTimer?.();
    this.#cancelPrefetchTimer = clock.after(PREFETCH_TIMEOUT_MS, () => this.#discardQueued());
  }

  #fill(): void {
    const { clock } = this.#options.services.access;
    // Parked attempts go first, because they have begun.
    for (let next = this.#occupancy.resumeNext(); next; next = this.#occupancy.resumeNext())
      this.#deadlines.add(next, clock.now());
    for (const [attempt, isPrefetched] of this.#queue) {
      const hasSlot = this.#occupancy.hasSlotFor(attempt);
      if (!hasSlot && (this.#occupancy.vacant <= 0 || this.#hasLargeBacklog)) return;
      const now = clock.now();
      // Handlers that never yield keep the prefetch timer from firing.
      if (isPrefetched && now - attempt.claimedAt > PREFETCH_TIMEOUT_MS) attempt.discard();
      else this.#start(attempt, now);
    }
  }

  #dequeue(attempt: Attempt): void {
    this.#queue.delete(attempt);
    this.#options.services.recorder.setBacklogged(this.#queue.size > 0);
  }

  #start(attempt: Attempt, now: number): void {
    const { tracker } = this;
    this.#dequeue(attempt);
    this.#occupancy.occupy(attempt);
    attempt.startedAt = now;
    if (attempt.batch) this.#runningInBatches++;
    this.#deadlines.add(attempt, now);
    for (const observer of this.#observers) observer.started?.(attempt);
    attempt.start(tracker && ((handler) => tracker.run(attempt, handler)));
  }

  /** As in a suspension, the time of a wait does not count towards the timeout. */
  #park(attempt: Attempt): boolean {
    if (!this.#occupancy.park(attempt)) return false;
    this.#deadlines.remove(attempt);
    this.#fillSoon();
    for (const observer of this.#observers) observer.capacityChanged?.();
    return true;
  }

  #isolate(attempt: Attempt): void {
    const { access, logger } = this.#options.services;
    const { id, name, crashes } = attempt.task;
    logger.warn({ task: name, id, crashes }, "A task may be what crashes nodes. This node runs it alone, to find out.");
    const cancelGrace = access.clock.after(ISOLATION_GRACE_MS, () => {
      for (const other of this.#held) if (other !== attempt) other.abandon(isolatingPoisonTask());
      this.hasUnreleased = true;
      for (const observer of this.#observers) observer.capacityChanged?.();
    });
    this.#isolated = { attempt, cancelGrace, isStarting: false };
    this.#discardQueued();
    this.#startIsolatedIfAlone();
  }

  #startIsolatedIfAlone(): void {
    const isolated = this.#isolated;
    if (!isolated || isolated.isStarting || this.#held.size > 1) return;
    const { store, calls, clock } = this.#options.services.access;
    const { attempt } = isolated;
    isolated.isStarting = true;
    isolated.cancelGrace();
    calls
      .persistently(() => store.markAlone(attempt.task))
      .then(() => attempt.isOpen && this.#start(attempt, clock.now()), ignore);
  }

  #endIsolation(attempt: Attempt): void {
    if (this.#isolated?.attempt !== attempt) return;
    this.#isolated.cancelGrace();
    this.#isolated = undefined;
    for (const observer of this.#observers) observer.capacityChanged?.();
  }

  #recorded(attempt: Attempt, step: StoredStep): void {
    if (step.status === "done") this.#endIsolation(attempt);
  }

  #closed(attempt: Attempt): void {
    this.#occupancy.remove(attempt);
    if (attempt.startedAt === undefined) {
      this.#dequeue(attempt);
      this.hasUnreleased = true;
    } else {
      if (attempt.batch) this.#runningInBatches--;
      this.#deadlines.remove(attempt);
      this.tracker?.forget(attempt);
      this.#fillSoon();
    }
    for (const observer of this.#observers) observer.closed?.(attempt);
  }

  /**
   * Starts queued attempts in a microtask: the caller may be about to close them too, or be in the middle of a handler.
   */
  #fillSoon(): void {
    if (this.#isFillScheduled || this.#queue.size + this.#occupancy.resuming === 0) return;
    this.#isFillScheduled = true;
    void inEmptyContext(async () => {
      await Promise.resolve();
      this.#isFillScheduled = false;
      this.#fill();
    });
  }

  #settled(attempt: Attempt, outcome: Outcome | undefined): void {
    this.#held.delete(attempt);
    // A suspect counts until its outcome is stored, because the next one could crash the process and lose that outcome.
    if (isSuspect(attempt.task)) this.#suspects--;
    this.#endIsolation(attempt);
    this.#startIsolatedIfAlone();
    this.#fillSoon();
    for (const observer of this.#observers) observer.settled?.(attempt, outcome);
    if (this.#held.size === 0) for (const resolve of this.#onEmpty.splice(0)) resolve();
  }

  #discardQueued(): void {
    for (const attempt of this.#queue.keys()) attempt.discard();
  }

  /** For a shutdown. Tasks that have not started are released, and the others leave at their next wait. */
  close(): void {
    this.#isClosed = true;
    for (const attempt of this.#held) if (attempt.startedAt === undefined) attempt.discard();
  }

  abandonAll(reasonFor: (task: ClaimedTask) => WatchbillError): void {
    for (const attempt of this.#held) if (attempt.isOpen) attempt.abandon(reasonFor(attempt.task));
  }

  /**
   * Makes the node and the store agree on which tasks the node holds. It aborts attempts whose task the store has taken
   * away, and releases tasks that the node owns but is not running, as after a claim whose reply was lost. Only a full
   * reconciliation does the latter, and only if `mayRelease` says that no claim was in flight meanwhile.
   */
  async reconcile(owner: string, isFull: boolean, mayRelease: () => boolean): Promise<void> {
    const { store } = this.#options.services.access;
    this.hasUnreleased = false;
    const known = new Map([...this.#held].map((attempt) => [claimKey(attempt.task), attempt]));
    const among = isFull ? undefined : Array.from(known.values(), ({ task }) => task.seq);
    const claims = among?.length === 0 ? [] : await store.readClaims(owner, among);
    const unknownClaims = claims.filter((claim) => !known.delete(claimKey(claim)));
    const gone = [...known.values()].filter((attempt) => attempt.isOpen);
    if (gone.length > 0) {
      const endings = await store.readStates(gone.map(({ task }) => task.id));
      const states = new Map(endings.map(({ id, state }) => [id, state]));
      // A task that no longer exists was deleted, which cancels it.
      for (const attempt of gone) attempt.abandon(lost(attempt.task.id, states.get(attempt.task.id) ?? "cancelled"));
    }
    if (unknownClaims.length > 0 && mayRelease()) await store.release(unknownClaims);
  }

  whenEmpty(): Promise<void> {
    return this.#held.size === 0 ? Promise.resolve() : new Promise((resolve) => this.#onEmpty.push(resolve));
  }

  stop(): void {
    this.#cancelPrefetchTimer?.();
    this.#deadlines.stop();
  }
}

const isSuspect = (task: ClaimedTask): boolean => task.crashes >= CRASHES_TO_SUSPECT;
