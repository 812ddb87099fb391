import type { Ddl } from "./ddl.js";

export function tuples(ddl: Ddl): string[] {
  return [
    "update watchbill.settings set name = 'tuple_position' where name = 'waker'",
    // Set only within a transaction. See space/tuples.ts.
    `alter table watchbill.tuples add column mark ${ddl.label}`,
    ddl.index("tuples_marked", "tuples (mark) where mark is not null"),
    // How many times the tuple has been lent.
    "alter table watchbill.tuples add column deliveries integer not null default 0",
    // A client of format 1 would write a tuple and wake nobody. With this column renamed, its write fails.
    "drop index watchbill.tuple_events_by_receipt",
    "alter table watchbill.tuple_events rename column receipt to call_id",
    ddl.index("tuple_events_by_call", "tuple_events (call_id) where call_id is not null"),
    "drop index watchbill.tuple_events_unordered",
    ddl.index("tuple_events_unordered", "tuple_events (at, seq) where position is null"),
  ];
}
