import type { Batcher } from "../base/batcher.js";
import type { Claim } from "../store/contract.js";
import type { Store } from "../store/store.js";

/**
 * Divides tasks between two batchers, so that the node works on one batch while PostgreSQL works on the other. A task's own
 * writes stay in order. SQLite works on the node's thread, and gets one batcher.
 */
export function batcherPair<Item, Result>(
  { dialect }: Pick<Store, "dialect">,
  make: () => Batcher<Item, Result>,
): (task: Pick<Claim, "seq">) => Batcher<Item, Result> {
  const even = make();
  const odd = dialect === "postgres" ? make() : even;
  return ({ seq }) => (seq % 2 === 0 ? even : odd);
}
