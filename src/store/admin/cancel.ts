import { markTasksKeysDirty } from "../limits/dirty-keys.js";
import { lockTasks } from "../queue/fence.js";
import { trimHistory } from "../queue/history.js";
import { isIn, NOW } from "../sql/fragments.js";
import type { Optional } from "../sql/operation.js";
import { type Query, q } from "../sql/query.js";
import { wakeJoined } from "../waits/joins.js";
import { endWaits } from "../waits/wake.js";
import { addControls, type Change, isChosenBy, type Target } from "./controls.js";

export const MAY_CANCEL = q`t.ended_at + 0 is null`;

/** Cancels those of the tasks `t` that match `condition` and have not ended. */
export function cancelTasks(targets: readonly Target[], nonce: number, condition: Query): Change {
  const seqs = targets.map(({ seq }) => seq);
  const parents = [...new Set(targets.flatMap(({ parent }) => parent ?? []))];
  const chosen = q`t.seq ${isIn(seqs)} and ${MAY_CANCEL} and ${isChosenBy(nonce)}`;
  const [readied, ...afterWaking] = wakeJoined(parents);
  const queries: Optional[] = [
    ...addControls("cancelled", seqs, nonce, q`${MAY_CANCEL} and ${condition}`),
    q`insert into watchbill.events (task, fence, kind, step, at, node, started_at)
      select t.seq, t.fence, 'cancelled', '', ${NOW}, t.owner, t.started_at from watchbill.tasks t
      where ${chosen} and coalesce(t.owner, '') <> '' on conflict do nothing`,
    trimHistory(chosen),
    markTasksKeysDirty(seqs, MAY_CANCEL),
    q`update watchbill.tasks as t set state = 'cancelled', owner = null, ended_at = ${NOW}, coalesce_key = null where ${chosen}`,
    ...endWaits(seqs),
    readied,
    ...afterWaking,
  ];
  return { lock: lockTasks([...seqs, ...parents]), queries, readied, hints: [{ kind: "cancel" }] };
}
