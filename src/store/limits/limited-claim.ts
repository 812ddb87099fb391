import { createHash } from "node:crypto";
import type { ClaimedTask, LimitedClaimRequest, LimitedClaimResult } from "../contract.js";
import { holdsLease } from "../leases/leases.js";
import { firstReady } from "../queue/ready-queue.js";
import type { Scan } from "../queue/scan-bounds.js";
import { byQueueOrder, take, type TakenRow, toClaimedTask } from "../queue/take.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, isKey } from "../sql/fragments.js";
import { IS_PLAIN } from "../sql/indexes.js";
import { atomically, atomicallyByQuery } from "../sql/operation.js";
import { type Operation, q, type Query } from "../sql/query.js";
import { isFree } from "./candidates.js";
import { type Choice, choose, type Picked } from "./choice.js";
import { isInKeyQueue, type KeyQueue, saveKeyQueues } from "./key-queues.js";
import { isAsRead, overrideOf } from "./overrides.js";
import { isPaused } from "./pauses.js";
import { stampedNow } from "./sliding-window.js";
import { readSnapshot, type Snapshot } from "./snapshot.js";
import { findFirstUnkeyed } from "./unkeyed.js";

// A claim for a name that has keys, limits or batches is optimistic. One round trip reads the name's state and its first
// tasks, and the node chooses among them. A second takes the chosen tasks, but only if no other claim has come in between.
// So limits are exact, and yet no node holds a lock while it chooses.

/** How soon to try again after another node's claim came first. */
const LOST_RACE_MS = 5;

/** `token` must differ for every call, in the whole fleet. The tasks come without their steps. */
export function* claimLimited(request: LimitedClaimRequest, token: string, scan: Scan): Operation<LimitedClaimResult> {
  const snapshot = yield* readSnapshot(request, token, scan.cursors);
  const choice = choose(request, snapshot);
  const { now, unkeyed, shared } = snapshot;
  if (choice.lacksSharedPlace && shared) yield* atomically([shared.askForPlace]);
  const tasks =
    choice.picked.length + choice.plain.length + choice.updates.length > 0
      ? yield* commit(request, snapshot, choice, { token, scan })
      : [];
  if (!tasks) return { tasks: [], unkeyed, againInMs: LOST_RACE_MS };
  return { tasks, unkeyed, againInMs: choice.againAt === undefined ? undefined : Math.max(0, choice.againAt - now) };
}

type Member = Picked & { readonly batch?: number };

/**
 * Limits count running tasks by this number, or else by `seq`, so it is negative. The first task's `seq` alone would not do:
 * that task may be retried, and begin another batch, while the others still run.
 */
const batchNumber = (token: string, { seq }: Picked): number =>
  -createHash("sha256").update(`${token} ${seq}`).digest().readUIntBE(0, 6);

/** Replaces each batch with its tasks. */
const membersOf = (chosen: readonly Picked[], token: string): Member[] =>
  chosen.flatMap((first): Member | Member[] => {
    if (!first.members) return first;
    const batch = batchNumber(token, first);
    return first.members.map((task) => ({ ...task, key: first.key, batch }));
  });

/** Takes the chosen tasks, in their order, or gives undefined and changes nothing. */
function* commit(
  request: LimitedClaimRequest,
  { claimedBy, override, now, shared, queues, plain: front }: Snapshot,
  { picked, plain, updates, starts }: Choice,
  { token, scan }: { readonly token: string; readonly scan: Scan },
): Operation<ClaimedTask[] | undefined> {
  const { owner, name, slots, limits } = request;
  const usesShared = shared !== undefined && picked.length + plain.length > 0;
  const checked = membersOf(limits.batching ? picked : [...picked, ...plain], token);
  const win = q`
    update watchbill.limit_states set claimed_by = ${token}, turn = turn + ${updates.length},
      starts = ${stampedNow(q`${starts.toStored()}`, now)}
    where name = ${name} and claimed_by = ${claimedBy} and ${holdsLease(owner)} and not ${isPaused(name)}
      and ${isAsRead(overrideOf("task", name), override)} and ${hasSameKeyOverrides(name, queues, picked)}
      and ${usesShared ? shared.isUnchanged : q`true`} and ${isStillValid(request, checked)} returning name`;
  // The lease is not checked again. If an eviction in between stopped the taking, the queues would close on waiting tasks.
  const hasWon = q`(select claimed_by from watchbill.limit_states where name = ${name}) = ${token}`;
  const named = membersOf(limits.batching ? [...picked, ...plain] : picked, token);
  const prefetched = new Set(picked.slice(slots).map(({ seq }) => seq));
  const takeNamed = named.length > 0 && takeMembers(request, named, prefetched, hasWon);
  // Only their number is fixed, so that a task of a higher priority which has come since the read goes first.
  const best = firstReady(
    q`seq`,
    { ...request, cursors: scan.cursors },
    IS_PLAIN,
    plain.length,
    q` for update skip locked`,
  );
  const takeBest =
    !limits.batching &&
    plain.length > 0 &&
    take(owner, q`seq ${isIn(best)} and ${hasWon}`, { sharedLimit: limits.shared?.name });
  const rowsOf = yield* atomicallyByQuery([
    // Locked first, so that two claims cannot each lock some of the same tasks and both lose.
    q`select 1 from watchbill.limit_states where name = ${name} for update`,
    usesShared && q`select ${shared.isUnchanged}`,
    win,
    takeNamed,
    takeBest,
    usesShared && shared.save(token, hasWon),
    ...saveKeyQueues(name, updates, now, hasWon),
  ]);
  if (rowsOf(win).length === 0) return undefined;
  const taken = new Map(rowsOf(takeNamed).map((row) => [row.seq, row]));
  const firstLeft = front.findIndex(({ seq }) => !taken.has(seq));
  scan.passed(limits.batching ? front.slice(0, firstLeft === -1 ? undefined : firstLeft) : rowsOf(takeBest));
  const toTask = (row: TakenRow | undefined, batch?: number) => (row ? toClaimedTask(owner, row, batch) : []);
  return [
    ...named.flatMap(({ seq, batch }) => toTask(taken.get(seq), batch)),
    ...rowsOf(takeBest)
      .sort(byQueueOrder)
      .flatMap((row) => toTask(row)),
  ];
}

/** A batch that has no key is not checked beforehand. It goes without any task that has changed since the read. */
function takeMembers(
  { owner, limits }: LimitedClaimRequest,
  members: readonly Member[],
  prefetched: ReadonlySet<number>,
  condition: Query,
): Query<TakenRow> {
  const rows = members
    .map(({ seq, fence, batch }) => ({ task: seq, held: fence, inBatch: batch, isPrefetch: prefetched.has(seq) }))
    .sort((a, b) => a.task - b.task);
  const isUnchanged = q`t.state || '' = 'waiting' and t.fence = r.held and ${isFree("t")}`;
  return take(owner, q`t.seq ${isKey(q`r.task`)} and ${isUnchanged} and ${condition}`, {
    from: table(rows, { task: "int", held: "int", inBatch: "int", isPrefetch: "int" }),
    isPrefetched: q`r.is_prefetch`,
    batch: q`r.in_batch`,
    sharedLimit: limits.shared?.name,
  });
}

/** Whether `setLimit` has left the keys of the picked tasks alone since they were read. */
function hasSameKeyOverrides(name: string, queues: readonly KeyQueue[], picked: readonly Picked[]): Query {
  const keys = new Set(picked.map(({ key }) => key));
  const rows = queues.flatMap(({ key, override }) => (keys.has(key) ? { ofKey: key, wasRead: override ?? "" } : []));
  if (rows.length === 0) return q`true`;
  const isSame = isAsRead(overrideOf("task", name, q`r.of_key`), q`r.was_read`);
  return q`not ${hasAny(q`from ${table(rows, { ofKey: "text", wasRead: "text" })} r where not (${isSame})`)}`;
}

/** Whether the chosen tasks are as they were read, and no earlier task of their keys has become ready. It locks them. */
function isStillValid({ name, limits }: LimitedClaimRequest, chosen: readonly Picked[]): Query {
  const lastOfKey = new Map<string | undefined, number>();
  const rows = chosen.map(({ seq, fence, key }) => {
    const afterSeq = lastOfKey.get(key) ?? 0;
    lastOfKey.set(key, seq);
    return { task: seq, held: fence, ofKey: key ?? "", afterSeq };
  });
  const isUnchanged = q`
    select 1 from watchbill.tasks t where t.seq = r.task and t.state || '' = 'waiting' and t.fence = r.held
      and coalesce(t.key, '') = r.of_key and not ${isPaused(name, q`r.of_key`)} for update skip locked`;
  const isOvertaking = hasAny(q`
    from watchbill.tasks t where ${isInKeyQueue(name, q`r.of_key`, "waiting")} and t.seq > r.after_seq and t.seq < r.task
    order by t.state, t.seq`);
  const batch = table(rows, { task: "int", held: "int", ofKey: "text", afterSeq: "int" });
  const valid = q`select count(*) from ${batch} r where (${isUnchanged}) is not null and not ${isOvertaking}`;
  const lastKeyed = chosen.reduce((last, { seq, key }) => (key === undefined ? last : Math.max(last, seq)), 0);
  const isBeforeUnkeyed = limits.keyed ? q`coalesce((${findFirstUnkeyed(name)}) >= ${lastKeyed}, true)` : q`true`;
  return q`(${valid}) = ${rows.length} and ${isBeforeUnkeyed}`;
}
