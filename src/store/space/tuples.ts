import { groupBy } from "../../base/group-by.js";
import type { NewTuple } from "../contract.js";
import { spaceFull } from "../errors.js";
import { type Announced, CHANGED } from "../hints.js";
import { measureRoom, plainlyFits, spaceOf } from "../limits/capacity.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { table } from "../sql/batch.js";
import { advisoryLock, hasAny, isIn, NOW, TRANSACTION_ID, wordsOf } from "../sql/fragments.js";
import { atomically, atomicallyByQuery, onlyRow } from "../sql/operation.js";
import { byDialect, type Operation, type Query, q } from "../sql/query.js";
import { wasDoneBy, logTupleEvents } from "./tuple-events.js";
import { oldestMatches, toStoredKeys } from "./tuple-index.js";

// A round trip that chooses tuples and then changes them in several statements first marks them. The later
// statements find them by that mark, and leave none behind.

export const MAX_TUPLES_PER_SPACE = 2_000_000;

export const isMarked = (mark: string): Query => q`t.mark = ${mark}`;

export function markTuples(mark: string, chosen: Query): Query<{ seq: number }> {
  return q`update watchbill.tuples set mark = ${mark} where seq ${isIn(chosen)} returning seq`;
}

/** Deletes the tuples `t` that match `which`, with their index entries. */
export function deleteTuples(which: Query): Query[] {
  const entries = q`from watchbill.tuples t, ${wordsOf(q`t.keys`, "word")} where ${which}`;
  // Given a join, PostgreSQL may settle on reading the whole index. Going by the rows' addresses leaves it no choice.
  const addresses = q`select (select k.ctid from watchbill.tuple_keys k where k.key = word.value and k.tuple = t.seq) ${entries}`;
  return [
    byDialect({
      sqlite: q`delete from watchbill.tuple_keys where (key, tuple) in (select word.value, t.seq ${entries})`,
      postgres: q`delete from watchbill.tuple_keys where ctid ${isIn(addresses)}`,
    }),
    q`delete from watchbill.tuples as t where ${which}`,
  ];
}

/** Makes nodes look for tasks that wait for the tuples `t` that match `which`. */
export function addWakeUps(which: Query): Query {
  return q`
    insert into watchbill.wake_ups (due_at, tuple, readers_after, takers_after)
    select ${NOW}, t.seq, 0, 0 from watchbill.tuples t where ${which} order by t.seq + 0`;
}

export function* writeTuple(tuple: NewTuple, maxTuples = MAX_TUPLES_PER_SPACE): Operation<Announced<void>> {
  const capacity = spaceOf(tuple.space, maxTuples);
  const written = yield* insertTuple(tuple, plainlyFits(capacity, 1));
  if (written) return written;
  const [[earlier]] = yield* atomically([q`select 1 where ${wasDoneBy(tuple.id)}`, ...FORCE_WRITE]);
  if (earlier) return { result: undefined, hints: [CHANGED] };
  const [, , rows] = yield* atomically(measureRoom(capacity, 1), "apart");
  const replaced = tuple.replace ? yield* oldestMatches(tuple.replace, { limit: 1, includeLoaned: true }) : [];
  if (Number(onlyRow(rows).room) + replaced.length < 1) throw spaceFull(tuple.space, maxTuples);
  return (yield* insertTuple(tuple, q`true`)) ?? { result: undefined, hints: [CHANGED] };
}

/** Writes tuples that replace nothing, with the statements of one. It gives undefined for those that `writeTuple` must decide. */
export function* writeTuples(tuples: readonly NewTuple[]): Operation<Announced<(true | undefined)[]>> {
  const spaces = Array.from(
    groupBy(tuples, ({ space }) => space),
    ([name, { length }]) => ({ name, wanted: length }),
  );
  const withRoom = q`
    select s.name from ${table(spaces, { name: "text", wanted: "int" })} s
    where ${plainlyFits(spaceOf(q`s.name`, MAX_TUPLES_PER_SPACE), q`s.wanted`)}`;
  const [inserted] = yield* atomically([insertRows(tuples, q`r.space ${isIn(withRoom)}`), ...publishNew(tuples)]);
  const written = new Set(inserted.map(({ id }) => id));
  return { result: tuples.map(({ id }) => written.has(id) || undefined), hints: written.size > 0 ? [CHANGED] : [] };
}

function insertRows(
  tuples: readonly NewTuple[],
  condition: Query,
): Query<{ id: string; transactionId: string | null }> {
  const rows = tuples.map((tuple) => ({ ...tuple, keys: toStoredKeys(tuple.keys) }));
  return q`
    insert into watchbill.tuples (id, space, written_at, expires_at, keys, body)
    select r.id, r.space, ${NOW}, ${NOW} + r.ttl_ms, r.keys, r.body
    from ${table(rows, { id: "text", space: "text", ttlMs: "int", keys: "text", body: "text" })} r
    where ${condition} and not ${wasDoneBy(q`r.id`)} on conflict (id) do nothing returning id, ${TRANSACTION_ID} as transaction_id`;
}

/** A tuple's absence does not show that it is new: it may have been taken since an earlier try. */
const isNew = (tuples: readonly NewTuple[]): Query =>
  q`t.id ${isIn(tuples.map(({ id }) => id))} and not ${wasDoneBy(q`t.id`)}`;

/** Lets searches, waiting tasks and watchers find those of the tuples that have just been inserted. */
function publishNew(tuples: readonly NewTuple[]): Query[] {
  return [
    q`insert into watchbill.tuple_keys (key, tuple)
      select word.value, t.seq from watchbill.tuples t, ${wordsOf(q`t.keys`, "word")} where ${isNew(tuples)}`,
    addWakeUps(isNew(tuples)),
    logTupleEvents("write", isNew(tuples), q`t.id`),
  ];
}

/** Gives undefined if `condition` does not hold, or if an earlier try wrote the tuple. */
function* insertTuple(tuple: NewTuple, condition: Query): Operation<Announced<void> | undefined> {
  const { id, replace } = tuple;
  const insert = insertRows([tuple], condition);
  const mark = `replaced by ${id}`;
  const replaced = (pattern: NonNullable<typeof replace>): Query => q`
    select seq from (${oldestMatches(pattern, { limit: MAX_TUPLES_PER_SPACE, includeLoaned: true })}) matching
    where ${hasAny(q`from watchbill.tuples t where ${isNew([tuple])}`)}`;
  const rowsOf = yield* atomicallyByQuery(
    [
      // Without the lock, two writers at once would each find nothing to replace.
      replace !== undefined && advisoryLock(toStoredKeys(replace)),
      insert,
      // The new tuple has no index entries yet, so it does not replace itself.
      ...(replace ? [markTuples(mark, replaced(replace)), ...deleteTuples(isMarked(mark))] : []),
      ...publishNew([tuple]),
    ],
    // A replacing write that arrived after its caller had given up would replace a newer tuple.
    replace && "confirmed",
  );
  const [row] = rowsOf(insert);
  return row && { result: undefined, hints: [CHANGED], transactionId: row.transactionId ?? undefined };
}
