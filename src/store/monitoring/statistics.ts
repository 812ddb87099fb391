import {
  type CountRequest,
  type CountRow,
  DEFAULTS,
  deathWindow,
  type EndedTasks,
  type IndexedState,
  MAX_NAMES,
  type QueueActivity,
  type RateWindow,
  TASK_STATES,
  type TaskState,
} from "../contract.js";
import { table } from "../sql/batch.js";
import { isIn, NOW } from "../sql/fragments.js";
import { IS_KEYED, IS_PLAIN, IS_SUSPECT } from "../sql/indexes.js";
import { atomically } from "../sql/operation.js";
import { literal, type Operation, q, type Query } from "../sql/query.js";

// Task counts and queue statistics. Apart from an exact count, each reads a bounded range of an index that the queue
// needs anyway. Until vacuum runs, PostgreSQL keeps the index entries of tasks that have left, at the front of their
// queue. In a fast drain, skipping those costs more than all the rest, so queues are read from the back where possible.

export const READY_QUEUES = [IS_PLAIN, IS_SUSPECT, IS_KEYED];

/** The state is spelt out, or no partial index could be used. */
export function inState(state: TaskState): Query {
  return literal(`from watchbill.tasks where state = '${state}'${state === "done" ? " and ended_at is not null" : ""}`);
}

export const unionAll = (queries: readonly Query<unknown>[]): Query =>
  q`${queries.reduce((all, query) => q`${all} union all ${query}`)}`;

/** The distinct values of an indexed column, found by hopping from each to the one before. */
export function distinct(column: "name" | "space", rows: Query, limit: number): Query<{ value: string }> {
  const value = literal(column);
  return q`
    with recursive hops (value, hop) as (
      select (select ${value} ${rows} order by ${value} desc limit 1), 1
      union all select (select ${value} ${rows} and ${value} < hops.value order by ${value} desc limit 1), hop + 1
      from hops where value is not null and hop < ${limit})
    select value from hops where value is not null`;
}

/** The names that have tasks in this state, or a few more. More than `MAX_NAMES` means that some are left out. */
export function namesIn(state: IndexedState): Query<{ value: string }> {
  const rows = state === "done" ? q`from watchbill.tasks where ended_at is not null` : inState(state);
  return distinct("name", rows, MAX_NAMES + 1);
}

/** The store's time, and the names that have tasks, declared or not: as many for each state as `namesIn` gives. */
export function* readTaskNames(): Operation<{ now: number; names: string[] }> {
  const [[clock], ...found] = yield* atomically([
    q<{ now: number }>`select ${NOW} as now`,
    q<{ value: string }>`select distinct name as value ${inState("running")}`,
    ...(["waiting", "scheduled", "suspended", "done"] as const).map(namesIn),
  ]);
  return { now: clock?.now as number, names: [...new Set(found.flat().map(({ value }) => value))] };
}

/**
 * Counts tasks by name and state, leaving out counts of zero. `cap` applies to each count but that of running tasks.
 * It is one statement, so that a task which is changing state is counted once.
 */
export function* countTasks({ names, states = TASK_STATES, cap }: CountRequest): Operation<CountRow[]> {
  const unknown = q`cast(null as bigint)`;
  const exact = (rows: Query, oldestDueAt = unknown): Query => q`
    select name, state, count(*) as tasks, ${oldestDueAt} as oldest_due_at ${rows}
    ${names ? q`and name ${isIn(names)}` : q``} group by name, state`;
  const counts = states.flatMap((state) => {
    if (cap !== undefined && state !== "running") {
      return q`
        select r.name, ${literal(`'${state}'`)} as state, (${countUpTo(cap, state, q`r.name`)}) as tasks,
          ${unknown} as oldest_due_at from ${nameTable(names)} r`;
    }
    if (!ENDED_STATES.includes(state)) return exact(inState(state), state === "waiting" ? q`min(run_at)` : unknown);
    // The ended states share an index, so one pass counts them all.
    const isFirst = state === states.find((each) => ENDED_STATES.includes(each));
    return isFirst ? exact(q`from watchbill.tasks where ended_at is not null`) : [];
  });
  const [rows] = yield* atomically([q<CountRow>`${unionAll(counts)}`]);
  return rows.filter(({ state, tasks }) => tasks > 0 && states.includes(state));
}

const ENDED_STATES: readonly TaskState[] = ["done", "dead", "cancelled"];

const nameTable = (names: readonly string[]): Query =>
  table(
    names.map((name) => ({ name })),
    { name: "text" },
  );

function countUpTo(cap: number, state: IndexedState, name: Query): Query {
  // Given a plain `=`, the planner would drop the order, and read the queue from its front.
  const named = state === "waiting" ? q`name >= ${name} and name <= ${name} order by name desc` : q`name = ${name}`;
  return q`select count(*) from (select 1 ${inState(state)} and ${named} limit ${cap}) found`;
}

/** For each name: its backlog limit, its longest wait, and how many of its tasks ended in the window. */
export function* readQueueActivity(names: readonly string[], window: RateWindow): Operation<QueueActivity[]> {
  const ended = (name: string, state: "done" | "dead", { after, until, cap }: RateWindow): Query<EndedTasks> => q`
    select count(*) as tasks, min(ended_at) as first_at from (
      select ended_at from watchbill.tasks
      where name = ${name} and state = ${state} and pinned = 0 and ended_at > ${after} and ended_at <= ${until}
      order by ended_at desc limit ${cap}) found`;
  const [rows, ...recent] = yield* atomically([
    q<Omit<QueueActivity, "ended">>`
      select r.name, (${oldestDueAt(q`r.name`)}) as oldest_due_at,
        coalesce((select k.max_waiting from watchbill.task_types k where k.name = r.name), ${DEFAULTS.maxWaiting}) as max_waiting
      from ${nameTable(names)} r`,
    ...names.flatMap((name) => [ended(name, "done", window), ended(name, "dead", deathWindow(window))]),
  ]);
  return rows.map((row) => {
    const [done, dead] = recent.slice(2 * names.indexOf(row.name)).flat() as [EndedTasks, EndedTasks];
    return { ...row, ended: { done, dead } };
  });
}

/** A retried task keeps its place in the queue though it has only just become due, so the first task alone would mislead. */
const FRONT_ROWS = 100;

function oldestDueAt(name: Query): Query {
  const fronts = READY_QUEUES.flatMap((which) => {
    const queue = q`${inState("waiting")} and name = ${name} and ${which}`;
    // Tasks starve at the lowest priority, so its front is read separately.
    const lowest = q`(select rank ${queue} order by rank desc limit 1)`;
    return [q`rank < ${lowest}`, q`rank = ${lowest}`].map(
      (ranks) =>
        q`select run_at from (select run_at ${queue} and ${ranks} order by rank, seq limit ${FRONT_ROWS}) front`,
    );
  });
  return q`select min(run_at) from (${unionAll(fronts)}) fronts`;
}
