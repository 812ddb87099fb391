import type { StepCursor, StepList, StepRow } from "../contract.js";
import { atomically } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { seqOf } from "./filters.js";

/** A page ends with the step that reaches this size, so it always has at least one. */
const PAGE_BYTES = 4_000_000;

/** A task's steps with their whole values, in the order in which they were recorded. Undefined if there is no such task. */
export function* listSteps(id: string, limit: number, after: StepCursor | undefined): Operation<StepList | undefined> {
  const isPast = after ? q`(position, name) > (${after.position}, ${after.name})` : q`true`;
  // The values are looked up last, because SQLite copies every row that passes through a window function into memory.
  const [[task], rows] = yield* atomically([
    q<{ seq: number }>`select seq from watchbill.tasks where id = ${id}`,
    q<StepRow & { candidates: number }>`
      select name, kind, status, failures, position, wake_at, fence, at, node, candidates,
        (select s.value from watchbill.steps s where s.task = sized.task and s.name = sized.name) as value
      from (
        select *, count(*) over () as candidates, row_number() over (order by position, name) as place,
          sum(bytes) over (order by position, name) - bytes as bytes_before
        from (
          select task, name, kind, status, failures, position, wake_at, fence, at, node, coalesce(octet_length(value), 0) as bytes
          from watchbill.steps where task = ${seqOf(id)} and ${isPast} order by position, name limit ${limit + 1}) page) sized
      where place <= ${limit} and bytes_before < ${PAGE_BYTES} order by position, name`,
  ]);
  const last = rows.at(-1);
  return task && { steps: rows, next: last && last.candidates > rows.length ? last : undefined };
}
