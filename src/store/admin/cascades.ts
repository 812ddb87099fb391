import type { ControlResult, Repair } from "../contract.js";
import { type Announced, type Hint, workHints } from "../hints.js";
import { lockTasks } from "../queue/fence.js";
import { isOnDeadOf } from "../queue/on-dead.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, isKey, joinFirstRows, NOW } from "../sql/fragments.js";
import { atomically, atomicallyByQuery, type Optional, onlyRow } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { inheritTags } from "../tags/tags.js";
import { cancelTasks, MAY_CANCEL } from "./cancel.js";
import {
  type Change,
  type ControlKind,
  countChanged,
  findTargets,
  LATEST_NONCE,
  type Target,
  wasChangedBy,
} from "./controls.js";
import { type DeletionKind, deleteTasks, type KeyedTarget } from "./delete.js";
import { mayRetry, retryTasks } from "./retry.js";

// A cancel reaches a task's descendants, and the retry of a cancelled task reaches those that its cancel took. A deletion,
// and tags that are added late, also reach detached children and `onDead` tasks. A family may have millions, so all of this
// is done in pieces. A row in `cascades` names a task whose children are still to be done, and how far that has got. The
// caller works through the rows, and if it goes away a node does.

type CascadeKind = ControlKind | DeletionKind | "tagged";

const isControl = (kind: CascadeKind): kind is ControlKind => kind === "cancelled" || kind === "retried";

const PARENTS_PER_PIECE = 200;
const CHILDREN_PER_PIECE = 1000;
/** One call does this many pieces, so that on SQLite other writes get their turn. */
const PIECES_PER_CALL = 4;
const ABANDONED_AFTER_MS = 2000;

/** Selects the nonce of a cascade that nobody is working on. */
export const ABANDONED_CASCADE = q`
  select nonce from watchbill.cascades c where touched_at not between ${NOW} - ${ABANDONED_AFTER_MS} and ${NOW} order by nonce, task limit 1`;

/** Cancels the tasks that have not ended, and their descendants. Call it again with the same nonce until it is complete. */
export function* cancel(ids: readonly string[], nonce: number): Operation<Announced<ControlResult>> {
  const targets = yield* findTargets(ids);
  return yield* begin("cancelled", targets, nonce, cancelTasks(targets, nonce, q`true`), MAY_CANCEL);
}

/** Retries the tasks that are dead or cancelled. Call it again with the same nonce until it is complete. */
export function* retry(ids: readonly string[], nonce: number, repair?: Repair): Operation<Announced<ControlResult>> {
  const isCancelling = hasAny(q`from watchbill.cascades p where p.nonce = ${LATEST_NONCE} and p.kind = 'cancelled'`);
  const targets = yield* q<Target & { latestNonce: number | null; isCancelling: number }>`
    select seq, parent, ${LATEST_NONCE} as latest_nonce, ${isCancelling} as is_cancelling
    from watchbill.tasks t where id ${isIn(ids)} ${repair ? q`and seq + 0 = ${repair.seq}` : q``}`;
  // A cancel that is still on its way down would cancel descendants after the retry had passed them. So it is finished
  // first, and one that comes after this read counts as coming after the retry.
  const cancelling = targets.find((target) => target.isCancelling)?.latestNonce ?? undefined;
  if (cancelling !== undefined) {
    const { hints } = yield* continueCascade(cancelling);
    return { result: { changed: 0, isComplete: false }, hints };
  }
  const asRead = targets.map(({ seq, latestNonce }) => `${seq} ${latestNonce ?? -1}`);
  const isAsRead = q`t.seq || ' ' || coalesce(${LATEST_NONCE}, -1) ${isIn(asRead)}`;
  const cascades = q`t.state || '' = 'cancelled' and ${mayRetry(repair)} and ${isAsRead}`;
  return yield* begin("retried", targets, nonce, retryTasks(targets, nonce, isAsRead, repair), cascades);
}

/** `cascades` says which of the tasks `t` pass the change on to their children. */
function* begin(
  kind: ControlKind,
  targets: readonly Target[],
  nonce: number,
  change: Change,
  cascades: Query,
): Operation<Announced<ControlResult>> {
  const seqs = targets.map(({ seq }) => seq);
  const counted = countChanged(seqs, nonce);
  const pending = q`select 1 from watchbill.cascades where nonce = ${nonce} limit 1`;
  const rowsOf = yield* atomicallyByQuery([
    change.lock,
    addCascades(kind, seqs, nonce, q`${cascades} and not ${wasChangedBy(nonce)}`, LATEST_NONCE),
    ...change.queries,
    // A repeat may write nothing else.
    ...FORCE_WRITE,
    counted,
    pending,
  ]);
  const changed = onlyRow(rowsOf(counted)).tasks;
  const hints = changed > 0 ? [...change.hints, ...workHints(rowsOf(change.readied))] : [];
  if (rowsOf(pending).length === 0) return { result: { changed, isComplete: true }, hints };
  const rest = yield* continueCascade(nonce);
  return { result: { changed, isComplete: rest.result }, hints: [...hints, ...rest.hints] };
}

/**
 * Notes the tasks `t` that match `condition` and have children. A spawn locks its parent's row as it commits, so a cancelled
 * parent has all the children that it will ever have. For a retry, `undoes` is the nonce of the cancel that it takes back.
 */
export function addCascades(
  kind: CascadeKind,
  seqs: readonly number[],
  nonce: number,
  condition: Query,
  undoes = q`null`,
): Query {
  const hasChildren = hasAny(q`from watchbill.tasks child where child.parent = t.seq`);
  const hasOnDead = isControl(kind) ? q`false` : hasAny(q`from watchbill.tasks d where ${isOnDeadOf(q`t.seq`, q`d`)}`);
  return q`
    insert into watchbill.cascades (nonce, task, kind, undoes, after_child, touched_at)
    select ${nonce}, t.seq, ${kind}, ${undoes}, 0, ${NOW} from watchbill.tasks t
    where t.seq ${isIn(seqs)} and (${hasChildren} or ${hasOnDead}) and ${condition}
    on conflict do nothing`;
}

interface Cascade {
  readonly task: number;
  readonly kind: CascadeKind;
  readonly afterChild: number;
  /** For a cancel: the nonce of an earlier retry that has yet to reach this task's children. */
  readonly retryAhead: number | null;
}

function readCascades(nonce: number): Query<Cascade> {
  const retryAhead = q`select p.nonce from watchbill.cascades p where p.task = c.task and p.kind = 'retried' limit 1`;
  return q`
    select task, kind, after_child, case when kind = 'cancelled' then (${retryAhead}) end as retry_ahead
    from watchbill.cascades c where nonce = ${nonce} order by task limit ${PARENTS_PER_PIECE}`;
}

/** Does a few pieces. Returns true if none remain. */
export function* continueCascade(nonce: number): Operation<Announced<boolean>> {
  const hints: Hint[] = [];
  for (let pieces = 0; ; pieces++) {
    const cascades = yield* readCascades(nonce);
    const [first] = cascades;
    if (!first || pieces === PIECES_PER_CALL) return { result: !first, hints };
    // A cancel must not overtake a retry, which would then revive children behind it. So it helps the retry along.
    const retry = cascades.find(({ retryAhead }) => retryAhead !== null)?.retryAhead ?? undefined;
    if (retry === undefined) hints.push(...(yield* doPiece(first.kind, cascades, nonce)));
    else hints.push(...(yield* doPiece("retried", yield* readCascades(retry), retry)));
  }
}

/** A task that a cascade reaches from the task `origin`: a child of it, or its `onDead` task. */
interface Descendant extends KeyedTarget {
  readonly origin: number;
  readonly detached: number;
}

const DESCENDANT_COLUMNS = q`child.seq, child.parent, child.name, child.key, child.detached, r.task as origin`;

function readOnDead(cascades: readonly Cascade[]): Optional<Descendant> {
  const begun = cascades.filter(({ afterChild }) => afterChild === 0);
  return (
    begun.length > 0 &&
    q`select ${DESCENDANT_COLUMNS} from ${table(begun, { task: "int" })} r
      ${joinFirstRows("watchbill.tasks", "child", q`where ${isOnDeadOf(q`r.task`, q`t`)} order by t.id limit ${Number.MAX_SAFE_INTEGER}`)} where child.seq is not null`
  );
}

function* doPiece(kind: CascadeKind, cascades: readonly Cascade[], nonce: number): Operation<Hint[]> {
  if (cascades.length === 0) return [];
  const share = Math.ceil(CHILDREN_PER_PIECE / cascades.length);
  const next = q`
    where t.parent ${isKey(q`r.task`)} and t.parent is not null and t.seq > r.after_child order by t.parent, t.seq limit ${share}`;
  const [children, onDead] = yield* atomically([
    q<Descendant>`
      select ${DESCENDANT_COLUMNS} from ${table(cascades, { task: "int", afterChild: "int" })} r
      ${joinFirstRows("watchbill.tasks", "child", next)} where child.seq is not null`,
    !isControl(kind) && readOnDead(cascades),
  ]);
  const progress = new Map(cascades.map(({ task }) => [task, { parent: task, found: 0, last: 0 }]));
  for (const { origin: parent, seq } of children) {
    const { found = 0, last = 0 } = progress.get(parent) ?? {};
    progress.set(parent, { parent, found: found + 1, last: Math.max(last, seq) });
  }
  const unfinished = [...progress.values()].filter(({ found }) => found === share);
  const finished = [...progress.values()].filter(({ found }) => found < share).map(({ parent }) => parent);

  const targets = isControl(kind) ? children.filter(({ detached }) => !detached) : [...children, ...onDead];
  const seqs = targets.map(({ seq }) => seq);
  // Somebody else may have done this piece meanwhile.
  const parentsRow = q`from watchbill.cascades p where p.nonce = ${nonce} and p.task = t.parent and p.after_child < t.seq`;
  const undoes = q`(select p.undoes ${parentsRow})`;
  // Deleting or tagging a task twice does no harm.
  const isPending = isControl(kind) ? hasAny(parentsRow) : q`true`;
  const change = changeOf(kind, targets, nonce, isPending, undoes);
  // The `+ 0` keeps PostgreSQL from reading all of a large cascade's rows to find a few.
  const advance: Optional =
    unfinished.length > 0 &&
    q`update watchbill.cascades as p set after_child = r.last, touched_at = ${NOW}
      from ${table(unfinished, { parent: "int", last: "int" })} r
      where p.nonce + 0 = ${nonce} and p.task ${isKey(q`r.parent`)} and p.after_child < r.last`;
  const rowsOf = yield* atomicallyByQuery([
    // The parents' rows are the lock for their cascades.
    lockTasks([...progress.keys(), ...seqs]),
    addCascades(kind, seqs, nonce, isPending, undoes),
    ...change.queries,
    advance,
    q`delete from watchbill.cascades where nonce + 0 = ${nonce} and task ${isIn(finished)}`,
  ]);
  return [...change.hints, ...workHints(rowsOf(change.readied))];
}

function changeOf(
  kind: CascadeKind,
  targets: readonly Descendant[],
  nonce: number,
  isPending: Query,
  undoes: Query,
): Omit<Change, "lock"> {
  switch (kind) {
    case "cancelled":
      return cancelTasks(targets, nonce, isPending);
    case "retried":
      return retryTasks(targets, nonce, q`t.state || '' = 'cancelled' and ${LATEST_NONCE} = ${undoes}`);
    case "tagged":
      return { queries: inheritTags(targets), readied: false, hints: [] };
    default:
      return deleteTasks(kind, targets, isPending);
  }
}
