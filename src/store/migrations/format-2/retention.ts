import type { Ddl } from "./ddl.js";

/** See retention/retention.ts. */
export function retention(ddl: Ddl): string[] {
  return [
    "alter table watchbill.tasks add column pinned smallint not null default 0",
    "drop index watchbill.tasks_ended",
    ddl.index("tasks_ended", "tasks (name, state, pinned, ended_at) where ended_at is not null"),
    ddl.index("tasks_pinned", "tasks (parent, seq) where pinned = 1"),
    ddl.index("pauses_ending", "pauses (until)"),
    "create table watchbill.pinning_parents (task bigint primary key)",
    "create table watchbill.pruned_tasks (task bigint primary key)",
  ];
}
