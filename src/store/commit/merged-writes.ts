import { Batcher } from "../../base/batcher.js";
import type { Clock } from "../../base/clock.js";
import type { Grouped } from "../contract.js";
import type { PoolName, RunOptions } from "../database.js";
import type { Announced } from "../hints.js";
import { onlyRow } from "../sql/operation.js";
import type { Operation } from "../sql/query.js";
import type { Runner } from "./runner.js";

/**
 * Makes a function that writes an item together with those that arrive at about the same time. Unlike with `groupCommit`,
 * they share their statements too: `write` takes them all, and gives a result for each.
 */
export function mergedWrites<Item, Result extends NonNullable<unknown>>(
  { runner, clock, pool }: { readonly runner: Runner; readonly clock: Clock; readonly pool: PoolName },
  write: (items: readonly Item[]) => Operation<Announced<Result[]>>,
): (item: Item, bytes: number) => Promise<Result> {
  const send = (items: readonly Item[], options: RunOptions) => runner.write(() => write(items), options);
  const batcher = new Batcher<Item, Grouped<Result>>(clock, (items) =>
    runner.contentionOf(pool).sendGroup(items, { send }),
  );
  return async (item, bytes) =>
    (await batcher.add(item, bytes)) ?? onlyRow(await runner.writeAlone(() => write([item]), pool));
}
