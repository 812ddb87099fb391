import type { LeaseState } from "../liveness/lease-state.js";
import type { StoreAccess } from "../store/access.js";
import type { ClaimedTask, Outcome, SuccessorRequest } from "../store/contract.js";
import type { Claimer } from "./claimer.js";
import type { FetchState } from "./fetch-state.js";
import type { Slots } from "./slots.js";

/** How long outcomes wait for a claim that is under way, so that they can have successors. */
const CLAIM_PATIENCE_MS = 50;

export interface SuccessorsDependencies {
  readonly access: StoreAccess;
  readonly lease: LeaseState;
  readonly slots: Slots;
  readonly claimer: Claimer;
}

/** Claims the next task of a key in the commit that ends the last, where that is safe and fair. */
export class Successors {
  readonly #deps: SuccessorsDependencies;
  readonly #succeeded = new WeakSet<ClaimedTask>();

  constructor(deps: SuccessorsDependencies) {
    this.#deps = deps;
  }

  /** Whether the next task of this one's key was claimed as it ended. */
  hadSuccessor(task: ClaimedTask): boolean {
    return this.#succeeded.has(task);
  }

  /** Records outcomes, and says of each whether the store accepted it. */
  async finish(outcomes: readonly Outcome[]): Promise<boolean[]> {
    const { access, lease, slots, claimer } = this.#deps;
    const { owner } = lease;
    const keyed = outcomes.flatMap(({ kind, task }) =>
      kind === "done" && task.key !== null && task.owner === owner ? task : [],
    );
    let request = this.#requestFor(keyed);
    // Keys that a claim is about to take would count as waiting for their turn.
    if (
      request &&
      slots.free > 0 &&
      (claimer.busySince !== undefined || claimer.fetchStateOf(request.name).hasLimited)
    ) {
      await claimer.endOfRound(CLAIM_PATIENCE_MS);
      request = this.#requestFor(keyed);
    }
    if (!request || owner === undefined) return access.store.finish(outcomes);
    const requests = [request];
    return claimer.reconciler.claimOutsideLoop(async () => {
      const { accepted, successors } = await access.store.finishAndClaim(outcomes, requests);
      const keys = new Set(successors.map(({ key }) => key));
      for (const task of keyed) if (keys.has(task.key)) this.#succeeded.add(task);
      if (successors.length > 0) claimer.start(owner, successors);
      return accepted;
    });
  }

  #requestFor(finished: readonly ClaimedTask[]): SuccessorRequest | undefined {
    const { slots, claimer } = this.#deps;
    const name = finished[0]?.name;
    if (name === undefined || finished.some((task) => task.name !== name)) return undefined;
    const state = claimer.fetchStateOf(name);
    // Successors are prefetched, so they must be short, and few enough to start soon.
    const isWorthwhile = (slots.queued ?? Infinity) + finished.length <= state.worthPrefetching(slots.count);
    // A successor takes no turn and is not compared by priority, so no other key or name may be waiting.
    const isAllowed =
      isOnlySerial(state) &&
      isWorthwhile &&
      state.tookAllKeys &&
      claimer.reconciler.allowsClaimsOutsideLoop &&
      claimer.wouldClaimOnly(state);
    return isAllowed ? { name, version: state.definition.version, of: finished } : undefined;
  }
}

/** Whether one task at a time for each key is all that limits the name. */
function isOnlySerial({ definition: { limits } }: FetchState): boolean {
  if (limits?.concurrencyPerKey !== 1) return false;
  return !(limits.concurrency || limits.throttle || limits.throttlePerKey || limits.shared || limits.batching);
}
