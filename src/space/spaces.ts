import { hasCode } from "../base/errors.js";
import type { StoreAccess } from "../store/access.js";
import { isStoreError } from "../store/calls.js";
import { openSystemSpace, SYSTEM_SPACE } from "./beats.js";
import { openSpace } from "./open-space.js";
import type { Space } from "./space.js";
import { DEFAULT_SPACE } from "./tuple.js";

const TIDY_EVERY_MS = 250;

/** Gives a client its `space` method. `owner` is a node's lease, and a plain client has none. */
export function spacesOf(access: StoreAccess, owner: (() => string | undefined) | undefined): (name?: string) => Space {
  const { store, clock, hints } = access;
  let tidiedAt = -Infinity;

  /** A fleet of plain clients must do its own upkeep. */
  async function tidy(): Promise<void> {
    if (owner || clock.now() - tidiedAt < TIDY_EVERY_MS) return;
    tidiedAt = clock.now();
    try {
      const { now, nextTupleAt, hasSignals } = await store.survey({ kinds: [], singletons: [] });
      const due = nextTupleAt !== null && nextTupleAt <= now;
      if (due || hasSignals) {
        const more = await store.expireTuples();
        if ((await store.wakeSignalled()).again || more) tidiedAt = -Infinity;
        hints.receive({ kind: "changed" });
      }
    } catch (error) {
      // The call that it rides on has succeeded, or will report the trouble itself.
      if (!isStoreError(error) && !hasCode(error, "STOPPED")) throw error;
    }
  }

  return (name = DEFAULT_SPACE) =>
    name === SYSTEM_SPACE ? openSystemSpace(access) : openSpace(name, { access, tidy, owner: () => owner?.() });
}
