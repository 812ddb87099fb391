import type { Ddl } from "./ddl.js";

/** See the folder streams/. */
export function streams(ddl: Ddl): string[] {
  return [
    // The position after which the chunks of the task's present round begin. Null until it has emitted one.
    "alter table watchbill.tasks add column stream_from bigint",
    // A row is a chunk, with a `value`, or a reset of the step's chunks from the position `reset_from` on.
    `create table watchbill.chunks (
      task bigint not null, position bigint not null, reset_from bigint, round integer not null, round_size integer not null,
      is_first smallint not null, step ${ddl.label} not null, value text, primary key (task, position))`,
    ddl.index("chunks_first", "chunks (task, position) where is_first = 1"),
  ];
}
