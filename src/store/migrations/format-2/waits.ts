import type { Ddl } from "./ddl.js";

/** See the folder waits/. */
export function waits(ddl: Ddl): string[] {
  return [
    // Each task that waits for a tuple or for children is made due. It then finds its event, or records its waits anew.
    // Its timeouts are kept with its steps. A task is `scheduled` if one step awaits a retry while another waits.
    `update watchbill.tasks set run_at = coalesce(started_at, 0)
      where state in ('suspended', 'scheduled') and seq in (select task from watchbill.waits)`,
    "drop table watchbill.waits",
    "drop table watchbill.signals",
    // A wait is for `children`, a JSON array of ids, or for a tuple that matches `pattern`. `rejected` holds the tuples
    // that match and do not fit the wait's schema, as a JSON array of their `seq`.
    `create table watchbill.waits (
      seq ${ddl.serial}, task bigint not null, step ${ddl.label} not null, children text, anchor ${ddl.label}, pattern text,
      takes smallint not null default 0, rejected text)`,
    ddl.index("waits_by_task", "waits (task)"),
    ddl.index("waits_by_anchor", "waits (anchor, takes, seq) where anchor is not null"),
    `create table watchbill.wake_ups (
      seq ${ddl.serial}, due_at bigint not null, task bigint, tuple bigint, readers_after bigint, takers_after bigint,
      takers_to_wake integer not null default 1)`,
    ddl.index("wake_ups_due", "wake_ups (due_at, seq)"),
    `create table watchbill.rechecks (
      task bigint primary key, node ${ddl.label} not null, since bigint not null, due_at bigint not null, until bigint not null)`,
    ddl.index("rechecks_due", "rechecks (due_at)"),
  ];
}
