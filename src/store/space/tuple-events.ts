import type { TupleEventKind, TupleEventPage, TupleKeys } from "../contract.js";
import { hasAny, isIn, isKey, NOW } from "../sql/fragments.js";
import { atomically, one } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { hasKeys } from "./tuple-index.js";

// Transactions commit in another order than that of their `seq`, so a watcher that followed `seq` would miss events.
// Committed events are therefore given a `position`, with no gaps, by one transaction at a time.

const BATCH = 1000;
const PAGE = 200;
const KEEP_MS = 60_000;

const LAST_POSITION = q`(select cast(value as bigint) from watchbill.settings where name = 'tuple_position')`;

/** Logs an event for each tuple `t` that matches `which`. A `callId` lets a repeated call find out that it is done. */
export function logTupleEvents(kind: TupleEventKind, which: Query, callId?: string | Query): Query {
  return q`
    insert into watchbill.tuple_events (at, kind, call_id, keys, body)
    select ${NOW}, ${kind}, ${callId}, t.keys, t.body from watchbill.tuples t where ${which} order by t.seq + 0`;
}

export const wasDoneBy = (callId: string | Query): Query =>
  hasAny(q`from watchbill.tuple_events e where e.call_id = ${callId}`);

const unordered = (since: number): Query =>
  q`from watchbill.tuple_events where position is null and at >= ${since} order by at, seq`;

/** Gives positions to a batch of events. The last query returns a row if more remain. */
export function orderTupleEvents(since: number): Query[] {
  const highest = q`(select position from watchbill.tuple_events where position is not null order by position desc limit 1)`;
  return [
    q`select 1 from watchbill.settings where name = 'tuple_position' for update`,
    q`update watchbill.tuple_events as e set position = ${LAST_POSITION} + r.place
      from (select seq as event, row_number() over (order by seq) as place from (select seq ${unordered(since)} limit ${BATCH}) batch) r
      where e.seq ${isKey(q`r.event`)}`,
    q`update watchbill.settings set value = cast(${highest} as text) where name = 'tuple_position' and ${highest} > ${LAST_POSITION}`,
    q`select 1 ${unordered(since)} limit 1`,
  ];
}

/** Puts the events that have been committed in order, and gives the last position. */
export function* endOfTupleEvents(): Operation<number> {
  while ((yield* atomically(orderTupleEvents(0))).at(-1)?.length === 1);
  return (yield* one(q<{ position: number }>`select ${LAST_POSITION} as position`)).position;
}

/** Deletes a batch of old events. Returns true if more remain. */
export function* trimTupleEvents(): Operation<boolean> {
  const oldest = q`select seq from watchbill.tuple_events where position is not null order by position limit ${BATCH}`;
  const old = q`select seq from watchbill.tuple_events where seq ${isIn(oldest)} and at < ${NOW} - ${KEEP_MS} for update skip locked`;
  return (yield* q`delete from watchbill.tuple_events where seq ${isIn(old)} returning seq`).length === BATCH;
}

export function* readTupleEvents(pattern: TupleKeys, after: number): Operation<TupleEventPage> {
  const { last, hasUnordered } = yield* one(q<{ last: number; hasUnordered: number }>`
    select ${LAST_POSITION} as last, ${hasAny(unordered(0))} as has_unordered`);
  const position = Math.min(last, after + PAGE);
  if (position <= after) return { events: [], position: after, gap: false, unordered: hasUnordered === 1 };
  const rows = yield* q<{ kind: TupleEventKind; body: string | null }>`
    select kind, case when ${hasKeys(q`keys`, pattern)} then body end as body from watchbill.tuple_events
    where position > ${after} and position <= ${position} order by position`;
  const events = rows.flatMap(({ kind, body }) => (body === null ? [] : [{ kind, body }]));
  return { events, position, gap: rows.length < position - after, unordered: hasUnordered === 1 };
}
