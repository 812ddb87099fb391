import type { Dialect } from "../../sql/query.js";
import { Ddl } from "./ddl.js";
import { controls } from "./controls.js";
import { leases } from "./leases.js";
import { limits } from "./limits.js";
import { messages } from "./messages.js";
import { monitoring } from "./monitoring.js";
import { occupancy } from "./occupancy.js";
import { retention } from "./retention.js";
import { schedules } from "./schedules.js";
import { SQL_FUNCTIONS } from "./sql-functions.js";
import { SQL_INBOXES, SQL_VIEWS } from "./sql-views.js";
import { streams } from "./streams.js";
import { tags } from "./tags.js";
import { tasks } from "./tasks.js";
import { tuples } from "./tuples.js";
import { vacuuming } from "./vacuuming.js";
import { waits } from "./waits.js";

const PARTS = [
  (ddl: Ddl) => (ddl.isPostgres ? [] : SQL_INBOXES),
  leases,
  tasks,
  controls,
  limits,
  waits,
  tuples,
  retention,
  messages,
  streams,
  schedules,
  tags,
  occupancy,
  monitoring,
  vacuuming,
  (ddl: Ddl) => (ddl.isPostgres ? SQL_FUNCTIONS : SQL_VIEWS),
];

export const CHANGED_BY_FORMAT_2 =
  "tasks nodes steps events kinds lanes nudges waits signals settings tuples tuple_keys tuple_events pauses schedules".split(
    " ",
  );

/** Turns a store of format 1 into one of format 2. */
export function format2(dialect: Dialect): string[] {
  const ddl = new Ddl(dialect);
  return PARTS.flatMap((part) => part(ddl));
}
