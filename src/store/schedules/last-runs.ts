import { table } from "../sql/batch.js";
import { hasAny, isIn, isKey } from "../sql/fragments.js";
import { type Query, q } from "../sql/query.js";

// A schedule's last run has a row apart from the schedule's. When the run's task is deleted, a trigger copies its outcome
// there, and so never meets the lock of a caller who is setting that schedule in an open transaction.

/** Whether the last run of the schedule `s` has not ended. */
export const IS_RUNNING = hasAny(q`
  from watchbill.tasks t
  where t.seq = (select l.task from watchbill.last_runs l where l.schedule = s.id) and t.ended_at + 0 is null`);

/** Makes each task its schedule's last run, if the schedule has this revision. */
export function recordLastRuns(runs: readonly { schedule: string; runId: string }[], revision: number): Query | false {
  if (runs.length === 0) return false;
  return q`
    insert into watchbill.last_runs as l (schedule, task, at, id)
    select r.schedule, t.seq, t.scheduled_at, t.id
    from ${table(runs, { schedule: "text", runId: "text" })} r join watchbill.tasks t on t.id ${isKey(q`r.run_id`)}
    where t.nonce = 0 and ${hasRevision(q`r.schedule`, revision)}
    on conflict (schedule) do update
    set task = excluded.task, at = excluded.at, id = excluded.id, state = null, ended_at = null
    where excluded.task > coalesce(l.task, 0)`;
}

export const hasRevision = (id: string | Query, revision: number): Query =>
  q`coalesce((select h.revision from watchbill.schedules h where h.id = ${id}) = ${revision}, false)`;

/** Deletes schedules with their last runs. The first statement gives a row for each that there was. */
export function deleteSchedules(ids: readonly string[], condition = q`true`): [Query, Query] {
  return [
    q`delete from watchbill.schedules where id ${isIn(ids)} and ${condition} returning 1`,
    q`delete from watchbill.last_runs as l where schedule ${isIn(ids)}
      and not ${hasAny(q`from watchbill.schedules s where s.id = l.schedule`)}`,
  ];
}
