import type { Wanted } from "../store/contract.js";
import { type FetchState, MAX_PREFETCH } from "./fetch-state.js";
import type { Slots } from "./slots.js";

/** With many names, a claim prefetches at least this many tasks of a few, which costs less than a few tasks of each. */
const MIN_PREFETCH_PER_NAME = 32;
/** Of the names whose priority is known, a claim asks for this many more than there are slots. */
const SPARE_NAMES = 16;

/** What to ask of the store for names that have no limits. `states` are in the order of their turns. */
export function plainRequests(states: readonly FetchState[], slots: Slots, minPriority: number | undefined): Wanted[] {
  const asked = contenders(states, slots.free + SPARE_NAMES);
  const perName = Math.max(MIN_PREFETCH_PER_NAME, Math.floor(MAX_PREFETCH / asked.length));
  // The names that are first in turn divide among them the time for which tasks are prefetched.
  let shareLeft = 1;
  return asked.map((state) => {
    const { definition } = state;
    const most = state.worthPrefetching(slots.count);
    const wanted = state.nextRequest(Math.min(perName, Math.floor(shareLeft * most)), minPriority);
    if (wanted.prefetch > 0) shareLeft -= wanted.prefetch / most;
    return definition.slots === undefined ? wanted : { ...wanted, maxSlots: slots.allowedFor(definition) };
  });
}

/** Leaves out the names that cannot win a slot, so that a claim does not read the queues of a thousand. */
function contenders(states: readonly FetchState[], most: number): readonly FetchState[] {
  const known = states.filter(({ frontPriority }) => frontPriority !== undefined);
  if (known.length <= most) return states;
  const losers = new Set(known.sort((a, b) => (b.frontPriority ?? 0) - (a.frontPriority ?? 0)).slice(most));
  return states.filter((state) => !losers.has(state));
}
