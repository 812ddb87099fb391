import { FOR_EVER, type ScheduleFailure, type Tick, type TickBatch, type TickResult } from "../contract.js";
import { type Announced, workHints } from "../hints.js";
import { backlogOf, EXACT_UP_TO, measureRoom, reserveRoom } from "../limits/capacity.js";
import { markKeysDirty } from "../limits/dirty-keys.js";
import { isPaused } from "../limits/pauses.js";
import { chunksOf, insertTasks } from "../queue/insert-tasks.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, isKey } from "../sql/fragments.js";
import { atomically, atomicallyByQuery, onlyRow } from "../sql/operation.js";
import { byDialect, type Operation, type Query, q } from "../sql/query.js";
import { hasRevision, recordLastRuns } from "./last-runs.js";

// A tick is optimistic. A node reads the schedules that are due and works out their runs, with no lock held. One transaction
// then gives a new revision to each schedule that still has the one that was read, and inserts the runs of exactly those.

const READ_AT = { id: "text", revision: "int" } as const;

/** Matches the schedule `s` to the row `r` of a batch, unless it has changed since it was read or somebody has locked it. */
const IS_UNCHANGED = q`s.id ${isKey(q`r.id`)}
  and (select 1 from watchbill.schedules u where u.id = r.id and u.revision = r.revision for update skip locked) is not null`;

/** PostgreSQL needs the table's name beside a batch with the same columns, and SQLite refuses it. */
const RETURNING = byDialect({ sqlite: q`returning id, error`, postgres: q`returning s.id, s.error` });

/** Moves the schedules of one name on, and enqueues their runs, in two round trips. */
export function* tickSchedules(batch: TickBatch, revision: number): Operation<Announced<TickResult[]>> {
  const { name } = batch;
  const backlog = backlogOf(batch);
  const keys = batch.ticks.flatMap(({ key }) => key ?? []);
  const [, , rooms, pauses] = yield* atomically([
    ...measureRoom(backlog, batch.ticks.flatMap(({ runs }) => runs).length, 1),
    keys.length > 0 &&
      q<{ key: string }>`
        select key from watchbill.pauses where name = ${name} and key ${isIn(keys)} and until + 0 = ${FOR_EVER}`,
  ]);
  const { room, most } = onlyRow(rooms);
  const pausedKeys = new Set<string | undefined>(pauses.map(({ key }) => key));
  const unpaused = batch.ticks.filter(({ key }) => !pausedKeys.has(key));
  const ticks = withinRoom(
    unpaused,
    room,
    `${JSON.stringify(name)} had no room: at most ${most} of its tasks may wait.`,
  );
  const runs = ticks.flatMap((tick) => tick.runs);
  const reservation = runs.length > 0 && most <= EXACT_UP_TO && reserveRoom(backlog, runs.length);

  const move = moveOn(ticks, revision, q`${reservation ? reservation.fits : q`true`} and not ${isPaused(name)}`);
  const scheduleOf = new Map(ticks.flatMap((tick) => tick.runs.map((run) => [run, tick.id])));
  const inserts = chunksOf(runs).map((chunk) => {
    const pairs = chunk.map((run) => ({ schedule: scheduleOf.get(run), runId: run.id }));
    const ofMoved = q`
      select p.run_id from ${table(pairs, { schedule: "text", runId: "text" })} p where ${hasRevision(q`p.schedule`, revision)}`;
    return insertTasks({ ...batch, tasks: chunk }, chunk, q`r.id ${isIn(ofMoved)}`);
  });
  const lastRuns = ticks.flatMap(({ id, runs }) => runs.slice(-1).map((run) => ({ schedule: id, runId: run.id })));
  const aside = setAside(
    name,
    batch.ticks.filter(({ key }) => pausedKeys.has(key)),
  );
  const rowsOf = yield* atomicallyByQuery([
    ...(reservation ? reservation.queries : []),
    move,
    ...inserts,
    recordLastRuns(lastRuns, revision),
    markKeysDirty(runs.map(({ key }) => ({ name, key }))),
    aside,
  ]);
  const made = inserts.flatMap((insert) => rowsOf(insert)).map(({ seq }) => ({ name, seq: Number(seq) }));
  return { result: [...rowsOf(move), ...rowsOf(aside)], hints: workHints(made) };
}

/** Skips the runs that do not fit. Of one schedule's runs, the latest are kept. */
function withinRoom(ticks: readonly Tick[], room: number, error: string): Tick[] {
  let left = Math.max(0, room);
  return ticks.map((tick) => {
    const excess = Math.max(0, tick.runs.length - left);
    left -= tick.runs.length - excess;
    return excess === 0 ? tick : { ...tick, runs: tick.runs.slice(excess), skipped: tick.skipped + excess, error };
  });
}

function moveOn(ticks: readonly Tick[], revision: number, condition: Query): Query<TickResult> | false {
  if (ticks.length === 0) return false;
  const rows = ticks.map((tick) => ({ ...tick, runId: tick.runs.at(-1)?.id }));
  const batch = table(rows, { ...READ_AT, nextAt: "int", skipped: "int", error: "text", runId: "text" });
  const isIdTaken = hasAny(q`from watchbill.tasks t where t.id = r.run_id and t.nonce <> 0`);
  return q`
    update watchbill.schedules as s
    set revision = ${revision}, next_at = r.next_at, due_at = r.next_at, skipped = s.skipped + r.skipped,
      error = case when ${isIdTaken} then 'Another task has the id ' || r.run_id || '.' else r.error end
    from ${batch} r where ${condition} and ${IS_UNCHANGED} ${RETURNING}`;
}

/**
 * Takes the schedules of paused keys out of the due ones, until `resume` puts them back. Sharing the pause's row makes a
 * `resume` that comes at the same time wait, and then see them.
 */
function setAside(name: string, ticks: readonly Tick[]): Query<TickResult> | false {
  if (ticks.length === 0) return false;
  const pause = q`select 1 from watchbill.pauses p where p.name = ${name} and p.key = r.key and p.until = ${FOR_EVER}`;
  return q`
    update watchbill.schedules as s set due_at = null, paused_key = r.key, error = null
    from ${table(ticks, { ...READ_AT, key: "text" })} r
    where (${pause} for key share skip locked) is not null and ${IS_UNCHANGED} ${RETURNING}`;
}

export function* postponeSchedules(failures: readonly ScheduleFailure[], retryAt: number): Operation<void> {
  yield* q`
    update watchbill.schedules as s set due_at = ${retryAt}, error = r.error
    from ${table(failures, { ...READ_AT, error: "text" })} r where ${IS_UNCHANGED}`;
}
