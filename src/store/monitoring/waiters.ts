import type { WaiterList, WaiterRow } from "../contract.js";
import { atomically } from "../sql/operation.js";
import { byDialect, type Operation, type Query, q } from "../sql/query.js";

// The tasks that wait for a tuple or a message. The table of waits has only the hashes of a pattern. What a person can
// read is the value of the waiting step, which begins with `{"space":"name"` or is `{"message":"name"}`.

/** How many waits one page looks through. */
const SCAN_ROWS = 3000;
const AWAITED = q`(select s.value from watchbill.steps s where s.task = w.task and s.name = w.step)`;

/** The latest waits below `beforeSeq`: for a tuple of one space, or without `space` for any tuple or message. */
export function* listWaiters(space: string | undefined, beforeSeq: number, limit: number): Operation<WaiterList> {
  const newest = q`from watchbill.waits where seq < ${beforeSeq} order by seq desc`;
  const start = `{"space":${JSON.stringify(space)}`;
  const isWanted = space === undefined ? q`true` : q`substr(${AWAITED}, 1, length(${start})) = ${start}`;
  const ofTask = (column: Query): Query => q`(select ${column} from watchbill.tasks t where t.seq = w.task)`;
  const [rows, [lastScanned]] = yield* atomically([
    q<WaiterRow>`
      select w.seq, ${ofTask(q`t.id`)} as id, ${ofTask(q`t.name`)} as name, w.step, w.takes, ${AWAITED} as awaited,
        (select s.at from watchbill.steps s where s.task = w.task and s.name = w.step) as since,
        (select s.wake_at from watchbill.steps s where s.task = w.task and s.name = w.step) as timeout_at
      from (select seq, task, step, takes, anchor, message ${newest} limit ${SCAN_ROWS}) w
      where coalesce(w.anchor, w.message) is not null and ${isWanted} order by w.seq desc limit ${limit + 1}`,
    q<{ seq: number }>`select seq ${newest} limit 1 offset ${SCAN_ROWS - 1}`,
  ]);
  return { waiters: rows.slice(0, limit), next: rows.length > limit ? rows[limit - 1]?.seq : lastScanned?.seq };
}

/** Counts up to `cap` waits for tuples. Each row's `start` is its step's value up to the pattern. */
export function countTupleWaits(cap: number): Query<{ start: string | null; waiters: number }> {
  const patternAt = byDialect({
    sqlite: q`instr(awaited || ',"pattern":', ',"pattern":')`,
    postgres: q`strpos(awaited || ',"pattern":', ',"pattern":')`,
  });
  return q`
    select substr(awaited, 1, ${patternAt} - 1) as start, count(*) as waiters
    from (select ${AWAITED} as awaited from watchbill.waits w where anchor is not null limit ${cap}) found group by 1`;
}

export const spaceOfWaits = (start: string): string =>
  (JSON.parse(start.endsWith("}") ? start : `${start}}`) as { space: string }).space;
