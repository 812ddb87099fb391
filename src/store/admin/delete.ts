import { markTasksKeysDirty } from "../limits/dirty-keys.js";
import { PRUNE_KEY_CANCELS } from "../limits/key-cancels.js";
import { lockTasks } from "../queue/fence.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, isKey } from "../sql/fragments.js";
import { type Query, q } from "../sql/query.js";
import { wakeJoined } from "../waits/joins.js";
import { MAY_CANCEL } from "./cancel.js";
import type { Change, Target } from "./controls.js";

/** An erasure is a deletion that also removes what the store remembers of the tasks' keys. */
export type DeletionKind = "deleted" | "erased";

export interface KeyedTarget extends Target {
  readonly name: string;
  readonly key: string | null;
}

/**
 * Deletes the rows of those of the tasks `t` that match `condition`. That ends their claims and frees their ids. Their steps
 * and history follow by way of `pruned_tasks`, as in retention.
 */
export function deleteTasks(kind: DeletionKind, targets: readonly KeyedTarget[], condition: Query): Change {
  const seqs = targets.map(({ seq }) => seq);
  const parents = [...new Set(targets.flatMap(({ parent }) => parent ?? []))];
  const isChosen = q`t.seq ${isIn(seqs)} and ${condition}`;
  const chosen = q`select t.seq from watchbill.tasks t where ${isChosen}`;
  const [readied, ...afterWaking] = wakeJoined(parents);
  const queries = [
    markTasksKeysDirty(seqs, q`${MAY_CANCEL} and ${condition}`),
    q`insert into watchbill.pruned_tasks (task) ${chosen} on conflict do nothing`,
    q`delete from watchbill.waits where task ${isIn(chosen)}`,
    q`delete from watchbill.rechecks where task ${isIn(chosen)}`,
    q`delete from watchbill.tasks as t where ${isChosen}`,
    readied,
    ...afterWaking,
    ...(kind === "erased" ? forgetUnusedKeys(targets) : []),
  ];
  return { lock: lockTasks([...seqs, ...parents]), queries, readied, hints: [{ kind: "cancel" }] };
}

/** A key often names a customer. Of each key that has no task left, this removes the queue, the pause and the marks. */
function forgetUnusedKeys(targets: readonly KeyedTarget[]): Query[] {
  const keysByName = new Map<string, Set<string>>();
  for (const { name, key } of targets)
    if (key !== null) keysByName.set(name, (keysByName.get(name) ?? new Set()).add(key));
  if (keysByName.size === 0) return [];
  const deletions = [...keysByName].flatMap(([name, keys]) => {
    const rows = Array.from(keys, (key) => ({ key }));
    const inUse = hasAny(
      q`from watchbill.tasks t where t.key ${isKey(q`r.key`)} and t.name || '' = ${name} order by t.key, t.seq`,
    );
    const unused = q`select r.key from ${table(rows, { key: "text" })} r where not ${inUse}`;
    return [q`watchbill.key_queues`, q`watchbill.dirty_keys`, q`watchbill.pauses`].map(
      (source) => q`delete from ${source} where name = ${name} and key ${isIn(unused)}`,
    );
  });
  return [
    // A name's row is the lock for its queues. Without it, a queue that had just been opened for a new task could be deleted.
    q`select 1 from watchbill.limit_states where name ${isIn([...keysByName.keys()])} order by name for update`,
    ...deletions,
    PRUNE_KEY_CANCELS,
  ];
}
