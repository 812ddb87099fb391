import { cancelTasks } from "../admin/cancel.js";
import type { Target } from "../admin/controls.js";
import { type Announced, type Hint, workHints } from "../hints.js";
import { table } from "../sql/batch.js";
import { isIn, isKey } from "../sql/fragments.js";
import { atomically, atomicallyByQuery } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { markKeysDirty } from "./dirty-keys.js";
import { cancelOfKey, lockKeyCancels } from "./key-cancels.js";

type Assignment = { readonly seq: number; readonly key: string };

const batchOf = (keys: readonly Assignment[]): Query =>
  table(
    keys.map(({ seq, key }) => ({ task: seq, newKey: key })),
    { task: "int", newKey: "text" },
  );

/** It passes over a task that a caller's open transaction has locked, because waiting would stall the node's claims. */
function setKeys(keys: readonly Assignment[], condition: Query): Query {
  const unlocked = q`select seq from watchbill.tasks where seq ${isIn(keys.map(({ seq }) => seq))} for update skip locked`;
  return q`
    update watchbill.tasks as t set key = r.new_key from ${batchOf(keys)} r
    where t.seq ${isKey(q`r.task`)} and t.seq + 0 ${isIn(unlocked)} and t.key is null and ${condition}`;
}

/** Gives their keys to tasks that were enqueued by name, and cancels those whose key was cancelled before that. */
export function* assignKeys(name: string, keys: readonly Assignment[]): Operation<Announced<void>> {
  const nonce = cancelOfKey(q`r.new_key`);
  const [, , , unassigned] = yield* atomically([
    lockKeyCancels(name),
    setKeys(keys, q`${nonce} is null`),
    markKeysDirty(keys.map(({ key }) => ({ name, key }))),
    q<Target & Assignment & { nonce: number | null }>`
      select t.seq, t.parent, r.new_key as key, ${nonce} as nonce from ${batchOf(keys)} r
      join watchbill.tasks t on t.seq ${isKey(q`r.task`)} where t.key is null`,
  ]);
  const hints: Hint[] = [];
  for (const cancel of new Set(unassigned.flatMap((task) => task.nonce ?? []))) {
    const cancelled = unassigned.filter((task) => task.nonce === cancel);
    const change = cancelTasks(cancelled, cancel, q`true`);
    const rowsOf = yield* atomicallyByQuery([change.lock, ...change.queries, setKeys(cancelled, q`true`)]);
    hints.push(...change.hints, ...workHints(rowsOf(change.readied)));
  }
  return { result: undefined, hints };
}
