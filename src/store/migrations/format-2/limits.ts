import type { Ddl } from "./ddl.js";

/** See limits/limited-claim.ts, limits/key-queues.ts and limits/dirty-keys.ts. */
export function limits(ddl: Ddl): string[] {
  return [
    // Enqueues read `task_types`, so what every limited claim rewrites is kept apart from it.
    ...ddl.renameTable("kinds", "task_types"),
    `create table watchbill.limit_states (
      name ${ddl.label} primary key, starts text, turn bigint not null default 0, claimed_by text not null default '',
      opened_by text not null default '')`,
    "insert into watchbill.limit_states (name, starts, turn) select name, starts, turn from watchbill.task_types",
    "alter table watchbill.task_types drop column starts",
    "alter table watchbill.task_types drop column turn",
    "alter table watchbill.task_types add column has_key integer",

    "drop index watchbill.lanes_open",
    "drop index watchbill.lanes_timed",
    ...ddl.renameTable("lanes", "key_queues"),
    "alter table watchbill.key_queues add column opened_by text not null default ''",
    ddl.index("key_queues_open", "key_queues (name, rank, turn) where turn is not null"),
    ddl.index("key_queues_timed", "key_queues (name, wake_at) where wake_at is not null"),

    `create table watchbill.dirty_keys (seq ${ddl.serial}, name ${ddl.label} not null, key ${ddl.label} not null)`,
    `insert into watchbill.dirty_keys (name, key)
      select name, key from watchbill.nudges group by name, key order by min(seq)`,
    ddl.index("dirty_keys_by_name", "dirty_keys (name, seq)"),
    "drop table watchbill.nudges",

    // See limits/shared-limits.ts.
    `create table watchbill.shared_limits (
      name ${ddl.label} primary key, starts text, claimed_by text not null default '', wanted_by text, wanted_on text,
      wanted_until bigint)`,
    // A name's or a shared limit's own row has the empty key. `allowance` is JSON.
    `create table watchbill.limit_overrides (
      scope ${ddl.label} not null, name ${ddl.label} not null, key ${ddl.label} not null, allowance text not null,
      primary key (scope, name, key))`,
    // The shared limit and the batch of the task's latest claim.
    `alter table watchbill.tasks add column shared_limit ${ddl.label}`,
    "alter table watchbill.tasks add column batch bigint",
  ];
}
