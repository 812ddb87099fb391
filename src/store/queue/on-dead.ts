import { type Claim, onDeadName } from "../contract.js";
import { table } from "../sql/batch.js";
import { NOW } from "../sql/fragments.js";
import type { Optional } from "../sql/operation.js";
import { type Query, q } from "../sql/query.js";
import { CLAIM_COLUMNS, claimRow, IS_HELD } from "./fence.js";
import { declaredVersion } from "./insert-tasks.js";

export interface Death {
  readonly task: Claim & { readonly id: string; readonly name: string };
  readonly error: string;
}

/** Whether the task `alias` is an `onDead` task of the one with this `seq`, which has one for each time that it died. */
export const isOnDeadOf = (seq: Query, alias: Query): Query => q`
  ${alias}.id > 'onDead:' || ${seq} || ':' and ${alias}.id < 'onDead:' || ${seq} || ';' and ${alias}.name like ${onDeadName("%")}`;

/**
 * Enqueues each dying task's `onDead` as a task of its own, so that it survives a crash. Run it before the statement that
 * ends the claims.
 */
export function enqueueOnDead(deaths: readonly Death[]): Optional<{ name: string; seq: number }> {
  if (deaths.length === 0) return false;
  const rows = deaths.map(({ task, error }) => ({
    ...claimRow(task),
    id: `onDead:${task.seq}:${task.fence}`,
    name: onDeadName(task.name),
    deadName: task.name,
    deadId: JSON.stringify(task.id),
    error,
  }));
  const batch = table(rows, {
    ...CLAIM_COLUMNS,
    id: "text",
    name: "text",
    deadName: "text",
    deadId: "text",
    error: "text",
  });
  const dead = q`from watchbill.tasks t where t.seq = r.task`;
  return q`
    insert into watchbill.tasks (id, name, version, nonce, rank, state, created_at, scheduled_at, run_at, tags, input)
    select r.id, r.name, ${declaredVersion(q`r.name`)}, 0, 0, 'waiting', clock.now, clock.now, clock.now, (select t.tags ${dead}),
      '{"id":' || r.dead_id || ',"input":' || (select t.input ${dead}) || ',"error":' || r.error || '}'
    from ${batch} r, (select ${NOW} as now) clock
    where (select k.has_on_dead from watchbill.task_types k where k.name = r.dead_name) = 1 and ${IS_HELD}
    on conflict (id) do nothing returning name, seq`;
}
