import { WakeableLoop } from "../base/wakeable-loop.js";
import type { LeaseState } from "../liveness/lease-state.js";
import type { StoreAccess } from "../store/access.js";
import type { PollRequest, PollResult } from "../store/contract.js";

/** Any hint may be lost, so the store is polled at least this often. */
const POLL_MS = 1000;
/** How soon to poll again when work was due. Whatever this node did not get, another is probably handling. */
const REPOLL_MS = 5;
/** A poll reads each name's queues, so a node with many names leaves this much time for each between two such polls. */
const GAP_MS_PER_NAME = 0.1;

export interface SchedulerDependencies {
  readonly access: StoreAccess;
  readonly lease: LeaseState;
  readonly request: PollRequest;
  readonly isReadOnly: () => boolean;
}

/** Polls the store for work, wakes tasks that are due and expires tuples. Every node runs one; no leader is needed. */
export class Scheduler {
  readonly #deps: SchedulerDependencies;
  readonly #loop: WakeableLoop;
  readonly #pollListeners: ((poll: PollResult) => void)[] = [];
  /** The nonce of a cancel or retry of descendants that this node has taken over from its caller. */
  #cascade: number | null = null;
  /** When the names were last polled, and when they are next due. The polls in between look only at timers. */
  #namesPolledAt = -Infinity;
  #namesDueAt = -Infinity;

  constructor(deps: SchedulerDependencies) {
    this.#deps = deps;
    this.#loop = new WakeableLoop(deps.access.clock);
    deps.access.hints.on(({ kind }) => {
      if (kind === "changed" || kind === "cancel") this.#wakeSoon();
    });
    deps.lease.onChange((change) => {
      if (change === "acquired") this.wake();
    });
  }

  /** Shares each poll's result, so that the claimer and the singletons need no polls of their own. */
  onPoll(listener: (poll: PollResult) => void): void {
    this.#pollListeners.push(listener);
  }

  wake(): void {
    this.#namesDueAt = -Infinity;
    this.#loop.wake();
  }

  /** For a change that can only have made something due sooner. */
  wakeForTimers(): void {
    this.#loop.wake();
  }

  #wakeSoon(): void {
    const gapMs = Math.floor(this.#deps.request.types.length * GAP_MS_PER_NAME);
    this.#namesDueAt = Math.min(this.#namesDueAt, this.#namesPolledAt + gapMs);
    this.#loop.wake();
  }

  run(signal: AbortSignal): Promise<void> {
    this.#namesDueAt = -Infinity;
    return this.#loop.run(signal, () => this.#round());
  }

  async #round(): Promise<void> {
    const { access, isReadOnly } = this.#deps;
    const { store, hints } = access;
    const poll = await this.#poll();
    if (isReadOnly()) return;
    const { now, nextTaskAt, nextRecheckAt, nextTupleAt, nextWakeUpAt } = poll;
    const isDue = (at: number | null): boolean => at !== null && at <= now;
    for (const dueAt of [nextTaskAt, nextRecheckAt, nextTupleAt, nextWakeUpAt])
      if (dueAt !== null) this.#loop.wakeIn(dueAt > now ? dueAt - now : REPOLL_MS);
    this.#cascade ??= poll.abandonedCascade;
    // Each does one piece, so that a large job of one kind holds up no other.
    const hasMore = [
      (isDue(nextTaskAt) || isDue(nextRecheckAt)) && (await store.wakeDue()),
      isDue(nextTupleAt) && (await store.expireTuples()),
      isDue(nextWakeUpAt) && (await store.wakeForTuples()),
      await this.#continueCascade(),
    ];
    // Watchers in this process may have new tuple events to read.
    if (isDue(nextWakeUpAt)) hints.receive({ kind: "done" });
    if (hasMore.includes(true)) this.#loop.wakeIn(0);
  }

  async #poll(): Promise<PollResult> {
    const { access, request } = this.#deps;
    const { store, clock } = access;
    const withNames = this.#namesDueAt <= clock.now();
    if (withNames) this.#namesDueAt = (this.#namesPolledAt = clock.now()) + POLL_MS;
    const poll = await store.poll(withNames ? request : { types: [], singletons: [] });
    this.#loop.wakeIn(this.#namesDueAt - clock.now());
    if (withNames) for (const listener of this.#pollListeners) listener(poll);
    return poll;
  }

  async #continueCascade(): Promise<boolean> {
    if (this.#cascade !== null && !(await this.#deps.access.store.continueCascade(this.#cascade))) this.#cascade = null;
    return this.#cascade !== null;
  }
}
