import type { Clock } from "../../base/clock.js";
import { ABANDONED_CASCADE } from "../admin/cascades.js";
import type { PollRequest, PollResult } from "../contract.js";
import { hasOpenQueues, hasQueuesToOpen } from "../limits/key-queues.js";
import { hasOverride } from "../limits/overrides.js";
import { isPaused } from "../limits/pauses.js";
import { firstDueAt } from "../schedules/due.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, NOW } from "../sql/fragments.js";
import { IS_PLAIN, IS_SUSPECT, IS_TIMED } from "../sql/indexes.js";
import { atomically, onlyRow } from "../sql/operation.js";
import { byDialect, literal, type Operation, type Query, q } from "../sql/query.js";
import { SQL_CALLS } from "../sql-api/relay.js";
import { firstReadyOfEach, rangesOf } from "./ready-queue.js";
import type { ScanBounds } from "./scan-bounds.js";

/** A bounded poll looks no further ahead than this. The next poll comes sooner. */
const HORIZON_MS = 5000;

const LAST_SEQ = byDialect({
  sqlite: q`0`,
  postgres: q`coalesce(pg_sequence_last_value('watchbill.tasks_seq_seq'), 0)`,
});
const ELAPSED_MS = byDialect({
  sqlite: q`0`,
  postgres: q`date_part('epoch', clock_timestamp() - transaction_timestamp()) * 1000`,
});

interface Totals
  extends Pick<PollResult, "now" | "nextTaskAt" | "nextRecheckAt" | "nextWakeUpAt" | "abandonedCascade" | "sqlCalls"> {
  readonly nextExpiryAt: number | null;
  readonly nextReturnAt: number | null;
  readonly firstUnorderedAt: number | null;
  readonly lastSeq: number;
}

interface NameRow {
  readonly name: string;
  readonly firstPlain: number | null;
  readonly hasSuspects: number;
  readonly hasKeyQueues: number;
  readonly hasOverride: number;
  readonly nextTickAt: number | null;
}

/** Everything that an idle node needs to know, in one round trip that writes nothing. */
export function* poll({ types, singletons }: PollRequest, bounds: ScanBounds, clock: Clock): Operation<PollResult> {
  const isFull = bounds.isFullScanDue(clock.now());
  const scans = new Map(types.map(({ name }) => [name, bounds.beginScan(name)]));
  const earliest = (column: string, rows: Query): Query => {
    const time = literal(column);
    const range = isFull ? q`is not null` : q`between ${bounds.since} and ${NOW} + ${HORIZON_MS}`;
    return q`(select ${time} ${rows} and ${time} ${range} order by ${time} limit 1)`;
  };
  const waiting = (queue: Query): Query => q`
    from watchbill.tasks where state = 'waiting' and name = r.name and ${queue} and version <= r.version order by rank, seq`;
  const ranges = isFull ? [] : types.flatMap((type) => rangesOf({ ...type, cursors: scans.get(type.name)?.cursors }));
  const [totalsRows, names, heldSingletons, elapsed, found] = yield* atomically([
    q<Totals>`
      select ${NOW} as now, ${LAST_SEQ} as last_seq, ${SQL_CALLS} as sql_calls,
        ${earliest("run_at", q`from watchbill.tasks where ${IS_TIMED}`)} as next_task_at,
        ${earliest("due_at", q`from watchbill.rechecks where true`)} as next_recheck_at,
        ${earliest("due_at", q`from watchbill.wake_ups where true`)} as next_wake_up_at,
        ${earliest("expires_at", q`from watchbill.tuples where coalesce(loan, '') = ''`)} as next_expiry_at,
        ${earliest("loan_until", q`from watchbill.tuples where true`)} as next_return_at,
        ${earliest("at", q`from watchbill.tuple_events where position is null`)} as first_unordered_at,
        (${ABANDONED_CASCADE}) as abandoned_cascade`,
    types.length > 0 &&
      q<NameRow>`
      select r.name, ${isFull ? q`(select seq ${waiting(IS_PLAIN)} limit 1)` : null} as first_plain,
        ${hasAny(waiting(IS_SUSPECT))} as has_suspects, ${firstDueAt(q`r.name`, isFull ? q`true` : q`s.due_at >= ${bounds.since}`)} as next_tick_at,
        ${hasOpenQueues(q`r.name`)} or ${hasQueuesToOpen(q`r.name`)} as has_key_queues, ${hasOverride(q`r.name`)} as has_override
      from ${table(types, { name: "text", version: "int" })} r where not ${isPaused(q`r.name`)}`,
    singletons.length > 0 &&
      q<{ name: string; owner: string }>`
        select name, owner from watchbill.singletons where name ${isIn(singletons)} and owner is not null`,
    isFull && types.length > 0 && q<{ ms: number }>`select ${ELAPSED_MS} as ms`,
    ranges.length > 0 && firstReadyOfEach<{ name: string; seq: number }>(q`r.name, t.seq`, ranges, 1),
  ]);
  const { nextExpiryAt, nextReturnAt, firstUnorderedAt, lastSeq, ...totals } = onlyRow(totalsRows);
  if (isFull && types.length > 0) bounds.scannedFully(clock.now(), onlyRow(elapsed).ms);
  const firstAfterCursors = new Map(found.map(({ name, seq }) => [name, seq]));
  const result = {
    ...totals,
    nextTupleAt: earlier(nextExpiryAt, nextReturnAt),
    nextWakeUpAt: earlier(totals.nextWakeUpAt, firstUnorderedAt && Math.min(firstUnorderedAt, totals.now)),
    nextTickAt: names.map(({ nextTickAt }) => nextTickAt).reduce(earlier, null),
    heldSingletons,
    names: names.map(({ name, firstPlain, hasSuspects, hasKeyQueues, hasOverride }) => {
      const first = firstPlain ?? firstAfterCursors.get(name);
      if (first === undefined && !hasOverride) scans.get(name)?.foundNone(lastSeq);
      if (first !== undefined) bounds.lowerTo(name, first);
      return {
        name,
        hasPlain: first !== undefined,
        hasSuspects: hasSuspects === 1,
        hasKeyQueues: hasKeyQueues === 1,
        hasOverride: hasOverride === 1,
      };
    }),
  };
  const { now, nextTaskAt, nextRecheckAt, nextWakeUpAt, nextTupleAt } = result;
  bounds.polled(Math.min(now, ...[nextTaskAt, nextRecheckAt, nextWakeUpAt, nextTupleAt].map((at) => at ?? now)));
  return result;
}

const earlier = (a: number | null, b: number | null): number | null => (a === null ? b : Math.min(a, b ?? a));
