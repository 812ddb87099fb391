import { WatchbillError } from "../base/errors.js";
import { checkOptions } from "../base/options.js";
import type { StoreAccess } from "../store/access.js";
import { matches, type TupleKeys } from "../store/contract.js";
import { readMethods } from "./reads.js";
import type { Space } from "./space.js";
import { patternKeys, type Tuple } from "../definitions/tuple.js";
import { interruptible, pollRepeatedly, type TupleEvent } from "./watch.js";

export const SYSTEM_SPACE = "system";

export type BeatTuple = ["beat", node: string, count: number, at: Date];

/**
 * The read-only space with one tuple for each live node. The tuples are derived from the nodes' leases and never
 * stored, so they add no write to a heartbeat.
 */
export function openSystemSpace(access: StoreAccess): Space {
  async function find(pattern: TupleKeys, limit?: number): Promise<BeatTuple[]> {
    const { nodes } = await access.store.readFleet();
    return nodes
      .filter(({ evicted }) => evicted === null)
      .map(({ id, beat, beatAt }): BeatTuple => ["beat", id, beat, new Date(beatAt)])
      .filter((tuple) => matches(pattern, patternKeys(SYSTEM_SPACE, tuple)))
      .slice(0, limit);
  }

  async function* watchHeartbeats(pattern: TupleKeys, signal: AbortSignal): AsyncGenerator<TupleEvent> {
    let known = new Map<string, BeatTuple>();
    const changes = async (): Promise<TupleEvent[] | undefined> => {
      const before = known;
      known = new Map((await find(pattern)).map((tuple) => [tuple[1], tuple]));
      const written = [...known.values()].filter(([, node, count]) => before.get(node)?.[2] !== count);
      const expired = [...before.values()].filter(([, node]) => !known.has(node));
      const events = [
        ...written.map((tuple) => ({ type: "write", tuple }) as const),
        ...expired.map((tuple) => ({ type: "expire", tuple }) as const),
      ];
      return events.length > 0 ? events : undefined;
    };
    for await (const events of pollRepeatedly(access.poller, changes, signal)) yield* events;
  }

  const space = {
    ...readMethods(SYSTEM_SPACE, access, find),
    watch(pattern: Tuple, options: { signal?: AbortSignal } = {}) {
      checkOptions("watch", options, { signal: "signal" });
      const keys = patternKeys(SYSTEM_SPACE, pattern);
      return interruptible((signal) => watchHeartbeats(keys, signal), options.signal);
    },
    write: refuseChange,
    take: refuseChange,
    tryTake: refuseChange,
  };
  return space as Space;
}

async function refuseChange(): Promise<never> {
  throw new WatchbillError("INVALID_OPTION", {
    message: `The space "${SYSTEM_SPACE}" shows the nodes' heartbeats, and can only be read and watched.`,
    remedy: "Use a space of another name.",
  });
}
