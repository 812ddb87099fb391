import type { Ddl } from "./ddl.js";

/** See limits/capacity.ts. */
export function occupancy(ddl: Ddl): string[] {
  const create = `create table watchbill.occupancy (
    name ${ddl.label} primary key, used bigint not null, counted_at bigint, counted_at_seq bigint)`;
  if (ddl.isPostgres) return [create];
  const isBacklog = (row: string): string => `(${row}.state in ('waiting', 'scheduled') and ${row}.resuming = 0)`;
  const trigger = (name: string, event: string, when: string, counter: string, change: string): string => `
    create trigger watchbill.${name} after ${event} when ${when} begin
      insert into watchbill.occupancy (name, used) values (${counter}, ${change})
      on conflict (name) do update set used = used + excluded.used;
    end`;
  const [before, after] = [isBacklog("old"), isBacklog("new")];
  return [
    `${create} without rowid`,
    `insert into watchbill.occupancy (name, used)
      select 'tasks ' || name, count(*) from watchbill.tasks t where ${isBacklog("t")} group by name
      union all select 'tuples ' || space, count(*) from watchbill.tuples group by space`,
    trigger("task_added", "insert on watchbill.tasks", after, "'tasks ' || new.name", "1"),
    trigger(
      "task_moved",
      "update of state on watchbill.tasks",
      `${before} <> ${after}`,
      "'tasks ' || new.name",
      `${after} - ${before}`,
    ),
    trigger("task_removed", "delete on watchbill.tasks", before, "'tasks ' || old.name", "-1"),
    trigger("tuple_added", "insert on watchbill.tuples", "true", "'tuples ' || new.space", "1"),
    trigger("tuple_removed", "delete on watchbill.tuples", "true", "'tuples ' || old.space", "-1"),
  ];
}
