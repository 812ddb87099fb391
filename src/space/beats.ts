import { isDeepStrictEqual } from "node:util";
import { toMs } from "../base/duration.js";
import { WatchbillError } from "../base/errors.js";
import type { StoreAccess } from "../store/access.js";
import type { Space, WaitOptions } from "./space.js";
import { ANY, type Tuple } from "./tuple.js";
import type { TupleEvent } from "./watch.js";

export const SYSTEM_SPACE = "system";

export type BeatTuple = ["beat", node: string, count: number, at: Date];

/** The leases, read as tuples. A beat stays one statement, because nothing is written for this. */
export function openSystemSpace({ store, calls, poller }: StoreAccess): Space {
  async function readAll(pattern: Tuple): Promise<BeatTuple[]> {
    const { nodes } = await store.readFleet();
    return nodes
      .filter(({ evicted }) => evicted === null)
      .map(({ id, beat, beatAt }): BeatTuple => ["beat", id, beat, new Date(beatAt)])
      .filter((tuple) => pattern.length === tuple.length)
      .filter((tuple) => pattern.every((value, place) => value === ANY || isDeepStrictEqual(value, tuple[place])));
  }

  async function* watch(pattern: Tuple, { signal }: WaitOptions = {}): AsyncGenerator<TupleEvent> {
    let known = new Map<string, BeatTuple>();
    const changes = async (): Promise<TupleEvent[] | undefined> => {
      const before = known;
      known = new Map((await readAll(pattern)).map((tuple) => [tuple[1], tuple]));
      const written = [...known.values()].filter(([, node, count]) => before.get(node)?.[2] !== count);
      const expired = [...before.values()].filter(([, node]) => !known.has(node));
      const events = [
        ...written.map((tuple) => ({ type: "write", tuple }) as const),
        ...expired.map((tuple) => ({ type: "expire", tuple }) as const),
      ];
      return events.length > 0 ? events : undefined;
    };
    while (!signal?.aborted) {
      yield* (await poller
        .until(changes, { signal })
        .catch((error) => (signal?.aborted ? [] : Promise.reject(error)))) ?? [];
    }
  }

  const readFirst = async (pattern: Tuple): Promise<Tuple | undefined> => (await readAll(pattern))[0];
  const readOnly = async (): Promise<never> => {
    throw new WatchbillError("INVALID_OPTION", {
      message: `The space "${SYSTEM_SPACE}" shows the nodes' beats, and can only be read and watched.`,
      remedy: "Use a space of another name.",
    });
  };
  const space = {
    read: async (pattern: Tuple, { timeout, signal }: WaitOptions = {}) =>
      poller.until(() => readFirst(pattern), {
        signal,
        timeoutMs: timeout === undefined ? undefined : toMs(timeout, "timeout"),
      }),
    tryRead: (pattern: Tuple) => calls.briefly(() => readFirst(pattern)),
    readAll: async (pattern: Tuple, { limit }: { limit?: number } = {}) =>
      (await calls.briefly(() => readAll(pattern))).slice(0, limit),
    watch,
    write: readOnly,
    take: readOnly,
    tryTake: readOnly,
  };
  return space as Space;
}
