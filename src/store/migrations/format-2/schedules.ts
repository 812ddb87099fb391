import type { Ddl } from "./ddl.js";

/** See the folder schedules/. */
export function schedules(ddl: Ddl): string[] {
  // The id of a tick's task ends with the tick's time, which is all that is left of a run that was pruned.
  const timeInId = ddl.isPostgres
    ? "(extract(epoch from right(s.last_task, 24)::timestamptz) * 1000)::bigint"
    : "unixepoch(substr(s.last_task, -24)) * 1000";
  return [
    ...ddl.renameTable("schedules", "old_schedules"),
    // `next_at` is the next tick. `due_at` is when a node must next look at the row: as a rule the same time, but null
    // while the schedule or its key is paused. `declared_by` is null for a schedule that was set at run time, and
    // `version` is that of the task for which its input was written.
    `create table watchbill.schedules (
      id ${ddl.label} primary key, name ${ddl.label} not null, revision bigint not null, next_at bigint, due_at bigint,
      skipped bigint not null default 0, version integer not null default 0, paused smallint not null default 0,
      paused_key ${ddl.label}, declared_by text, error text, spec text not null, tags text not null default '[]',
      input text not null default '{"$wb":"undefined"}')`,
    `insert into watchbill.schedules (id, name, revision, next_at, due_at, declared_by, spec)
      select 'cron:' || name, name, 0, next_at, next_at, declared_by, spec from watchbill.old_schedules`,
    ddl.index("schedules_due", "schedules (name, due_at) where due_at is not null"),
    ddl.index("schedules_by_name", "schedules (name, id)"),
    ddl.index("schedules_by_paused_key", "schedules (name, paused_key) where paused_key is not null"),
    ddl.index("schedules_failing", "schedules (id) where error is not null"),

    // `state` and `ended_at` are null for as long as the task has its own row.
    `create table watchbill.last_runs (
      schedule ${ddl.label} primary key, task bigint, at bigint not null, ended_at bigint, state text, id text not null)`,
    `insert into watchbill.last_runs (schedule, task, at, id)
      select 'cron:' || s.name, (select t.seq from watchbill.tasks t where t.id = s.last_task), ${timeInId}, s.last_task
      from watchbill.old_schedules s where s.last_task is not null`,
    ddl.index("last_runs_by_task", "last_runs (task)"),
    "drop table watchbill.old_schedules",
    ...keepOutcomes(ddl),
  ];
}

/**
 * Copies the outcome of a schedule's last run when its task is deleted, whatever deletes it. Runs have the nonce 0, so the
 * trigger does not fire for tasks that callers enqueue.
 */
function keepOutcomes(ddl: Ddl): string[] {
  const update = `update watchbill.last_runs
    set state = case when old.ended_at is null then 'cancelled' else old.state end, ended_at = old.ended_at`;
  const event = "after delete on watchbill.tasks for each row when (old.nonce = 0)";
  if (!ddl.isPostgres)
    return [`create trigger watchbill.run_removed ${event} begin ${update} where task = old.seq; end`];
  // Whoever has locked the row is replacing or deleting it. That may be a caller's long transaction, so do not wait.
  return [
    `create function watchbill.keep_outcome() returns trigger language plpgsql set search_path = pg_catalog, pg_temp as $$
      begin
        ${update} where schedule = (select schedule from watchbill.last_runs where task = old.seq for update skip locked);
        return null;
      end $$`,
    `create trigger run_removed ${event} execute function watchbill.keep_outcome()`,
  ];
}
