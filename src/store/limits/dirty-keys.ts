import { table } from "../sql/batch.js";
import { isIn } from "../sql/fragments.js";
import { type Query, q } from "../sql/query.js";

// Whatever could let a key start another task marks that key as dirty, and the next claim looks at it again. Marks are only
// ever inserted, so a writer takes no lock that a claim needs. A needless mark does no harm.

export interface Keyed {
  readonly name: string;
  readonly key?: string | null | undefined;
}

export function markKeysDirty(tasks: readonly Keyed[]): Query | false {
  const distinct = new Map<string, Keyed>();
  for (const task of tasks) if (task.key) distinct.set(`${task.name}\0${task.key}`, task);
  if (distinct.size === 0) return false;
  const batch = table([...distinct.values()], { name: "text", key: "text" });
  return q`insert into watchbill.dirty_keys (name, key) select name, key from ${batch} r`;
}

/** The same for tasks whose keys only the store knows. The condition sees each task as `t`. */
export function markTasksKeysDirty(seqs: readonly number[], condition = q`true`): Query {
  return q`
    insert into watchbill.dirty_keys (name, key)
    select name, key from watchbill.tasks t where seq ${isIn(seqs)} and coalesce(key, '') <> '' and ${condition}`;
}
