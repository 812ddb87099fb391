import type { Ddl } from "./ddl.js";

/** To shorten a table's file, vacuum takes an exclusive lock. On a table that often empties, that would stall the queue. */
export function vacuuming(ddl: Ddl): string[] {
  const busyTables =
    "nodes tasks steps events limit_states shared_limits key_queues dirty_keys waits wake_ups rechecks tuples tuple_keys tuple_events cascades pruned_tasks messages chunks";
  return ddl.isPostgres
    ? busyTables.split(" ").map((name) => `alter table watchbill.${name} set (vacuum_truncate = off)`)
    : [];
}
