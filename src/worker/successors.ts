import { groupBy } from "../base/group-by.js";
import type { ClaimedTask, Outcome, SuccessorRequest } from "../store/contract.js";
import type { FetchState } from "./fetch-state.js";

/** Whether one task at a time for each key is all that limits the name. */
function isOnlySerial({ definition: { limits } }: FetchState): boolean {
  if (limits?.concurrencyPerKey !== 1) return false;
  return !(limits.concurrency || limits.throttle || limits.throttlePerKey || limits.shared || limits.batching);
}

/**
 * Chooses the finished tasks whose keys' next tasks are claimed in the same commit. Those are prefetched, so they must be
 * short, and `queued` tasks are waiting for slots already.
 */
export function requestSuccessors(
  outcomes: readonly Outcome[],
  stateOf: (name: string) => FetchState,
  { slots, queued }: { readonly slots: number; readonly queued: number },
): SuccessorRequest[] {
  const finished = outcomes.flatMap(({ kind, task }): ClaimedTask | [] =>
    kind === "done" && task.key !== null ? task : [],
  );
  let taken = queued;
  return Array.from(groupBy(finished, ({ name }) => name)).flatMap(([name, of]) => {
    const state = stateOf(name);
    if (!isOnlySerial(state) || !state.tookAllKeys || taken + of.length > state.worthPrefetching(slots)) return [];
    taken += of.length;
    return { name, version: state.definition.version, of };
  });
}
