import { FOR_EVER, type StoredSchedule, type Tick } from "../contract.js";
import { queueFull } from "../errors.js";
import { type Announced, workHints } from "../hints.js";
import { backlogOf, measureRoom } from "../limits/capacity.js";
import { markKeysDirty } from "../limits/dirty-keys.js";
import { isPaused, pausedUntil } from "../limits/pauses.js";
import { hasAny, isKey, NOW, table } from "../sql/fragments.js";
import { atomically, atomicallyByQuery, onlyRow } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { chunksOf, insertTasks } from "../queue/insert-tasks.js";

/** `key` is that of the schedule's tasks, if they have one. */
export function* readSchedules(
  wanted: readonly { name: string; key: string | undefined }[],
): Operation<{ now: number; schedules: StoredSchedule[] }> {
  const [clock, schedules] = yield* atomically([
    q<{ now: number }>`select ${NOW} as now`,
    q<StoredSchedule>`
      select r.name, spec, next_at, exists (select 1 from watchbill.nodes n where n.id = s.declared_by) as author_is_alive,
        ${isPaused(q`r.name`)} or ${pausedUntil(q`r.name`, q`r.key`)} = ${FOR_EVER} as is_paused,
        coalesce((select k.version from watchbill.task_types k where k.name = r.name), 0) as version
      from ${table(wanted, { name: "text", key: "text" })} r left join watchbill.schedules s on s.name ${isKey(q`r.name`)}`,
  ]);
  return { now: onlyRow(clock).now, schedules };
}

/** Declaring the same `spec` again leaves the next tick where it is. */
export function* declareSchedule(name: string, spec: string, nextAt: number | null, node: string): Operation<void> {
  yield* q`
    insert into watchbill.schedules as s (name, spec, declared_by, next_at) values (${name}, ${spec}, ${node}, ${nextAt})
    on conflict (name) do update set spec = excluded.spec, declared_by = excluded.declared_by,
      next_at = case when s.spec = excluded.spec then s.next_at else excluded.next_at end`;
}

/** Moves a schedule on, and enqueues its runs. Of many nodes that send the same tick, one does it. */
export function* tickSchedule(tick: Tick): Operation<Announced<void>> {
  const { name, tasks } = tick.runs;
  const isDue = q`s.name = ${name} and s.spec = ${tick.spec} and s.next_at = ${tick.from} and not ${isPaused(name)}`;
  const isOverlap = hasAny(q`from watchbill.tasks t where t.id = s.last_task and t.ended_at + 0 is null`);
  const [[schedule], , , rooms] = yield* atomically([
    q<{ isOverlap: number }>`select ${isOverlap} as is_overlap from watchbill.schedules s where ${isDue}`,
    ...measureRoom(backlogOf(tick.runs), tasks.length),
  ]);
  if (!schedule) return { result: undefined, hints: [] };
  const runs = tick.skipIfUnfinished && schedule.isOverlap ? [] : tasks;
  const { room, most } = onlyRow(rooms);
  if (runs.length > Math.max(0, room)) throw queueFull(name, most, runs.length);
  // The check locks the schedule's row, so it gives the same answer to every later statement.
  const isStillDue = q`(select 1 from watchbill.schedules s where ${isDue} for update) is not null`;
  const inserts = chunksOf(runs).map((chunk) => insertTasks(tick.runs, chunk, isStillDue));
  const rowsOf = yield* atomicallyByQuery([
    ...inserts,
    markKeysDirty(runs.map(({ key }) => ({ name, key }))),
    q`update watchbill.schedules as s set next_at = ${tick.to}, last_task = coalesce(${runs.at(-1)?.id}, last_task) where ${isDue}`,
  ]);
  const made = inserts.flatMap((insert) => rowsOf(insert)).map(({ seq }) => ({ name, seq: Number(seq) }));
  return { result: undefined, hints: workHints(made) };
}
