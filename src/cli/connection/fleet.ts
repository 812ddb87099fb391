import type { StoreAccess } from "../../store/access.js";
import { type Fleet, isLive } from "../../store/contract.js";
import type { Counts } from "../../client/types.js";

export const readFleet = ({ store, calls }: StoreAccess): Promise<Fleet> => calls.briefly(() => store.readFleet());

export const unfinished = ({ scheduled, waiting, running, suspended }: Counts): number =>
  scheduled + waiting + running + suspended;

export function servedNames(fleet: Fleet): Set<string> {
  const live = fleet.nodes.filter((node) => isLive(node, fleet));
  return new Set(live.flatMap(({ serves }) => serves.map(({ name }) => name)));
}
