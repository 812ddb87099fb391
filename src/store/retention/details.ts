import { ADDRESS, advisoryLock, hasAny, isIn } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";

// A task's details are its rows in other tables. Retention and `delete` both remove the task's own row first, and list it in
// `pruned_tasks`. Its details then go in pieces that are bounded in rows and bytes.

const PIECE = { tasks: 2000, rows: 5000 } as const;
export const PIECE_BYTES = 32_000_000;

/** Two nodes that pinned and unpinned one family at once could leave its children pinned for good. */
export const LOCK = advisoryLock("retention");

/** The tables in which a task has a few small rows. */
const SMALL = [q`watchbill.events`, q`watchbill.controls`, q`watchbill.tags`];
/** The tables in which a task may have thousands of rows, each with a large `value`. */
const LARGE = [q`watchbill.steps`, q`watchbill.messages`, q`watchbill.chunks`];

const hasRowsIn = (tables: readonly Query[], task: Query): Query =>
  q`(${tables.map((details) => hasAny(q`from ${details} d where d.task = ${task}`)).reduce((a, b) => q`${a} or ${b}`)})`;

export const hasDetailsOf = (task: Query): Query => hasRowsIn([...LARGE, ...SMALL], task);

/** Deletes one piece of the details of tasks that have been pruned or deleted. Returns true if more remain. */
export function* pruneDetails(): Operation<boolean> {
  const rows = yield* q<{ task: number }>`select task from watchbill.pruned_tasks order by task limit ${PIECE.tasks}`;
  if (rows.length === 0) return false;
  const tasks = isIn(rows.map(({ task }) => task));
  const deletePiece = (details: Query): Query => q`
    delete from ${details} where ${ADDRESS} ${isIn(q`
      select address from (
        select address, sum(bytes) over (rows unbounded preceding) - bytes as bytes_before from (
          select ${ADDRESS} as address, coalesce(octet_length(value), 0) as bytes from ${details}
          where task ${tasks} order by task limit ${PIECE.rows}) piece) sized
      where bytes_before < ${PIECE_BYTES}`)}`;
  const results = yield* atomically([
    LOCK,
    ...SMALL.map((details) => q`delete from ${details} where task ${tasks}`),
    ...LARGE.map(deletePiece),
    q`delete from watchbill.pruned_tasks as p where task ${tasks} and not ${hasRowsIn(LARGE, q`p.task`)}`,
    q`select 1 from watchbill.pruned_tasks order by task limit 1`,
  ]);
  return results.at(-1)?.length === 1;
}
