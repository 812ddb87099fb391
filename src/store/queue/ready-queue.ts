import type { TaskType } from "../contract.js";
import { hasOverride } from "../limits/overrides.js";
import { isPaused } from "../limits/pauses.js";
import { table } from "../sql/batch.js";
import { firstTasksOfEach } from "../sql/fragments.js";
import { IS_PLAIN } from "../sql/indexes.js";
import { type Query, q } from "../sql/query.js";

/** Every waiting task of this rank has a higher `seq`, as far as the process knows. */
export interface Cursor {
  readonly rank: number;
  readonly seq: number;
}

export interface ReadyFilter extends TaskType {
  /** In order of rank. With none, the queue is read from its front. */
  readonly cursors?: readonly Cursor[] | undefined;
  /** Leaves out tasks of a lower priority. */
  readonly minPriority?: number | undefined;
  readonly condition?: Query | undefined;
}

const BEYOND_ANY_RANK = 2 ** 31;

/** The `from` and `where` clauses for the tasks of one of a name's queues that a node may start. */
export function readyTasks({ name, version, minPriority, condition = q`true` }: ReadyFilter, queue: Query): Query {
  return q`
    from watchbill.tasks tasks
    where state = 'waiting' and name = ${name} and ${queue} and version <= ${version} and not ${isPaused(name)}
      and ${condition} ${minPriority === undefined ? q`` : q`and rank <= ${-minPriority}`}`;
}

/** Selects `columns` of the first `limit` ready tasks, by priority and then by age. */
export function firstReady<Result>(
  columns: Query,
  filter: ReadyFilter,
  queue: Query,
  limit: number,
  locking = q``,
): Query<Result> {
  const { cursors = [] } = filter;
  const select = (range: Query) =>
    q<Result>`select ${columns} ${readyTasks(filter, queue)} ${range} order by rank, seq limit ${limit} ${locking}`;
  if (cursors.length === 0) return select(q``);
  const ranges = rangesOf(filter);
  return q`
    select found.* from ${table(ranges, { firstRank: "int", afterSeq: "int", endRank: "int" })} c
    cross join lateral (${select(q`and (rank, seq) > (c.first_rank, c.after_seq) and rank < c.end_rank`)}) found
    limit ${limit}`;
}

/** A stretch of the index of one name's waiting tasks: from after one task, up to a rank. */
export interface ReadyRange extends TaskType {
  readonly firstRank: number;
  readonly afterSeq: number;
  readonly endRank: number;
}

export const endRankOf = ({ minPriority }: ReadyFilter): number =>
  minPriority === undefined ? BEYOND_ANY_RANK : 1 - minPriority;

/** The index is read in ranges, each from one cursor to the next one's rank. Only PostgreSQL has cursors. */
export function rangesOf(filter: ReadyFilter): ReadyRange[] {
  const { name, version, cursors = [] } = filter;
  return [{ rank: -BEYOND_ANY_RANK, seq: 0 }, ...cursors].map(({ rank, seq }, index) => ({
    name,
    version,
    firstRank: rank,
    afterSeq: seq,
    endRank: Math.min(cursors[index]?.rank ?? Infinity, endRankOf(filter)),
  }));
}

/** Selects `columns` of the first `limit` tasks `t` in each range `r` that a claim without limits may take. */
export function firstReadyOfEach<Result = never>(
  columns: Query,
  ranges: readonly ReadyRange[],
  limit: number,
  locking = q``,
): Query<Result> {
  const all = table(ranges, { name: "text", version: "int", firstRank: "int", afterSeq: "int", endRank: "int" });
  const open = q`(select * from ${all} r where not ${isPaused(q`r.name`)} and not ${hasOverride(q`r.name`)})`;
  const rest = q`
    where t.state = 'waiting' and t.name = r.name and ${IS_PLAIN} and t.version <= r.version
      and (t.rank, t.seq) > (r.first_rank, r.after_seq) and t.rank < r.end_rank
    order by t.rank, t.seq limit ${limit} ${locking}`;
  return firstTasksOfEach(open, columns, rest);
}
