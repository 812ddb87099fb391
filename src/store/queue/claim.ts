import type { Claim, ClaimedTask, ClaimRequest, ClaimResult, TaskType, Wanted } from "../contract.js";
import { holdsLease } from "../leases/leases.js";
import { isIn, NOW } from "../sql/fragments.js";
import { IS_PLAIN, IS_SUSPECT } from "../sql/indexes.js";
import { atomically } from "../sql/operation.js";
import { byDialect, type Operation, type Query, q } from "../sql/query.js";
import { firstReady, type ReadyFilter } from "./ready-queue.js";
import type { ScanBounds } from "./scan-bounds.js";

/** A row's physical address. Finding the row again by this needs no index. */
const ADDRESS = byDialect({ sqlite: q`seq`, postgres: q`ctid` });

/** A task is prefetched only if its input and its recorded steps are each at most this large. */
const MAX_PREFETCHED_BYTES = 8192;
const MAX_PREFETCHED_STEPS = 32;

/** A crash is not counted against a prefetched task. So a task that has been through a takeover is never prefetched. */
export const mayPrefetch = (task: Query): Query => q`
  ${task}.moved = 0 and octet_length(${task}.input) <= ${MAX_PREFETCHED_BYTES} and (${task}.fence = 0 or (
    select count(*) <= ${MAX_PREFETCHED_STEPS} and coalesce(sum(bytes), 0) <= ${MAX_PREFETCHED_BYTES} from (
      select octet_length(s.value) as bytes from watchbill.steps s where s.task = ${task}.seq limit ${MAX_PREFETCHED_STEPS + 1}
    ) sizes))`;

/** Claims tasks of names that have no limits. The tasks come without their steps. */
export function* claim(request: ClaimRequest, bounds: ScanBounds): Operation<ClaimResult> {
  const { owner } = request;
  const suspect = yield* takeSuspect(request);
  const wanted = request.wanted.map((each) => ({ ...each, scan: bounds.beginScan(each.name) }));
  const { shares, idle } = yield* shareSlots(wanted, request.slots - suspect.length);
  const results = yield* atomically(
    shares.flatMap(({ wanted, count, hasTopPriority }) => {
      const filter = { ...wanted, cursors: wanted.scan.cursors };
      return [
        takeNext(owner, filter, IS_PLAIN, count),
        hasTopPriority && wanted.prefetch > 0 && takeNext(owner, filter, IS_PLAIN, wanted.prefetch, true),
      ];
    }),
  );
  const taken = shares.map((share, index) => ({
    ...share,
    forSlots: results[2 * index] ?? [],
    prefetched: results[2 * index + 1] ?? [],
  }));
  for (const { wanted, forSlots, prefetched } of taken) {
    // A prefetch that came up short may have passed over large tasks, which the cursor must not skip.
    wanted.scan.passed(prefetched.length === wanted.prefetch ? forSlots.concat(prefetched) : forSlots);
  }
  const rows = suspect.concat(
    taken.flatMap(({ forSlots }) => forSlots).sort(byQueueOrder),
    taken.flatMap(({ prefetched }) => prefetched).sort(byQueueOrder),
  );
  const drained = taken.filter(({ forSlots, count }) => forSlots.length < count).map(({ wanted }) => wanted.name);
  return {
    tasks: rows.map((row) => toClaimedTask(owner, row)),
    foundSuspect: suspect.length > 0,
    exhausted: [...idle, ...drained],
  };
}

function* takeSuspect({ owner, suspects }: ClaimRequest): Operation<TakenRow[]> {
  for (const type of suspects) {
    const taken = yield* takeNext(owner, type, IS_SUSPECT, 1);
    if (taken.length > 0) return taken;
  }
  return [];
}

type Ranked = Pick<TakenRow, "rank" | "seq">;
export const byQueueOrder = (a: Ranked, b: Ranked): number => (a.rank ?? 0) - (b.rank ?? 0) || a.seq - b.seq;

interface Share<Type> {
  readonly wanted: Type;
  count: number;
  /** Whether the name's whole front has the top priority. If not, tasks prefetched from it could overtake better ones. */
  hasTopPriority: boolean;
}

/** Divides the slots among the names, by reading the front of each queue without locks. */
function* shareSlots<Type extends Wanted & { scan: Pick<ReadyFilter, "cursors"> }>(
  wanted: readonly Type[],
  slots: number,
): Operation<{ shares: Share<Type>[]; idle: string[] }> {
  if (slots === 0) return { shares: [], idle: [] };
  if (wanted.length <= 1)
    return { shares: wanted.map((each) => ({ wanted: each, count: slots, hasTopPriority: true })), idle: [] };
  const fronts = yield* atomically(
    wanted.map((each) =>
      firstReady<{ rank: number }>(q`rank`, { ...each, cursors: each.scan.cursors }, IS_PLAIN, slots),
    ),
  );
  const shares = wanted.map((each): Share<Type> => ({ wanted: each, count: 0, hasTopPriority: false }));
  const candidates = shares
    .flatMap((share, index) => fronts[index]?.map(({ rank }, turn) => ({ rank, turn, share })) ?? [])
    .sort((a, b) => a.rank - b.rank || a.turn - b.turn);
  for (const { share } of candidates.slice(0, slots)) share.count++;
  for (const { share, turn, rank } of candidates)
    if (turn === slots - 1) share.hasTopPriority = rank === candidates[0]?.rank;
  return {
    shares: shares.filter((share) => share.count > 0),
    idle: wanted.filter((_, index) => fronts[index]?.length === 0).map(({ name }) => name),
  };
}

function takeNext(owner: string, filter: TaskType, queue: Query, count: number, isPrefetch = false): Query<TakenRow> {
  const next = firstReady(ADDRESS, filter, queue, count, q` for update skip locked`);
  const eligible = isPrefetch ? q`and ${mayPrefetch(q`t`)}` : q``;
  return take(owner, q`${ADDRESS} ${isIn(next)} ${eligible} and ${holdsLease(owner)}`, q`${isPrefetch}`);
}

/** A column is null where it has its usual value, because a null costs nothing to send or to parse. */
export interface TakenRow
  extends Pick<
    ClaimedTask,
    "seq" | "id" | "input" | "runAt" | "startedAt" | "key" | "parent" | "meta" | "trace" | "busySteps" | "retriedFence"
  > {
  readonly name: string;
  readonly rank: number | null;
  readonly fence: number | null;
  readonly version: number | null;
  readonly attempts: number | null;
  readonly failures: number | null;
  readonly crashes: number | null;
  readonly scheduledAt: number | null;
  readonly round: number | null;
  readonly streamFrom: number | null;
}

/** Starts a new claim on the tasks `t` that match `which`. The transaction must hold the owner's lease, with `holdsLease`. */
export function take(owner: string, which: Query, isPrefetched: Query): Query<TakenRow> {
  return q`
    update watchbill.tasks as t
    set state = 'running', owner = ${owner}, ran_on = ${owner}, fence = fence + 1, started_at = ${NOW},
      attempts = attempts + 1 - resuming, resuming = 0, prefetched = ${isPrefetched}, coalesce_key = null
    where ${which}
    returning seq, id, name, input, run_at, started_at, key, parent, meta, trace_context as trace, busy_steps,
      retried_fence, stream_from, nullif(round, 0) as round, nullif(rank, 0) as rank,
      nullif(fence, 1) as fence, nullif(version, 1) as version, nullif(attempts, 1) as attempts,
      nullif(failures, 0) as failures, nullif(crashes, 0) as crashes, nullif(scheduled_at, run_at) as scheduled_at`;
}

const NO_STEPS: ClaimedTask["steps"] = [];

export function toClaimedTask(owner: string, row: TakenRow): ClaimedTask {
  return {
    seq: row.seq,
    owner,
    fence: row.fence ?? 1,
    priority: row.rank === null ? 0 : -row.rank,
    id: row.id,
    name: row.name,
    input: row.input,
    version: row.version ?? 1,
    attempts: row.attempts ?? 1,
    failures: row.failures ?? 0,
    crashes: row.crashes ?? 0,
    key: row.key,
    parent: row.parent,
    meta: row.meta,
    trace: row.trace,
    busySteps: row.busySteps,
    retriedFence: row.retriedFence,
    round: row.round ?? 0,
    hasStream: row.streamFrom !== null,
    scheduledAt: row.scheduledAt ?? row.runAt,
    runAt: row.runAt,
    startedAt: row.startedAt,
    steps: NO_STEPS,
  };
}

/** The claims that a node holds, according to the store. With `among`, it looks only at those tasks. */
export function* readClaims(owner: string, among?: readonly number[]): Operation<Claim[]> {
  const which = among ? q`seq ${isIn(among)}` : q`state = 'running'`;
  return yield* q<Claim>`select seq, owner, fence from watchbill.tasks where ${which} and owner = ${owner}`;
}
