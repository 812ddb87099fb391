import { CRON_PREFIX, type DueSchedule, type NameSchedules, type TickedName } from "../contract.js";
import { isPaused } from "../limits/pauses.js";
import { table } from "../sql/batch.js";
import { flag, hasAny, isIn, isKey, NOW } from "../sql/fragments.js";
import { atomically, onlyRow } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { IS_RUNNING } from "./last-runs.js";

const BATCH = { schedules: 500, smallInputBytes: 8000, largeInputsBytes: 4_000_000 } as const;

/** When the first schedule of a name is due. It reads one index entry, however many schedules there are. */
export const firstDueAt = (name: Query, condition = q`true`): Query => q`(
  select s.due_at from watchbill.schedules s
  where s.name = ${name} and s.due_at is not null and ${condition} order by s.due_at limit 1)`;

/** A task's `cron` option is ticked only by the nodes that declare it, so it stops once no code does. */
const mayTick = (spec: Query): Query => q`(s.declared_by is null or s.spec = coalesce(${spec}, s.spec))`;

const specOf = ({ spec }: TickedName): string | undefined => (spec === null ? "" : spec);

export function* readSchedules(names: readonly TickedName[]): Operation<{ now: number; schedules: NameSchedules[] }> {
  const batch = names.map((each) => ({ name: each.name, spec: specOf(each) }));
  const [clock, schedules] = yield* atomically([
    q<{ now: number }>`select ${NOW} as now`,
    q<NameSchedules>`
      select r.name, ${firstDueAt(q`r.name`, mayTick(q`r.spec`))} as next_at, ${flag(isPaused(q`r.name`))} as is_paused,
        own.spec, ${flag(hasAny(q`from watchbill.nodes n where n.id = own.declared_by`))} as author_is_alive,
        coalesce((select k.version from watchbill.task_types k where k.name = r.name), 0) as version
      from ${table(batch, { name: "text", spec: "text" })} r
      left join watchbill.schedules own on own.id ${isKey(q`${CRON_PREFIX} || r.name`)}`,
  ]);
  return { now: onlyRow(clock).now, schedules };
}

type DueRow = Omit<DueSchedule, "input"> & { readonly input: string | null; readonly bytes: number };

/** It passes over schedules that are locked, or those in a caller's open transaction could fill every batch. */
export function* readDueSchedules(names: readonly TickedName[], now: number): Operation<DueSchedule[]> {
  const share = Math.ceil(BATCH.schedules / names.length);
  const found = yield* atomically(
    names.map(
      (each) => q<DueRow>`
        select id, name, spec, tags, revision, version, next_at, ${flag(IS_RUNNING)} as is_running, octet_length(input) as bytes,
          case when octet_length(input) <= ${BATCH.smallInputBytes} then input end as input
        from watchbill.schedules s where s.name = ${each.name} and s.due_at <= ${now} and ${mayTick(q`${specOf(each)}`)}
        order by s.due_at limit ${share} for update skip locked`,
    ),
  );
  const rows = found.flat();
  let bytes = 0;
  const large = rows.filter((row) => row.input === null && (bytes += row.bytes) <= BATCH.largeInputsBytes);
  const [loaded] = yield* atomically([
    large.length > 0 &&
      q<{ id: string; input: string }>`
        select id, input from watchbill.schedules where id ${isIn(large.map(({ id }) => id))}`,
  ]);
  const inputs = new Map(loaded.map(({ id, input }) => [id, input]));
  return rows.flatMap((row) => {
    const input = row.input ?? inputs.get(row.id);
    return input === undefined ? [] : { ...row, input };
  });
}
