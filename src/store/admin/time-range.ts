import type { ListFilter } from "../contract.js";
import { table } from "../sql/batch.js";
import { one } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";

// An index on `created_at` would slow every enqueue. A task gets its time and its `seq` in one statement, so the two rise
// together, and a search of the primary key tells which range of `seq` a period can lie in. Rows in it are still checked.

/** How far the two orders may disagree: a statement may wait for a lock after it has read the clock. */
const MARGIN_MS = 60_000;
const PROBES = 64;
/** A range of this size is cheaper to read than to narrow. */
const SMALL_RANGE = 2000;

/** The tasks with `afterSeq < seq < beforeSeq`. */
interface Range {
  readonly afterSeq: number;
  readonly beforeSeq: number;
}

/** Adds bounds on `seq` to a filter that has `since` or `until`. */
export function* withSeqBounds<Filter extends ListFilter>(filter: Filter): Operation<Filter> {
  const { since, until, isExhaustive } = filter;
  if (isExhaustive || (since ?? until) === undefined) return filter;
  const all = yield* one(q<Range>`
    select coalesce((select seq from watchbill.tasks order by seq limit 1), 0) - 1 as after_seq,
      coalesce((select seq from watchbill.tasks order by seq desc limit 1), 0) + 1 as before_seq`);
  const afterSeq = since === undefined ? undefined : (yield* locate(since - MARGIN_MS, all)).afterSeq;
  const end = until === undefined ? all.beforeSeq : (yield* locate(until + MARGIN_MS, all)).beforeSeq;
  return { ...filter, afterSeq, beforeSeq: Math.min(end, filter.beforeSeq ?? end) };
}

/** A range before which all tasks are older than `at`, and after which none is. */
function* locate(at: number, range: Range): Operation<Range> {
  const size = range.beforeSeq - range.afterSeq;
  if (size <= SMALL_RANGE) return range;
  const points = Array.from({ length: PROBES }, (_, index) => ({
    seq: range.afterSeq + Math.floor((size * (index + 1)) / (PROBES + 1)),
  }));
  const probes = yield* q<{ seq: number; createdAt: number | null }>`
    select r.seq, (select t.created_at from watchbill.tasks t where t.seq >= r.seq order by t.seq limit 1) as created_at
    from ${table(points, { seq: "int" })} r order by r.seq`;
  const isOlder = probes.map(({ createdAt }) => createdAt !== null && createdAt < at);
  // If the store's clock was once set back, older and newer probes alternate. The range then keeps all of those.
  const [firstNewer, lastOlder] = [isOlder.indexOf(false), isOlder.lastIndexOf(true)];
  const narrowed = {
    afterSeq: probes[firstNewer < 0 ? PROBES - 1 : firstNewer - 1]?.seq ?? range.afterSeq,
    beforeSeq: probes[lastOlder + 1]?.seq ?? range.beforeSeq,
  };
  return narrowed.beforeSeq - narrowed.afterSeq > size / 2 ? narrowed : yield* locate(at, narrowed);
}
