import {
  ACTIVITY_KEPT_MS,
  type ActivityBatch,
  type ActivityPeriod,
  type ActivityRow,
  ALL_NAMES,
  HOUR_MS,
  MINUTE_MS,
  type NamedActivity,
} from "../contract.js";
import { table } from "../sql/batch.js";
import { ADDRESS, isIn, NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { literal, type Operation, type Query, q } from "../sql/query.js";

// All nodes add to the same rows, so the table's size does not depend on how many there are or how often they restart.
// Each count also goes into a row for its hour and into rows for all names, which keeps the read of a week short.

const SUMS = ["done", "failed", "dead", "starts", "wait_ms", "runs", "run_ms"];
const MAXIMA = ["max_wait_ms", "max_run_ms"];
const listOf = (sum: (column: string) => string, maximum = sum): Query =>
  literal([...SUMS.map(sum), ...MAXIMA.map(maximum)].join(", "));

const COLUMNS = listOf((column) => column);
const TOTALS = listOf(
  (column) => `cast(sum(${column}) as bigint) as ${column}`,
  (column) => `max(${column}) as ${column}`,
);
const MERGE = listOf(
  (column) => `${column} = a.${column} + excluded.${column}`,
  (column) => `${column} = case when a.${column} > excluded.${column} then a.${column} else excluded.${column} end`,
);
const BATCH_COLUMNS = {
  name: "text",
  at: "int",
  done: "int",
  failed: "int",
  dead: "int",
  starts: "int",
  waitMs: "int",
  maxWaitMs: "int",
  runs: "int",
  runMs: "int",
  maxRunMs: "int",
} as const;

/** Far more than a batch adds as a rule, so that pruning catches up after a pause. */
const PRUNED_AT_ONCE = 2000;

export function* addActivity({ writer, number, minutes }: ActivityBatch): Operation<void> {
  const copies = literal(`(select ${MINUTE_MS} as width union all select ${HOUR_MS}) widths,
    (select 0 as is_total union all select 1) kinds`);
  const isNew = q`(select w.batch from watchbill.activity_writers w where w.id = ${writer}) < ${number}`;
  yield* atomically([
    // This locks the writer's row, so a repeat of the batch waits for the first try, and then sees its number.
    q`insert into watchbill.activity_writers (id, batch, at) values (${writer}, 0, ${NOW})
      on conflict (id) do update set at = excluded.at`,
    // Sorted, because two nodes that updated the same rows in different orders would deadlock.
    q`insert into watchbill.activity as a (width, name, at, ${COLUMNS})
      select width, row_name, row_at, ${TOTALS} from (
        select width, case when is_total = 1 then ${ALL_NAMES} else r.name end as row_name, r.at - r.at % width as row_at, ${COLUMNS}
        from ${table(minutes, BATCH_COLUMNS)} r, ${copies}) copies
      where ${isNew} group by width, row_name, row_at order by width, row_name, row_at
      on conflict (width, name, at) do update set ${MERGE}`,
    q`update watchbill.activity_writers set batch = ${number} where id = ${writer} and batch < ${number}`,
    ...[MINUTE_MS, HOUR_MS].map((width) => pruneOld("activity", q`width = ${width}`)),
    pruneOld("activity_writers", q`true`),
  ]);
}

/** The extra hour keeps the first point of a week's chart whole. */
function pruneOld(name: string, which: Query): Query {
  const rows = literal(`watchbill.${name}`);
  return q`delete from ${rows} where ${ADDRESS} ${isIn(q`
    select ${ADDRESS} from ${rows} where ${which} and at < ${NOW} - ${ACTIVITY_KEPT_MS + HOUR_MS}
    order by at limit ${PRUNED_AT_ONCE} for update skip locked`)}`;
}

function rowsIn({ since, until }: ActivityPeriod, stepMs: number): Query {
  const width = [since, until, stepMs].every((ms) => ms % HOUR_MS === 0) ? HOUR_MS : MINUTE_MS;
  return q`from watchbill.activity where width = ${width} and at >= ${since} and at < ${until}`;
}

export function* sumActivity(period: ActivityPeriod, limit: number): Operation<NamedActivity[]> {
  // Grouping by the bare column would tempt the planner to read the whole week in the primary key's order.
  return yield* q<NamedActivity>`
    select * from (select name || '' as name, ${TOTALS} ${rowsIn(period, HOUR_MS)} group by 1) sums
    order by starts + runs + dead desc, name limit ${limit}`;
}

export function* readActivity(
  names: readonly string[],
  period: ActivityPeriod,
  stepMs: number,
): Operation<ActivityRow[]> {
  const rows = yield* atomically(
    names.map(
      (name) => q<ActivityRow>`
        select name, at - (at - ${period.since}) % ${stepMs} as at, ${TOTALS} ${rowsIn(period, stepMs)} and name = ${name}
        group by 1, 2`,
    ),
  );
  return rows.flat();
}
