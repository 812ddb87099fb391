import { taskColumns } from "./inspect.js";
import { inState, namesIn, READY_QUEUES, unionAll } from "../monitoring/statistics.js";
import {
  type ListCursor,
  type ListRequest,
  MAX_NAMES,
  TASK_STATES,
  type TaskFilter,
  type TaskList,
  type TaskRow,
  type TaskState,
} from "../contract.js";
import { isIn } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { byDialect, literal, type Operation, q, type Query } from "../sql/query.js";

// Lists tasks for the client, the CLI and the dashboard, using only the indexes that the queue needs anyway.

interface Matches {
  readonly found: ListCursor[];
  readonly next: ListCursor | undefined;
}

const STATE_ORDER = ["running", "dead", "waiting", "scheduled", "suspended", "done", "cancelled"] as const;
const UNFINISHED: readonly TaskState[] = ["scheduled", "waiting", "running", "suspended"];
/** The states that `tasks_parked` keeps in `seq` order for each name. */
const SORTED_BY_SEQ = ["scheduled", "suspended", "dead", "cancelled"] as const;
/** How many of a key's tasks one page in `index` order looks through. */
const KEY_SCAN_ROWS = 5000;
/** How many rows one statement of a `newest` search may read: so many pages at first, then more, up to a maximum. */
const BUDGET = { firstPages: 8, growth: 4, maxRows: 200_000 } as const;
const MAX_SEQ = Number.MAX_SAFE_INTEGER;

const isSortedBySeq = (state: TaskState | undefined): state is (typeof SORTED_BY_SEQ)[number] =>
  SORTED_BY_SEQ.some((sorted) => sorted === state);

export function* listTasks(request: ListRequest): Operation<TaskList> {
  const { order, limit, values } = request;
  const tasks: TaskRow[] = [];
  let next = request.after;
  do {
    const rest = { ...request, limit: limit - tasks.length, after: next };
    const matches = yield* order === "newest" ? findNewest(rest) : findInIndexOrder(rest);
    const seqs = matches.found.map(({ seq }) => seq);
    const rows = yield* q<TaskRow>`select ${taskColumns(values)} from watchbill.tasks t where seq ${isIn(seqs)}`;
    // On PostgreSQL a task may have changed state, or been deleted, since it was found. The loop finds a replacement.
    const states = statesOf(request);
    const bySeq = new Map(rows.filter(({ state }) => states.includes(state)).map((row) => [row.seq, row]));
    tasks.push(...seqs.flatMap((seq) => bySeq.get(seq) ?? []));
    next = matches.next;
  } while (order === "newest" && next && tasks.length < limit);
  return { tasks, next };
}

function statesOf({ state, unfinished }: TaskFilter): TaskState[] {
  return TASK_STATES.filter((each) => each === (state ?? each) && (!unfinished || UNFINISHED.includes(each)));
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
  const { name, state, key, limit } = request;
  if (key === undefined && isSortedBySeq(state)) {
    const names = name === undefined ? yield* readNames(state) : [name];
    if (names.length < MAX_NAMES) return toPage(yield* readState(state, names, request.after, limit + 1), limit);
  }
  const found: ListCursor[] = [];
  let beforeSeq = request.after?.seq ?? MAX_SEQ;
  for (let budget = BUDGET.firstPages * (limit + 1); ; budget *= BUDGET.growth) {
    const scan = yield* scanBackwards(request, beforeSeq, Math.min(budget, BUDGET.maxRows), limit + 1 - found.length);
    found.push(...scan.found);
    if (!scan.next) return toPage(found, limit);
    beforeSeq = scan.next.seq;
    const rest = budget <= BUDGET.maxRows && (yield* readIfRare(request, beforeSeq, budget, limit + 1 - found.length));
    if (rest) return toPage([...found, ...rest], limit);
  }
}

function* findInIndexOrder(request: ListRequest): Operation<Matches> {
  const { name, key, limit, after } = request;
  const states = statesOf(request);
  if (key !== undefined || (name === undefined && states.length === TASK_STATES.length)) {
    const scan = yield* scanBackwards(request, after?.seq ?? MAX_SEQ, KEY_SCAN_ROWS, limit + 1);
    return toPage(scan.found, limit, scan.next);
  }
  const found: ListCursor[] = [];
  const remaining = STATE_ORDER.slice(after?.state && states.length > 1 ? STATE_ORDER.indexOf(after.state) : 0);
  for (const state of remaining.filter((each) => states.includes(each))) {
    if (found.length > limit) break;
    const names = name !== undefined || state === "running" ? [name] : yield* readNames(state);
    found.push(...(yield* readState(state, names, after?.state === state ? after : undefined, limit + 1)));
  }
  return toPage(found, limit);
}

/** Looks through the newest `maxRows` tasks, or those of the key. `next` is set if that gave too few and there are more. */
function* scanBackwards(filter: TaskFilter, beforeSeq: number, maxRows: number, wanted: number): Operation<Matches> {
  const { name, key } = filter;
  // Where every row matches, there is no need to look further than the page.
  const rows = name === undefined && statesOf(filter).length === TASK_STATES.length ? wanted : maxRows;
  const newest = key === undefined ? q`seq < ${beforeSeq} order by seq desc` : newestWith("key", key, beforeSeq);
  const matches = q`state ${isIn(statesOf(filter))} ${withName(name)}`;
  // The last row scanned is returned too, match or not. One statement, so that no deletion can shift it.
  // The matches keep the subquery's order. A second `order by` would make the database read all of it first.
  const last = q`(select seq from watchbill.tasks where ${newest} limit 1 offset ${rows - 1})`;
  const scanned = q`(select seq, state, name from watchbill.tasks where ${newest} limit ${rows}) scanned`;
  const read = yield* q<ListCursor & { isMatch: number }>`
    select * from (select seq, state, 1 as is_match from ${scanned} where ${matches} limit ${wanted}) matching
    union all select seq, state, 0 from watchbill.tasks where seq = ${last}`;
  const found = read.filter(({ isMatch }) => isMatch).sort((a, b) => b.seq - a.seq);
  return { found, next: found.length === wanted ? undefined : read.find(({ isMatch }) => !isMatch) };
}

/** The newest matches, from the states' indexes. Returns undefined if those hold `budget` candidates or more. */
function* readIfRare(
  filter: TaskFilter,
  beforeSeq: number,
  budget: number,
  wanted: number,
): Operation<ListCursor[] | undefined> {
  const { name, key } = filter;
  const candidates = statesOf(filter).map((state) =>
    name !== undefined && key === undefined && isSortedBySeq(state)
      ? q`select * from (select seq, key ${inState(state)} and ${newestWith("name", name, beforeSeq)} limit ${wanted}) s`
      : q`select seq, key ${inState(state)} ${withName(name)}`,
  );
  // One statement, so that a task which is changing state is found exactly once.
  const rows = yield* q<{ seq: number; isMatch: number; candidates: number }>`
    select seq, count(*) over () as candidates,
      case when seq < ${beforeSeq} ${key === undefined ? q`` : q`and key = ${key}`} then 1 else 0 end as is_match
    from (${unionAll(candidates)} limit ${budget}) found order by is_match desc, seq desc limit ${wanted}`;
  return rows[0]?.candidates === budget ? undefined : rows.filter(({ isMatch }) => isMatch).map(({ seq }) => ({ seq }));
}

function* readNames(state: Exclude<TaskState, "running">): Operation<string[]> {
  return (yield* namesIn(state)).map(({ value }) => value);
}

/** The first tasks of one state in its index's order, merged over the given names. `undefined` is any name. */
function* readState(
  state: TaskState,
  names: readonly (string | undefined)[],
  after: ListCursor | undefined,
  limit: number,
): Operation<ListCursor[]> {
  const ranges = yield* atomically(names.flatMap((name) => indexRanges(state, name, after, limit)));
  const direction = state === "waiting" ? 1 : -1;
  return ranges.flat().sort((a, b) => direction * (a.sortKey - b.sortKey || a.seq - b.seq));
}

function indexRanges(state: TaskState, name: string | undefined, after: ListCursor | undefined, limit: number) {
  const rows = q`${inState(state)} ${withName(name)}`;
  const range = (sortKey: string, rest: Query): Query<Required<ListCursor>> =>
    q`select state, ${literal(sortKey)} as sort_key, seq ${rest} limit ${limit}`;
  if (state === "waiting") {
    const past = q`(rank, seq) > (${after?.sortKey ?? -MAX_SEQ}, ${after?.seq ?? 0})`;
    return READY_QUEUES.map((which) => range("rank", q`${rows} and ${which} and ${past} order by rank, seq`));
  }
  const { sortKey = MAX_SEQ, seq = MAX_SEQ } = after ?? {};
  // `seq + 0` keeps the planner from walking the whole table in `seq` order.
  if (state === "done") {
    const past = q`ended_at <= ${sortKey} and (ended_at < ${sortKey} or seq + 0 < ${seq})`;
    const newest = (pinned: number) =>
      q`${rows} and pinned = ${pinned} and ${past} order by ended_at desc, seq + 0 desc`;
    return [range("ended_at", newest(0)), range("ended_at", newest(1))];
  }
  if (state === "running" || name === undefined)
    return [range("0", q`${rows} and seq + 0 < ${seq} order by seq + 0 desc`)];
  return [range("0", q`${inState(state)} and ${newestWith("name", name, seq)}`)];
}

const withName = (name: string | undefined): Query => (name === undefined ? q`` : q`and name = ${name}`);

/** Given a plain `=`, PostgreSQL may walk the whole table backwards, expecting to meet the value soon. */
function newestWith(column: "name" | "key", value: string, beforeSeq: number): Query {
  const label = literal(column);
  return byDialect({
    sqlite: q`${label} = ${value} and seq < ${beforeSeq} order by seq desc`,
    postgres: q`${label} >= ${value} and (${label}, seq) < (${value}, ${beforeSeq}) order by ${label} desc, seq desc`,
  });
}

/** Up to `limit` of a task's children, oldest first, with their errors and no other values. */
export function* listChildren(parent: number, limit: number): Operation<TaskRow[]> {
  const rows = yield* q<TaskRow>`
    select ${taskColumns(["error"])} from watchbill.tasks t where parent = ${parent} limit ${limit}`;
  return rows.sort((a, b) => a.seq - b.seq);
}
