import { groupBy } from "../../base/group-by.js";
import type { Claim, ClaimRequest, ClaimResult, Wanted } from "../contract.js";
import { holdsLease } from "../leases/leases.js";
import { hasOverride } from "../limits/overrides.js";
import { ADDRESS, isIn } from "../sql/fragments.js";
import { IS_PLAIN, IS_SUSPECT } from "../sql/indexes.js";
import { atomically } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { endRankOf, firstReady, firstReadyOfEach, type ReadyFilter, type ReadyRange, rangesOf } from "./ready-queue.js";
import type { Scan, ScanBounds } from "./scan-bounds.js";
import { byQueueOrder, mayPrefetch, take, type TakenRow, toClaimedTask } from "./take.js";

const SKIP_LOCKED = q` for update skip locked`;

type Asked = Wanted & ReadyFilter & { readonly scan: Scan };

/** How many tasks of one name to take for slots, and how many more to prefetch. */
interface Share {
  readonly asked: Asked;
  readonly slots: number;
  readonly prefetch: number;
  /** Where its queue was found to begin. */
  readonly range?: ReadyRange;
}

interface Plan {
  readonly shares: readonly Share[];
  /** The names that have nothing to start. */
  readonly idle: readonly string[];
  readonly forSlots: readonly Query<TakenRow>[];
  readonly prefetches: readonly Query<TakenRow>[];
}

/** Claims tasks of names that have no limits. The tasks come without their steps. */
export function* claim(request: ClaimRequest, bounds: ScanBounds): Operation<ClaimResult> {
  const { owner } = request;
  const suspect = yield* takeSuspect(request);
  const slots = request.slots - suspect.length;
  const wanted = (slots === 0 && suspect.length > 0 ? [] : request.wanted).map((each): Asked => {
    const scan = bounds.beginScan(each.name);
    // A name that has just been given a limit is left for a limited claim.
    return { ...each, scan, cursors: scan.cursors, condition: q`not ${hasOverride(each.name)}` };
  });
  const [only] = wanted;
  const plan = only && wanted.length === 1 ? planForOne(owner, only, slots) : yield* planForMany(owner, wanted, slots);
  const results = yield* atomically([...plan.forSlots, ...plan.prefetches]);
  const forSlots = results.slice(0, plan.forSlots.length).flat().sort(byQueueOrder);
  const prefetched = results.slice(plan.forSlots.length).flat().sort(byQueueOrder);

  const [slotsOf, prefetchedOf] = [byName(forSlots), byName(prefetched)];
  const drained = plan.shares.filter(({ asked: { name, scan }, slots, prefetch }) => {
    // A prefetch that came up short may have passed over large tasks, which the cursor must not skip.
    scan.passed(prefetchedOf(name).length === prefetch ? slotsOf(name).concat(prefetchedOf(name)) : slotsOf(name));
    return slotsOf(name).length < slots;
  });
  return {
    tasks: suspect.concat(forSlots, prefetched).map((row) => toClaimedTask(owner, row)),
    foundSuspect: suspect.length > 0,
    exhausted: [...plan.idle, ...drained.map(({ asked }) => asked.name)],
    fronts: plan.shares.flatMap(({ asked: { name }, slots, prefetch, range }) =>
      range && slots + prefetch === 0 ? { name, priority: 0 - range.firstRank } : [],
    ),
  };
}

function byName<Row extends { readonly name: string }>(rows: readonly Row[]): (name: string) => Row[] {
  const groups = groupBy(rows, ({ name }) => name);
  return (name) => groups.get(name) ?? [];
}

function* takeSuspect({ owner, suspects }: ClaimRequest): Operation<TakenRow[]> {
  for (const type of suspects) {
    const filter = { ...type, condition: q`not ${hasOverride(type.name)}` };
    const taken = yield* takeFound(owner, firstReady(ADDRESS, filter, IS_SUSPECT, 1, SKIP_LOCKED), false);
    if (taken.length > 0) return taken;
  }
  return [];
}

function takeFound(owner: string, addresses: Query, isPrefetch: boolean): Query<TakenRow> {
  const eligible = isPrefetch ? q`and ${mayPrefetch(q`t`)}` : q``;
  return take(owner, q`${ADDRESS} ${isIn(addresses)} ${eligible} and ${holdsLease(owner)}`, {
    isPrefetched: q`${isPrefetch}`,
  });
}

/** With one name there is nothing to divide, and the claim takes one round trip. */
function planForOne(owner: string, asked: Asked, free: number): Plan {
  const [slots, { prefetch }] = [Math.min(free, asked.maxSlots ?? free), asked];
  const next = (count: number) => firstReady<never>(ADDRESS, asked, IS_PLAIN, count, SKIP_LOCKED);
  return {
    shares: [{ asked, slots, prefetch }],
    idle: [],
    forSlots: slots > 0 ? [takeFound(owner, next(slots), false)] : [],
    prefetches: prefetch > 0 ? [takeFound(owner, next(prefetch), true)] : [],
  };
}

interface FrontRow {
  readonly name: string;
  readonly rank: number;
  readonly seq: number;
}

/** The first waiting tasks of a name. There is at least one. */
interface Front {
  readonly asked: Asked;
  readonly tasks: readonly [FrontRow, ...FrontRow[]];
}

/** Divides the slots among the names, by reading the front of each queue without locks. */
function* planForMany(owner: string, wanted: readonly Asked[], slots: number): Operation<Plan> {
  // With more names than slots, the first task of each is enough to tell which names can win one.
  const isCrowded = wanted.length > slots;
  const all = yield* readFronts(wanted, isCrowded ? 1 : slots);
  const ranked = all.toSorted((a, b) => a.tasks[0].rank - b.tasks[0].rank);
  const [best, topRank] = [ranked.slice(0, slots), ranked[0]?.tasks[0].rank];
  const isDecided = !isCrowded || best[slots - 1]?.tasks[0].rank === topRank;
  const fronts = isDecided
    ? best
    : yield* readFronts(
        best.map(({ asked }) => asked),
        slots,
      );
  const winners = fronts
    .flatMap(({ asked, tasks }) =>
      tasks.slice(0, asked.maxSlots).map(({ rank }, turn) => ({ name: asked.name, rank, turn })),
    )
    .sort((a, b) => a.rank - b.rank || a.turn - b.turn)
    .slice(0, slots);
  const winsOf = byName(winners);
  const shares = all.map(({ asked, tasks: [{ rank, seq }] }) => ({
    asked,
    slots: winsOf(asked.name).length,
    // Only tasks of the top priority are prefetched, because others could overtake better ones of another name.
    prefetch: rank === topRank ? asked.prefetch : 0,
    range: { name: asked.name, version: asked.version, firstRank: rank, afterSeq: seq - 1, endRank: endRankOf(asked) },
  }));
  // One statement has one limit, so names that get equally many tasks share one.
  const takeEach = (kind: "slots" | "prefetch", narrow: (range: ReadyRange) => ReadyRange) =>
    Array.from(
      groupBy(
        shares.filter((share) => share[kind] > 0),
        (share) => share[kind],
      ),
      ([count, group]) => {
        const ranges = group.map(({ range }) => narrow(range));
        return takeFound(owner, firstReadyOfEach(q`t.${ADDRESS}`, ranges, count, SKIP_LOCKED), kind === "prefetch");
      },
    );
  const busy = new Set(all.map(({ asked }) => asked));
  return {
    shares,
    idle: wanted.filter((asked) => !busy.has(asked)).map(({ name }) => name),
    forSlots: takeEach("slots", (range) => range),
    prefetches: takeEach("prefetch", (range) => ({ ...range, endRank: range.firstRank + 1 })),
  };
}

/** Leaves out the names that have nothing to start. */
function* readFronts(wanted: readonly Asked[], depth: number): Operation<Front[]> {
  if (wanted.length === 0) return [];
  const columns = q`r.name, t.rank, t.seq`;
  const rows = yield* firstReadyOfEach<FrontRow>(columns, wanted.flatMap(rangesOf), depth);
  const tasksOf = byName(rows.sort(byQueueOrder));
  return wanted.flatMap((asked) => {
    const [first, ...rest] = tasksOf(asked.name);
    return first ? { asked, tasks: [first, ...rest] } : [];
  });
}

/** The claims that a node holds, according to the store. With `among`, it looks only at those tasks. */
export function* readClaims(owner: string, among?: readonly number[]): Operation<Claim[]> {
  const which = among ? q`seq ${isIn(among)}` : q`state = 'running'`;
  return yield* q<Claim>`select seq, owner, fence from watchbill.tasks where ${which} and owner = ${owner}`;
}
