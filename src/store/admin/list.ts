import {
  type ListCursor,
  type ListFilter,
  type ListRequest,
  MAX_NAMES,
  TASK_STATES,
  type TaskList,
  type TaskRow,
  type TaskState,
} from "../contract.js";
import { inState, namesIn, READY_QUEUES, unionAll } from "../monitoring/statistics.js";
import { flag, isIn } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { literal, type Operation, q, type Query } from "../sql/query.js";
import {
  candidatesByState,
  FILTER_COLUMNS,
  hasOwnIndex,
  isByNameAndState,
  MAX_SEQ,
  matchesFilter,
  newestCandidates,
  newestWith,
  statesOf,
  withName,
} from "./filters.js";
import { taskColumns } from "./inspect.js";
import { withSeqBounds } from "./time-range.js";

// Lists tasks for the client, the CLI and the dashboard. A list is sorted by something that a task keeps for as long as it
// matches, so pages neither repeat nor skip a task. That is why a list of several states is always in the order of `seq`.

interface Matches {
  readonly found: ListCursor[];
  readonly next: ListCursor | undefined;
}

/** The states that `tasks_parked` keeps in `seq` order for each name. */
const SORTED_BY_SEQ = ["scheduled", "suspended", "dead", "cancelled"] as const;
/** How many tasks one page in `index` order looks through, if no index has just those that match. */
const SCAN_ROWS = 5000;
/** How many rows one statement of a `newest` search may read: so many pages at first, then more, up to a maximum. */
const BUDGET = { firstPages: 8, growth: 4, maxRows: 200_000 } as const;
/** The same search for a page in `index` order gives a short page once its budget has reached this. */
const SHORT_PAGE_BUDGET = 15_000;

const isSortedBySeq = (state: TaskState | undefined): state is (typeof SORTED_BY_SEQ)[number] =>
  SORTED_BY_SEQ.some((sorted) => sorted === state);

export function* listTasks(given: ListRequest): Operation<TaskList> {
  const request = yield* withSeqBounds(given);
  const { limit, values } = request;
  const tasks: TaskRow[] = [];
  let next = request.after;
  do {
    const rest = { ...request, limit: limit - tasks.length, after: next };
    const matches = yield* request.order === "newest" ? findNewest(rest) : findInIndexOrder(rest);
    const seqs = matches.found.map(({ seq }) => seq);
    const rows = yield* q<TaskRow>`select ${taskColumns(values)} from watchbill.tasks t where seq ${isIn(seqs)}`;
    // On PostgreSQL a task may have changed state, or been deleted, since it was found. The loop finds a replacement.
    const states = statesOf(request);
    const bySeq = new Map(rows.filter(({ state }) => states.includes(state)).map((row) => [row.seq, row]));
    tasks.push(...seqs.flatMap((seq) => bySeq.get(seq) ?? []));
    next = matches.next;
  } while (request.order === "newest" && next && tasks.length < limit);
  return { tasks, next };
}

/** `found` holds one more than `limit` if there is a next page. */
function toPage(found: ListCursor[], limit: number, scannedTo?: ListCursor): Matches {
  return { found: found.slice(0, limit), next: found.length > limit ? found[limit - 1] : scannedTo };
}

/**
 * No index has waiting or done tasks in `seq` order. A backward scan finds a common kind of task quickly, and the
 * states' indexes a rare kind. Trying both in turn, with a growing budget, costs a small multiple of the cheaper one.
 */
function* findNewest(request: ListRequest): Operation<Matches> {
  const { name, state, limit } = request;
  if (request.order === "newest" && isByNameAndState(request) && isSortedBySeq(state)) {
    const names = name === undefined ? yield* readNames(state) : [name];
    if (names.length <= MAX_NAMES) return toPage(yield* readState(state, names, request, limit + 1), limit);
  }
  const found: ListCursor[] = [];
  let beforeSeq = upperBound(request);
  for (let budget = BUDGET.firstPages * (limit + 1); ; budget *= BUDGET.growth) {
    const scan = yield* scanBackwards(request, beforeSeq, Math.min(budget, BUDGET.maxRows), limit + 1 - found.length);
    found.push(...scan.found);
    if (!scan.next) return toPage(found, limit);
    beforeSeq = scan.next.seq;
    const rest = budget <= BUDGET.maxRows && (yield* readIfRare(request, beforeSeq, budget, limit + 1 - found.length));
    if (rest) return toPage([...found, ...rest], limit);
    if (request.order === "index" && budget >= SHORT_PAGE_BUDGET) return toPage(found, limit, scan.next);
  }
}

const upperBound = ({ after, beforeSeq }: ListRequest): number => Math.min(after?.seq ?? MAX_SEQ, beforeSeq ?? MAX_SEQ);

function* findInIndexOrder(request: ListRequest): Operation<Matches> {
  const { name, state, limit } = request;
  if (!isByNameAndState(request)) {
    const { found, next } = yield* scanBackwards(request, upperBound(request), SCAN_ROWS, limit + 1);
    const rest =
      next && !hasOwnIndex(request) && (yield* readIfRare(request, next.seq, SCAN_ROWS, limit + 1 - found.length));
    return rest ? toPage([...found, ...rest], limit) : toPage(found, limit, next);
  }
  if (state === undefined) return yield* findNewest(request);
  const names = name !== undefined || state === "running" ? [name] : yield* readNames(state);
  if (names.length > MAX_NAMES) return yield* findNewest(request);
  return toPage(yield* readState(state, names, request, limit + 1), limit);
}

/** Looks through the newest `maxRows` candidates. `next` is set if that gave too few matches and there are more. */
function* scanBackwards(filter: ListFilter, beforeSeq: number, maxRows: number, wanted: number): Operation<Matches> {
  const { rest } = newestCandidates(filter, beforeSeq, maxRows);
  // Where every row matches, there is no need to look further than the page.
  const allMatch = isByNameAndState(rest) && rest.name === undefined && statesOf(rest).length === TASK_STATES.length;
  const { rows, last } = newestCandidates(filter, beforeSeq, allMatch ? wanted : maxRows);
  // The last row scanned is returned too, match or not, as a cursor whose state plays no part. One statement,
  // so that no deletion can shift it.
  // The matches keep the subquery's order. A second `order by` would make the database read all of it first.
  const read = yield* q<ListCursor & { isMatch: number }>`
    select * from (select seq, state, 1 as is_match from (${rows}) t where ${matchesFilter(rest)} limit ${wanted}) matching
    union all select *, ${statesOf(filter)[0]}, 0 from (${last}) last_scanned`;
  const found = read.filter(({ isMatch }) => isMatch).sort((a, b) => b.seq - a.seq);
  return { found, next: found.length === wanted ? undefined : read.find(({ isMatch }) => !isMatch) };
}

/** The newest matches, from the states' indexes. Returns undefined if those hold `budget` candidates or more. */
function* readIfRare(
  filter: ListFilter,
  beforeSeq: number,
  budget: number,
  wanted: number,
): Operation<ListCursor[] | undefined> {
  const { name } = filter;
  const candidates = statesOf(filter).flatMap((state) =>
    name !== undefined && isByNameAndState(filter) && isSortedBySeq(state)
      ? q`select * from (select ${FILTER_COLUMNS} ${inState(state)} and ${newestWith("name", name, beforeSeq)} limit ${wanted}) s`
      : candidatesByState({ name, state }),
  );
  // One statement, so that a task which is changing state is found exactly once.
  const rows = yield* q<ListCursor & { isMatch: number; candidates: number }>`
    select seq, state, count(*) over () as candidates, ${flag(q`seq < ${beforeSeq} and ${matchesFilter(filter)}`)} as is_match
    from (${unionAll(candidates)} limit ${budget}) t order by is_match desc, seq desc limit ${wanted}`;
  return rows[0]?.candidates === budget ? undefined : rows.filter(({ isMatch }) => isMatch);
}

function* readNames(state: Exclude<TaskState, "running">): Operation<string[]> {
  return (yield* namesIn(state)).map(({ value }) => value);
}

/** The first tasks of one state in its index's order, merged over the given names. `undefined` is any name. */
function* readState(
  state: TaskState,
  names: readonly (string | undefined)[],
  request: ListRequest,
  limit: number,
): Operation<ListCursor[]> {
  // One statement for each name, so that a task which is moving between its ranges is found exactly once.
  const ranges = yield* atomically(
    names.map((name) => q<Required<ListCursor>>`${unionAll(indexRanges(state, name, request, limit))}`),
  );
  const direction = state === "waiting" ? 1 : -1;
  return ranges.flat().sort((a, b) => direction * (a.sortKey - b.sortKey || a.seq - b.seq));
}

function indexRanges(state: TaskState, name: string | undefined, request: ListRequest, limit: number) {
  const { after, beforeSeq } = request;
  const rows = q`${inState(state)} ${withName(name)} ${beforeSeq === undefined ? q`` : q`and seq + 0 < ${beforeSeq}`}`;
  const range = (sortKey: string, rest: Query): Query<Required<ListCursor>> =>
    q`select * from (select state, ${literal(sortKey)} as sort_key, seq ${rest} limit ${limit}) found`;
  if (state === "waiting") {
    const past = q`(rank, seq) > (${after?.sortKey ?? -MAX_SEQ}, ${after?.seq ?? 0})`;
    return READY_QUEUES.map((which) => range("rank", q`${rows} and ${which} and ${past} order by rank, seq`));
  }
  const { sortKey = MAX_SEQ, seq = MAX_SEQ } = after ?? {};
  // `seq + 0` keeps the planner from walking the whole table in `seq` order.
  if (state === "done" || (state === "dead" && request.order === "index")) {
    const past = q`ended_at <= ${sortKey} and (ended_at < ${sortKey} or seq + 0 < ${seq})`;
    const newest = (pinned: number) =>
      q`${rows} and pinned = ${pinned} and ${past} order by ended_at desc, seq + 0 desc`;
    return [range("ended_at", newest(0)), range("ended_at", newest(1))];
  }
  if (state === "running" || name === undefined)
    return [range("0", q`${rows} and seq + 0 < ${seq} order by seq + 0 desc`)];
  return [range("0", q`${inState(state)} and ${newestWith("name", name, upperBound(request))}`)];
}
