import type { TaskType } from "../contract.js";
import { IS_PLAIN } from "../sql/indexes.js";
import { type Query, q } from "../sql/query.js";
import { isFree } from "./candidates.js";

// A task that was enqueued by name alone has no key until a node has worked it out. It may turn out to have any, so no
// later task of its name may start before then.

const UNKEYED_AT_ONCE = { tasks: 200, bytes: 4_000_000 } as const;

export const unkeyedTasks = (name: string): Query =>
  q`from watchbill.tasks tasks where state = 'waiting' and name = ${name} and ${IS_PLAIN}`;

export function readUnkeyed({ name, version }: TaskType): Query<{ seq: number; input: string }> {
  // The inputs are looked up last, because SQLite copies every row that passes through a window function into memory.
  return q`
    select seq, (select t.input from watchbill.tasks t where t.seq = sized.seq) as input from (
      select seq, sum(bytes) over (order by rank, seq) - bytes as bytes_before from (
        select seq, rank, octet_length(input) as bytes ${unkeyedTasks(name)} and version <= ${version} and ${isFree("tasks")}
        order by rank, seq limit ${UNKEYED_AT_ONCE.tasks}) front) sized
    where bytes_before < ${UNKEYED_AT_ONCE.bytes}`;
}

/** The index is by priority, so an earlier task may hide beyond the rows that are read. The answer is then 0. */
export function findFirstUnkeyed(name: string): Query<{ seq: number | null }> {
  const worstRank = q`(select rank ${unkeyedTasks(name)} order by rank desc, seq desc limit 1)`;
  return q`
    select case when count(*) = ${UNKEYED_AT_ONCE.tasks} and max(rank) < ${worstRank} then 0 else min(seq) end as seq
    from (select seq, rank ${unkeyedTasks(name)} order by rank, seq limit ${UNKEYED_AT_ONCE.tasks}) front`;
}
