import assert from "node:assert/strict";
import { groupBy } from "../base/group-by.js";
import { WakeableLoop } from "../base/wakeable-loop.js";
import { isAtLeast, type Level } from "../resilience/degradation.js";
import type { LeaseState } from "../liveness/lease-state.js";
import type { StoreAccess } from "../store/access.js";
import type { ClaimedTask, PollResult } from "../store/contract.js";
import { type ClaimGroup, type ClaimProgress, claimByPriority } from "./claim-order.js";
import { FetchState, MAX_PREFETCH } from "./fetch-state.js";
import { keyOfStored, type TaskDefinition } from "../definitions/definition.js";
import type { Attempt } from "../execution/attempt.js";
import { plainRequests } from "./plain-requests.js";
import { Reconciler } from "./reconciler.js";
import type { Slots } from "./slots.js";

export interface ClaimerDependencies {
  readonly access: StoreAccess;
  readonly definitions: ReadonlyMap<string, TaskDefinition>;
  readonly slots: Slots;
  readonly lease: LeaseState;
  readonly level: () => Level;
  /** Whether throttle windows are lengthened for the delay between a claim and its handler's start. */
  readonly padThrottles: boolean;
}

/** Claims tasks for a node's free slots. */
export class Claimer {
  readonly reconciler: Reconciler;
  readonly #deps: ClaimerDependencies;
  readonly #loop: WakeableLoop;
  readonly #fetchStates: Map<string, FetchState>;
  /** The states of the names that have each shared limit. */
  readonly #sharing: Map<string | undefined, FetchState[]>;
  readonly #onRoundEnd: (() => void)[] = [];
  #turn = 0;
  /** How many tasks the last claim prefetched, or 0 if the store had fewer than it asked for. */
  #prefetched = 0;
  #open = true;
  /** When the current round began, or `undefined` between rounds. Health checks use it to detect a stuck loop. */
  busySince: number | undefined;

  constructor(deps: ClaimerDependencies) {
    this.#deps = deps;
    this.#loop = new WakeableLoop(deps.access.clock);
    this.reconciler = new Reconciler(deps.access, deps.slots, this.#loop);
    this.#fetchStates = new Map([...deps.definitions].map(([name, definition]) => [name, new FetchState(definition)]));
    this.#sharing = groupBy(this.#fetchStates.values(), ({ definition }) => definition.limits?.shared?.name);
    deps.access.hints.on((hint) => {
      if (hint.kind === "limit") for (const state of this.#sharing.get(hint.name) ?? []) state.noteWork();
      if (hint.kind === "work") this.#fetchStates.get(hint.name)?.noteWork();
      if (hint.kind === "work" || hint.kind === "limit") this.wake();
    });
    deps.lease.onChange((change) => {
      if (change === "acquired") this.wake();
    });
    deps.slots.observe({
      closed: (attempt) => this.#onClosed(attempt),
      settled: () => this.wake(),
      capacityChanged: () => this.wake(),
    });
  }

  fetchStateOf(name: string): FetchState {
    const state = this.#fetchStates.get(name);
    assert(state, "A node polls and claims only the task names that it serves.");
    return state;
  }

  wake(): void {
    this.#loop.wake();
  }

  /** No claim begins after this. The loop goes on, so that cancels are still noticed while the node drains. */
  close(): void {
    this.#open = false;
  }

  /** Claims the batches that are waiting to fill, without waiting any longer. */
  flushBatches(): void {
    for (const state of this.#fetchStates.values()) {
      if (!state.definition.limits?.batching?.waitMs) continue;
      state.flush = "wanted";
      state.noteWork();
      this.wake();
    }
  }

  notePoll(poll: PollResult): void {
    for (const { name, hasPlain, hasSuspects, hasKeyQueues, hasOverride } of poll.names) {
      const state = this.fetchStateOf(name);
      state.hasOverride = hasOverride;
      if (hasPlain || hasOverride) state.noteWork();
      if (hasSuspects && !state.isLimited) state.hasSuspects = true;
      // Stored tasks keep their keys even if the definition no longer has a `key`, so they still need a limited claim.
      if (hasKeyQueues || (hasSuspects && state.isLimited)) state.hasLimited = true;
      if (hasPlain || hasSuspects || hasKeyQueues || hasOverride) this.wake();
    }
  }

  run(signal: AbortSignal): Promise<void> {
    const { clock } = this.#deps.access;
    return this.#loop.run(signal, async () => {
      this.busySince = clock.now();
      try {
        await this.#round();
        // Tasks that never wait for I/O would all have run by the next turn, and the node would then be idle for a round trip.
        return this.#runsLow() ? "again" : undefined;
      } catch (error) {
        this.reconciler.noteFailedClaim();
        throw error;
      } finally {
        this.busySince = undefined;
        for (const callback of this.#onRoundEnd.splice(0)) callback();
      }
    });
  }

  /** Resolves when the current round has ended, or the next if none is under way, but within `atMostMs`. */
  endOfRound(atMostMs: number): Promise<void> {
    return new Promise((resolve) => {
      this.#onRoundEnd.push(this.#deps.access.clock.after(atMostMs, resolve), resolve);
      if (this.busySince === undefined) this.wake();
    });
  }

  /** Whether the node claims this name now, and no other is waiting. */
  wouldClaimOnly(state: FetchState): boolean {
    const now = this.#deps.access.clock.now();
    const served = this.#unshed();
    return (
      this.#open && served.includes(state) && served.every((other) => other === state || !this.#mayHaveWork(other, now))
    );
  }

  #onClosed({ task, startedAt, closedAt, parkedMs }: Attempt): void {
    assert(closedAt !== undefined, "An attempt notes the time before it reports that it has closed.");
    const state = this.fetchStateOf(task.name);
    if (startedAt === undefined) state.stopPrefetching();
    else state.noteRun(closedAt - startedAt - parkedMs);
    this.wake();
  }

  async #round(): Promise<void> {
    const { owner } = this.#deps.lease;
    if (owner === undefined) return;
    await this.reconciler.reconcileIfDue(owner);
    if (this.#mayClaim(owner)) await this.#claim(owner);
    this.reconciler.scheduleNext();
  }

  #unshed(): FetchState[] {
    const level = this.#deps.level();
    return [...this.#fetchStates.values()].filter(({ definition }) => !isAtLeast(level, definition.shedAt));
  }

  #mayHaveWork(state: FetchState, now: number): boolean {
    const { slots } = this.#deps;
    const hasWork =
      state.hasPlain || state.hasLimited || state.limitedAgainAt <= now || (state.hasSuspects && slots.maySuspect);
    return hasWork && slots.allowedFor(state.definition) > 0;
  }

  async #claim(owner: string): Promise<void> {
    const { slots, access } = this.#deps;
    const now = access.clock.now();
    const served = this.#unshed();
    const mayHaveWork = (state: FetchState): boolean => this.#mayHaveWork(state, now);
    // Names take turns at going first, so that one backlog cannot keep every slot.
    const states = served.filter(mayHaveWork).sort((a, b) => a.turn - b.turn);
    const plain = states.filter((state) => state.hasPlain || state.hasSuspects);
    const claims = states.flatMap((state): ClaimGroup[] => [
      ...(state === plain[0] ? [{ isLimited: false, states: plain } as const] : []),
      ...(state.hasLimited || state.limitedAgainAt <= now ? [{ isLimited: true, states: [state] } as const] : []),
    ]);
    await claimByPriority(claims, {
      mayClaim: () => this.#mayClaim(owner),
      readPriorities: (requests) => access.store.readPriorities(requests),
      claim: ({ isLimited, states }, minPriority) =>
        isLimited ? this.#claimLimited(owner, states[0], minPriority) : this.#claimPlain(owner, states, minPriority),
    });
    if (slots.free > 0 && served.some(mayHaveWork)) this.wake();
    const againAt = served.reduce(
      (first, state) => (slots.allowedFor(state.definition) > 0 ? Math.min(first, state.limitedAgainAt) : first),
      Infinity,
    );
    if (againAt < Infinity && slots.free > 0) this.#loop.wakeIn(againAt - access.clock.now());
  }

  #mayClaim(owner: string): boolean {
    return this.#open && this.#deps.lease.owner === owner && (this.#deps.slots.free > 0 || this.#runsLow());
  }

  /**
   * Whether to prefetch more although no slot is free, so that the store claims the next tasks while the node runs the last.
   * No slot comes free while that goes on, so it is allowed only if no waiting task needs a free slot to be claimed.
   */
  #runsLow(): boolean {
    const { access, slots, lease } = this.#deps;
    if (!access.store.hasRoundTrips || !this.#open || lease.owner === undefined) return false;
    if (this.#prefetched === 0 || (slots.queued ?? Infinity) > this.#prefetched) return false;
    const now = access.clock.now();
    const states = this.#unshed().filter((state) => this.#mayHaveWork(state, now));
    return states.length > 0 && states.every((state) => state.hasOnlyPrefetchable(now));
  }

  async #claimPlain(
    owner: string,
    states: readonly FetchState[],
    minPriority: number | undefined,
  ): Promise<ClaimProgress> {
    const { access, slots } = this.#deps;
    const allowed = states.filter(({ definition }) => slots.allowedFor(definition) > 0);
    const suspected = slots.maySuspect ? allowed.filter((state) => state.hasSuspects) : [];
    // A suspect would take one of its name's own slots too.
    const asking = allowed.filter((state) => state.hasPlain && !(state.definition.slots && suspected.includes(state)));
    const wanted = plainRequests(asking, slots, minPriority);
    const suspects = suspected.map(({ definition: { name, version } }) => ({ name, version }));
    const request = { owner, wanted, suspects, slots: slots.free };
    this.#prefetched = 0;
    const { tasks, exhausted, fronts, foundSuspect } = await access.store.claim(request);
    const toPrefetch = wanted.reduce((sum, { prefetch }) => sum + prefetch, 0);
    if (tasks.length === request.slots + toPrefetch) this.#prefetched = toPrefetch;
    if (!foundSuspect) for (const state of suspected) state.hasSuspects = false;
    const inOrder = foundSuspect ? tasks.slice(1) : tasks;
    const claimedNames = new Set(inOrder.map(({ name }) => name));
    for (const { name, priority } of fronts) this.fetchStateOf(name).noteFront(priority);
    const exhaustedNames = new Set(exhausted);
    for (const asked of wanted) {
      if (exhaustedNames.has(asked.name)) this.fetchStateOf(asked.name).noteExhausted(asked);
      else if (claimedNames.has(asked.name)) this.fetchStateOf(asked.name).noteFull(slots.count);
    }
    this.start(owner, tasks);
    return { claimed: tasks.length, keyed: 0 };
  }

  async #claimLimited(owner: string, state: FetchState, minPriority: number | undefined): Promise<ClaimProgress> {
    const { access, slots } = this.#deps;
    const { name, limits = { keyed: false } } = state.definition;
    const free = Math.min(slots.free, slots.allowedFor(state.definition));
    if (free <= 0) return { claimed: 0, keyed: 0 };
    state.hasLimited = false;
    state.limitedAgainAt = Infinity;
    // A prefetched task would use up a start or a place that all keys share, and might then not run.
    const mayPrefetch =
      limits.keyed &&
      !(limits.concurrency || limits.throttle || limits.throttlePerKey || limits.shared || limits.batching);
    const wanted = state.nextRequest(mayPrefetch ? MAX_PREFETCH : 0, minPriority);
    const request = { ...wanted, owner, slots: free, maySuspect: slots.maySuspect };
    const { flush } = state;
    state.flush &&= "begun";
    const { tasks, againInMs, unkeyed } = await access.store.claimLimited({
      ...request,
      limits: flush && limits.batching ? { ...limits, batching: { ...limits.batching, waitMs: 0 } } : limits,
      reopensWithinMs: flush === "wanted" ? limits.batching?.waitMs : undefined,
      sharedWith: limits.shared && this.#sharing.get(limits.shared.name)?.map(({ definition }) => definition.name),
      padsThrottles: this.#deps.padThrottles,
    });
    if (state.flush === "begun" && againInMs !== 0 && minPriority === undefined) state.flush = undefined;
    state.tookAllKeys = tasks.length < request.slots + request.prefetch;
    if (tasks.length >= request.slots) state.noteFull(slots.count);
    else state.noteShort();
    // Tasks of a lower priority may be left.
    if (againInMs === 0 || minPriority !== undefined) state.hasLimited = true;
    else if (againInMs !== undefined) state.limitedAgainAt = access.clock.now() + againInMs;
    this.start(owner, tasks);
    if (!unkeyed?.length) return { claimed: tasks.length, keyed: 0 };
    const keys = await Promise.all(
      unkeyed.map(async ({ seq, input }) => ({ seq, key: await keyOfStored(state.definition, input) })),
    );
    await access.store.assignKeys(name, keys);
    return { claimed: tasks.length, keyed: keys.length };
  }

  /** Hands claimed tasks to the slots. */
  start(owner: string, tasks: readonly ClaimedTask[]): void {
    // If the lease was lost during the claim, the eviction frees these tasks.
    if (this.#deps.lease.owner !== owner) return;
    for (const name of new Set(tasks.map((task) => task.name))) this.fetchStateOf(name).turn = ++this.#turn;
    if (this.#open) this.#deps.slots.take(tasks);
    else this.reconciler.releaseUnknown();
  }
}
