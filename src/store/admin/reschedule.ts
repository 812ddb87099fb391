import type { Rescheduling } from "../contract.js";
import { type Announced, CHANGED, workHints } from "../hints.js";
import { markTasksKeysDirty } from "../limits/dirty-keys.js";
import { lockTasks } from "../queue/fence.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { hasAny, NOW } from "../sql/fragments.js";
import { atomicallyByQuery, onlyRow } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { endWaits } from "../waits/wake.js";
import { addControls, countChanged, findTargets, wasChangedBy } from "./controls.js";

/** Gives a scheduled or waiting task another time or priority. Returns whether this call, or an earlier try of it, did so. */
export function* reschedule(id: string, change: Rescheduling, nonce: number): Operation<Announced<boolean>> {
  const [target] = yield* findTargets([id]);
  if (!target) return { result: false, hints: [] };
  const { seq } = target;
  const { at, delayMs, priority } = change;
  const isMovable = q`t.state || '' in ('scheduled', 'waiting') and not ${wasChangedBy(nonce)}`;
  const movable = q`from watchbill.tasks t where t.seq = ${seq} and ${isMovable}`;
  const movesTime = at !== undefined || delayMs !== undefined;
  const due =
    at === undefined ? q`clock.now + ${delayMs}` : q`case when ${at} > clock.now then ${at} else clock.now end`;
  // A task that has begun keeps the `scheduledAt` that its handler has seen.
  const time = q`run_at = ${due}, scheduled_at = case when t.fence = 0 then ${due} else t.scheduled_at end,
    state = case when ${due} > clock.now then 'scheduled' else 'waiting' end,`;
  const moved = q<{ name: string; seq: number }>`
    update watchbill.tasks as t set ${movesTime ? time : q``} rank = ${priority === undefined ? q`t.rank` : 0 - priority}
    from (select ${NOW} as now) clock where t.seq = ${seq} and ${isMovable} returning name, seq`;
  const counted = countChanged([seq], nonce);
  const rowsOf = yield* atomicallyByQuery([
    lockTasks([seq]),
    moved,
    // A step that is backing off has its own time, and would otherwise put the task back to sleep.
    movesTime &&
      q`update watchbill.steps set wake_at = (select t.run_at ${movable})
        where task = ${seq} and status = 'retrying' and ${hasAny(movable)}`,
    ...endWaits([seq]),
    markTasksKeysDirty([seq], isMovable),
    // The control goes last, because it is what makes a repeat leave the task alone.
    ...addControls("rescheduled", [seq], nonce, isMovable),
    ...FORCE_WRITE,
    counted,
  ]);
  return { result: onlyRow(rowsOf(counted)).tasks > 0, hints: [CHANGED, ...workHints(rowsOf(moved))] };
}
