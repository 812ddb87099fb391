import { DEFAULTS } from "../contract.js";
import { PRUNE_KEY_CANCELS } from "../limits/key-cancels.js";
import { trimTupleEvents } from "../space/tuple-events.js";
import { table } from "../sql/batch.js";
import { ADDRESS, flag, hasAny, isIn, joinFirstRows, NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { hasDetailsOf, LOCK, PIECE_BYTES, pruneDetails } from "./details.js";

// Retention works in pieces that are bounded in rows and bytes. A task's row goes first, so nobody can retry a task whose
// steps are half gone. Its steps and history follow, by way of `pruned_tasks`.
//
// A parent that may still run, as a dead or cancelled one does if retried, may still join its children. Those children are
// kept, and are marked as `pinned` so that later passes need not read them again.

const PIECE = { tasks: 2000, groups: 20, parents: 500 } as const;
const KEEP_EVICTIONS_MS = 7 * 86_400_000;

/** Where a node's passes have got to among the parents of pinned children. */
export interface RetentionCursor {
  afterParent: number;
}

/** Deletes one piece of what has been kept long enough. Returns true if more remains. */
export function* prune(cursor: RetentionCursor): Operation<boolean> {
  const hasMore = [yield* unpinChildren(cursor), yield* pruneTasks(), yield* pruneDetails(), yield* trimTupleEvents()];
  const oldPauses = q`
    select ${ADDRESS} from watchbill.pauses where until <= ${NOW} order by until limit ${PIECE.tasks} for update skip locked`;
  const [, , pauses] = yield* atomically([
    LOCK,
    PRUNE_KEY_CANCELS,
    q`delete from watchbill.pauses where ${ADDRESS} ${isIn(oldPauses)} returning 1`,
    q`delete from watchbill.evictions where at < ${NOW} - ${KEEP_EVICTIONS_MS}`,
  ]);
  return hasMore.includes(true) || pauses.length === PIECE.tasks;
}

/** A parent that has continued as new has no record of its earlier rounds' children, and so cannot join them. */
const IS_NEEDED_BY_PARENT = q`coalesce((
  select p.state <> 'done' and old.seq > coalesce(p.last_old_child, 0) from watchbill.tasks p where p.seq = old.parent), false)`;

const mayRunAgain = (task: Query): Query =>
  q`coalesce((select p.state <> 'done' from watchbill.tasks p where p.seq = ${task}), false)`;

/** A name and a state in which some task has been kept long enough. */
interface ExpiredGroup {
  readonly name: string;
  readonly state: string;
  readonly endedBy: number;
}

function* findExpiredGroups(): Operation<ExpiredGroup[]> {
  // It hops from name to name along the index, so that names which no node has declared are found too.
  const nextName = q`select name from watchbill.tasks where ended_at is not null`;
  const keep = (column: Query, fallback: number): Query =>
    q`coalesce((select ${column} from watchbill.task_types k where k.name = ended.name), ${fallback})`;
  return yield* q<ExpiredGroup>`
    with recursive ended (name) as (
      select (${nextName} order by name limit 1)
      union all select (${nextName} and name > ended.name order by name limit 1) from ended where name is not null)
    select * from (
      select ended.name, states.state, ${NOW} - case when states.state = 'dead'
        then ${keep(q`k.keep_dead_ms`, DEFAULTS.keepDeadMs)} else ${keep(q`k.keep_done_ms`, DEFAULTS.keepDoneMs)} end as ended_by
      from ended, (select 'done' as state union all select 'cancelled' union all select 'dead') states
      where ended.name is not null) r
    where ${hasAny(q`from watchbill.tasks t where ${IS_EXPIRED} order by t.ended_at`)} limit ${PIECE.groups}`;
}

const IS_EXPIRED = q`t.name = r.name and t.state = r.state and t.pinned = 0 and t.ended_at <= r.ended_by`;

function* pruneTasks(): Operation<boolean> {
  const groups = yield* findExpiredGroups();
  if (groups.length === 0) return false;
  const share = Math.floor(PIECE.tasks / groups.length);
  const expired = yield* q<{ seq: number; parent: number | null; endedAt: number; isNeeded: number; bytes: number }>`
    select old.seq, old.parent, old.ended_at, ${flag(IS_NEEDED_BY_PARENT)} as is_needed,
      octet_length(old.input) + coalesce(octet_length(old.result), 0) as bytes
    from ${table(groups, { name: "text", state: "text", endedBy: "int" })} r
    ${joinFirstRows("watchbill.tasks", "old", q`where ${IS_EXPIRED} order by t.ended_at limit ${share}`)}
    where old.seq is not null`;
  const needed = expired.filter(({ isNeeded }) => isNeeded);
  const unneeded = withinBytes(expired.filter(({ isNeeded }) => !isNeeded));
  // A task that has been retried since it was read has no end time, or a later one.
  const unchanged = (tasks: typeof expired): Query => q`
    select (select t.seq from watchbill.tasks t where t.seq = r.seq and t.ended_at + 0 = r.ended_at for update skip locked)
    from ${table(tasks, { seq: "int", endedAt: "int" })} r`;
  const parents = [...new Set(needed.map(({ parent }) => parent))].map((task) => ({ task }));
  const hasDetails = hasDetailsOf(q`t.seq`);
  const [, pinned, , , deleted] = yield* atomically([
    LOCK,
    needed.length > 0 && q`update watchbill.tasks set pinned = 1 where seq ${isIn(unchanged(needed))} returning seq`,
    needed.length > 0 &&
      q`insert into watchbill.pinning_parents (task) select r.task from ${table(parents, { task: "int" })} r
        where true on conflict do nothing`,
    unneeded.length > 0 &&
      q`insert into watchbill.pruned_tasks (task)
        select t.seq from watchbill.tasks t where t.seq ${isIn(unchanged(unneeded))} and ${hasDetails}`,
    unneeded.length > 0 &&
      q`delete from watchbill.tasks as t where t.seq ${isIn(unchanged(unneeded))}
        and (not ${hasDetails} or ${hasAny(q`from watchbill.pruned_tasks p where p.task = t.seq`)}) returning seq`,
  ]);
  const wasCutShort =
    groups.length === PIECE.groups || expired.length >= share || needed.length + unneeded.length < expired.length;
  return wasCutShort && pinned.length + deleted.length > 0;
}

/** The first rows, up to the one that reaches the bound on bytes. */
function withinBytes<Row extends { readonly bytes: number }>(rows: readonly Row[]): Row[] {
  let bytes = 0;
  return rows.filter((row) => (bytes += row.bytes) - row.bytes < PIECE_BYTES);
}

/**
 * Checks the next few parents of pinned children, and unpins the children of those that are done, gone or in a
 * new round. The next pass pins those of the new round again.
 */
function* unpinChildren(cursor: RetentionCursor): Operation<boolean> {
  const hasOldChild = hasAny(q`
    from watchbill.tasks c where c.parent = r.task and c.pinned = 1
      and c.seq <= (select p.last_old_child from watchbill.tasks p where p.seq = r.task)`);
  const parents = yield* q<{ task: number; isNeeded: number }>`
    select task, ${flag(q`${mayRunAgain(q`r.task`)} and not ${hasOldChild}`)} as is_needed from watchbill.pinning_parents r
    where task > ${cursor.afterParent} order by task limit ${PIECE.parents}`;
  const finished = parents.filter(({ isNeeded }) => !isNeeded).map(({ task }) => task);
  const pinned = q`select seq from watchbill.tasks where parent ${isIn(finished)} and pinned = 1 limit ${PIECE.tasks}`;
  const [, unpinned] = yield* atomically([
    finished.length > 0 && LOCK,
    finished.length > 0 && q`update watchbill.tasks set pinned = 0 where seq ${isIn(pinned)} returning seq`,
    finished.length > 0 &&
      q`delete from watchbill.pinning_parents as p where task ${isIn(finished)}
        and not ${hasAny(q`from watchbill.tasks t where t.parent = p.task and t.pinned = 1`)}`,
  ]);
  if (unpinned.length === PIECE.tasks) return true;
  cursor.afterParent = parents[PIECE.parents - 1]?.task ?? 0;
  return finished.length > 0;
}
