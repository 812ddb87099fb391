import { WatchbillError } from "../../base/errors.js";
import type { Enqueued, EnqueueRequest, EnqueueResult, NewTask } from "../contract.js";
import { changedMeanwhile, idConflict, queueFull } from "../errors.js";
import { type Announced, CHANGED, type Hint } from "../hints.js";
import { backlogOf, EXACT_UP_TO, measureRoom, plainlyFits, reserveRoom, roomSeenByCaller } from "../limits/capacity.js";
import { markKeysDirty } from "../limits/dirty-keys.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { table } from "../sql/batch.js";
import { alongWith, hasAny, isIn, TRANSACTION_ID } from "../sql/fragments.js";
import { atomically, atomicallyByQuery, type Optional, onlyRow } from "../sql/operation.js";
import { Assertion, type Operation, type Query, q } from "../sql/query.js";
import { checkInheritedTags } from "../tags/tags.js";
import { reindexMerged } from "./coalesce.js";
import { chunksOf, type InsertedRow, insertTasks, isTimed } from "./insert-tasks.js";

// An enqueue first tries one statement, which succeeds if the tasks are new and there is plainly room. Otherwise it looks
// up what exists, measures the room, and then writes what it admits.

export interface EnqueueMode {
  /** Whether one refused task refuses all. */
  readonly isAllOrNothing: boolean;
  /** A failed statement would abort a caller's transaction, so a refusal there must not need one. */
  readonly isInCallersTransaction?: true;
  /** For a spawn: statements that commit with the tasks, and take effect only if `condition` holds. */
  readonly alongside?: (condition: Query) => Optional[];
}

interface ExistingTask {
  readonly id: string;
  readonly seq: number | string;
  readonly name: string;
  readonly nonce: number | string;
}

/** Enqueues all of the tasks, or throws. */
export function* enqueueAll(
  request: EnqueueRequest,
  mode: Omit<EnqueueMode, "isAllOrNothing"> = {},
): Operation<Announced<Enqueued[]>> {
  const { result, ...announced } = yield* enqueue(request, { ...mode, isAllOrNothing: true });
  const refusal = result.find(isRefusal);
  if (refusal) throw refusal;
  return { ...announced, result: result as Enqueued[] };
}

/** The same in a caller's transaction, which a refusal leaves usable and unchanged. */
export function* enqueueInside(request: EnqueueRequest): Operation<Announced<Enqueued[]>> {
  try {
    return yield* enqueueAll(request, { isInCallersTransaction: true });
  } catch (refusal) {
    // Rolling back to a savepoint would also undo whatever else the caller has run since then.
    if (mayBeHalfWritten(request.tasks)) yield* atomically(deleteWritten(request.tasks));
    throw refusal;
  }
}

function deleteWritten(tasks: readonly NewTask[]): Query[] {
  return chunksOf(tasks).flatMap((chunk) => {
    const written = q`
      select (select t.seq from watchbill.tasks t where t.id = r.id and t.nonce = r.nonce)
      from ${table(chunk, { id: "text", nonce: "int" })} r`;
    return [
      q`delete from watchbill.tags where task ${isIn(written)}`,
      q`delete from watchbill.tasks where seq ${isIn(written)}`,
    ];
  });
}

/**
 * Whether the batch's ids must be known to be free before it is written. In a caller's transaction a refused batch is deleted
 * instead, unless it coalesces: a merge into a waiting task cannot be undone.
 */
const mustCheckFirst = (tasks: readonly NewTask[], mode: EnqueueMode): boolean =>
  mode.isAllOrNothing && (!mode.isInCallersTransaction || (mayBeHalfWritten(tasks) && tasks.some(isCoalescing)));

const isCoalescing = (task: NewTask): boolean => task.coalesce !== undefined;

const isRefusal = (result: EnqueueResult | undefined): result is WatchbillError => result instanceof WatchbillError;

/** Only an id that the caller chose can turn out to be taken. */
export const mayBeHalfWritten = (tasks: readonly NewTask[]): boolean =>
  tasks.length > 1 && tasks.some((task) => task.hasOwnId);

/** Gives a result for each task. With `isAllOrNothing`, a refusal is the only result. */
export function* enqueue(request: EnqueueRequest, mode: EnqueueMode): Operation<Announced<EnqueueResult[]>> {
  const { name, tasks } = request;
  const [first] = tasks;
  if (request.parent) yield* checkInheritedTags(request);
  const needsCheckFirst = mustCheckFirst(tasks, mode) && mayBeHalfWritten(tasks);
  if (first && first.coalesce === undefined && !needsCheckFirst && chunksOf(tasks).length === 1) {
    const insert = insertTasks(request, tasks, plainlyFits(backlogOf(request), tasks.length), returning(mode));
    const [inserted] = yield* atomically(
      [...alongWith(insert, markKeysDirty(keysOf(name, tasks))), ...(mode.alongside?.(wasWritten(first)) ?? [])],
      undefined,
      tasks.length === 1 && !isTimed(first) ? name : undefined,
    );
    if (inserted.length === tasks.length)
      return { ...announce(request, inserted), result: tasks.map(({ id }) => ({ id, created: true })) };
    if (inserted[0]) return { ...(yield* admit(request, mode)), transactionId: inserted[0].transactionId };
  }
  return yield* admit(request, mode);
}

function* admit(request: EnqueueRequest, mode: EnqueueMode): Operation<Announced<EnqueueResult[]>> {
  const { name, tasks } = request;
  // A look-up would make SERIALIZABLE transactions abort each other, so a caller's has one only where it cannot do without.
  const roomForAll =
    mode.isInCallersTransaction && !mustCheckFirst(tasks, mode) && (yield* countFitting(request, tasks.length, mode));
  const allFit = roomForAll && roomForAll.fitting >= tasks.length;
  const { existing, coalescing } = yield* lookUp(name, allFit ? [] : tasks);
  const resultOfExisting = (task: NewTask): EnqueueResult | undefined => {
    const row = existing.get(task.id);
    if (!row) return undefined;
    const created = Number(row.nonce) === task.nonce;
    // A task that is not the parent's own child would never wake it.
    return row.name !== name || (request.parent && !created) ? idConflict(task.id, row.name) : { id: task.id, created };
  };

  // Of the tasks that share an id or a coalescing key, only the first takes room.
  const seen = new Set(coalescing.map((key) => `key ${key}`));
  const identityOf = (task: NewTask): string =>
    task.coalesce === undefined ? `id ${task.id}` : `key ${task.coalesce}`;
  const unknown = tasks.filter((task) => !existing.has(task.id));
  const fresh = unknown.filter((task) => !seen.has(identityOf(task)) && seen.add(identityOf(task)));
  const { fitting, limit } = allFit ? roomForAll : yield* countFitting(request, fresh.length, mode);
  const overflow = new Set(fresh.slice(fitting).map(identityOf));
  const full = overflow.size > 0 ? queueFull(name, limit, mode.isAllOrNothing ? fresh.length : 1) : undefined;
  const twin = request.parent && unknown.find((task, index) => task !== fresh[index]);
  const refusal = full ?? (twin ? idConflict(twin.id, name) : tasks.map(resultOfExisting).find(isRefusal));
  if (mode.isAllOrNothing && refusal) return { result: [refusal], hints: [] };

  const admitted = unknown.filter((task) => !overflow.has(identityOf(task)));
  const reserved = limit <= EXACT_UP_TO && !mode.isInCallersTransaction ? Math.min(fitting, fresh.length) : 0;
  const written = yield* write(request, admitted, { ...mode, reserved, vouchesForExisting: existing.size > 0 });
  // An id that was not written is taken: earlier in this batch, or by a transaction that committed meanwhile.
  const unwritten = admitted.filter((task) => !written.has(task));
  if (unwritten.length > 0) for (const [id, row] of (yield* lookUp(name, unwritten)).existing) existing.set(id, row);
  // Another writer took the room first.
  if (unwritten.some(({ id }) => !existing.has(id))) return yield* admit(request, mode);
  // A forced write also reads, so a caller's transaction gets one only when it is known to be needed.
  if (mode.isInCallersTransaction && existing.size > 0) yield* atomically(FORCE_WRITE);
  const result = tasks.map((task): EnqueueResult => {
    const id = written.get(task)?.id;
    return id === undefined
      ? (resultOfExisting(task) ?? full ?? { id: task.id, created: false })
      : { id, created: id === task.id };
  });
  const ownEarlierTry = tasks.flatMap(({ id, nonce }) => {
    const row = existing.get(id);
    return row && Number(row.nonce) === nonce ? row : [];
  });
  return { ...announce(request, [...written.values(), ...ownEarlierTry]), result };
}

/** The tasks that have these ids, and the coalescing keys under which a task waits. */
function* lookUp(name: string, tasks: readonly NewTask[]) {
  const keys = tasks.flatMap((task) => (task.coalesce === undefined ? [] : { key: task.coalesce }));
  const byId: Query<ExistingTask>[] = [];
  for (let from = 0; from < tasks.length; from += IDS_PER_LOOK_UP) {
    const ids = tasks.slice(from, from + IDS_PER_LOOK_UP).map(({ id }) => id);
    byId.push(q`select id, seq, name, nonce from watchbill.tasks where id ${isIn(ids)}`);
  }
  const [coalescing, ...found] = yield* atomically([
    keys.length > 0 &&
      q<{ key: string }>`
        select r.key from ${table(keys, { key: "text" })} r
        where ${hasAny(q`from watchbill.tasks t where t.name = ${name} and t.coalesce_key = r.key`)}`,
    ...byId,
  ]);
  return { existing: new Map(found.flat().map((row) => [row.id, row])), coalescing: coalescing.map(({ key }) => key) };
}

const IDS_PER_LOOK_UP = 5000;

function* countFitting(
  request: EnqueueRequest,
  wanted: number,
  mode: EnqueueMode,
): Operation<{ fitting: number; limit: number }> {
  if (wanted === 0) return { fitting: 0, limit: 0 };
  const backlog = backlogOf(request);
  const [, , rows] = yield* atomically(measureRoom(backlog, wanted, mode.isAllOrNothing ? wanted : 1), "apart");
  const limit = Number(onlyRow(rows).most);
  const [own] = mode.isInCallersTransaction && limit <= EXACT_UP_TO ? yield* roomSeenByCaller(backlog) : [];
  return { fitting: Math.max(0, Number((own ?? onlyRow(rows)).room)), limit };
}

interface WriteMode extends EnqueueMode {
  /** How much room to check for once more, under a lock. */
  readonly reserved: number;
  /** The answer will also say that some tasks exist already. */
  readonly vouchesForExisting: boolean;
}

const wasWritten = ({ id, nonce }: NewTask): Query =>
  hasAny(q`from watchbill.tasks where id = ${id} and nonce = ${nonce}`);

function* write(
  request: EnqueueRequest,
  tasks: readonly NewTask[],
  mode: WriteMode,
): Operation<Map<NewTask, InsertedRow>> {
  const chunks = chunksOf(tasks);
  const coalesces = tasks.some(isCoalescing);
  const room = mode.reserved > 0 && chunks.length === 1 && !coalesces && reserveRoom(backlogOf(request), mode.reserved);
  const inserts = chunks.map((chunk) => ({
    chunk,
    query: insertTasks(request, chunk, room ? room.fits : q`true`, returning(mode)),
    dirtyKeys: markKeysDirty(keysOf(request.name, chunk)),
  }));
  const mustCheckIds = mustCheckFirst(request.tasks, mode);
  const mayVouch = mode.vouchesForExisting || tasks.some((task) => task.hasOwnId);
  const rowsOf = yield* atomicallyByQuery(
    [
      ...(room ? room.queries : []),
      ...inserts.flatMap(({ chunk, query, dirtyKeys }) => [
        query,
        dirtyKeys,
        ...reindexMerged(request.name, chunk),
        mustCheckIds && assertNoConflict(request, chunk),
      ]),
      ...(mayVouch && !mode.isInCallersTransaction ? FORCE_WRITE : []),
      ...(mode.alongside?.(tasks[0] ? wasWritten(tasks[0]) : q`true`) ?? []),
    ],
    // A coalescing write that arrived after its caller had given up would replace a newer input.
    coalesces ? "confirmed" : undefined,
  );
  const written = new Map<NewTask, InsertedRow>();
  for (const { chunk, query } of inserts) {
    const rows = new Map(rowsOf(query).map((row) => [row.coalesceKey ?? row.id, row]));
    for (const task of chunk) {
      const row = rows.get(task.coalesce ?? task.id);
      // Of the tasks that share an id, only the first was written.
      if (row && (task.coalesce !== undefined || rows.delete(row.id))) written.set(task, row);
    }
  }
  return written;
}

/** Rolls the batch back if somebody has taken one of its ids since the look-up. The next try then reports the conflict. */
function assertNoConflict({ name, parent }: EnqueueRequest, tasks: readonly NewTask[]): Optional {
  const chosen = tasks.filter((task) => task.hasOwnId);
  if (chosen.length === 0) return false;
  const isOthers = parent ? q`t.nonce <> r.nonce` : q`t.name <> ${name}`;
  const conflicts = q`from ${table(chosen, { id: "text", nonce: "int" })} r
    where (select ${isOthers} from watchbill.tasks t where t.id = r.id)`;
  return new Assertion(q`not ${hasAny(conflicts)}`, changedMeanwhile);
}

const keysOf = (name: string, tasks: readonly NewTask[]) =>
  tasks.flatMap(({ key }) => (key === undefined ? [] : { name, key }));

const returning = (mode: EnqueueMode): Query =>
  mode.isInCallersTransaction ? q`, ${TRANSACTION_ID} as transaction_id` : q``;

function announce({ name, tasks }: EnqueueRequest, rows: readonly InsertedRow[]): Omit<Announced<never>, "result"> {
  if (rows.length === 0) return { hints: [] };
  const from = rows.reduce((lowest, { seq }) => Math.min(lowest, Number(seq)), Infinity);
  const work: Hint = { kind: "work", name, from };
  // A delayed task may now be the next that is due, which only a poll finds out.
  return { hints: tasks.some(isTimed) ? [CHANGED, work] : [work], transactionId: rows[0]?.transactionId };
}
