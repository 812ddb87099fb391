import type { Ddl } from "./ddl.js";

/** See monitoring/activity.ts and monitoring/frozen-nodes.ts. */
export function monitoring(ddl: Ddl): string[] {
  return [
    // A row covers `width` milliseconds from `at`: a minute or an hour. The empty name stands for all names together.
    `create table watchbill.activity (
      width integer not null, name ${ddl.label} not null, at bigint not null, done bigint not null, failed bigint not null,
      dead bigint not null, starts bigint not null, wait_ms bigint not null, max_wait_ms bigint not null,
      runs bigint not null, run_ms bigint not null, max_run_ms bigint not null, primary key (width, name, at))`,
    ddl.index("activity_by_time", "activity (width, at)"),
    // The number of the last batch that each process has added.
    `create table watchbill.activity_writers (id ${ddl.label} primary key, batch integer not null, at bigint not null)`,
    ddl.index("activity_writers_by_time", "activity_writers (at)"),

    `create table watchbill.frozen_nodes (node ${ddl.label} primary key, at bigint not null)`,
  ];
}
