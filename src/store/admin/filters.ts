import { type CountRow, type ListFilter, TASK_STATES, type TaskState } from "../contract.js";
import { inState, unionAll } from "../monitoring/statistics.js";
import { hasAny, isIn, isKey } from "../sql/fragments.js";
import { one } from "../sql/operation.js";
import { byDialect, literal, type Operation, type Query, q } from "../sql/query.js";
import { withSeqBounds } from "./time-range.js";

// Turns a filter into SQL. A filter's tag, parent or key picks the index to read, and the rest is checked row by row.

const UNFINISHED: readonly TaskState[] = ["scheduled", "waiting", "running", "suspended"];
const SHORT_PERIOD_ROWS = 50_000;
export const MAX_SEQ = Number.MAX_SAFE_INTEGER;

/** The columns that `matchesFilter` reads, and that a count needs. */
export const FILTER_COLUMNS = q`seq, state, name, key, parent, created_at, run_at`;

export function statesOf({ state, unfinished }: ListFilter): TaskState[] {
  return TASK_STATES.filter((each) => each === (state ?? each) && (!unfinished || UNFINISHED.includes(each)));
}

/** Whether the filter asks for no more than a name and states, which is what the states' indexes hold. */
export const isByNameAndState = ({ key, tag, parent, since, until }: ListFilter): boolean =>
  (key ?? tag ?? parent ?? since ?? until) === undefined;

/** Whether an index holds exactly the tasks of the filter's tag, parent or key, in the order of their `seq`. */
export const hasOwnIndex = ({ key, tag, parent }: ListFilter): boolean => (key ?? tag ?? parent) !== undefined;

export const seqOf = (id: string): Query => q`(select p.seq from watchbill.tasks p where p.id = ${id})`;

/** A condition on the row `t`. */
export function matchesFilter(filter: ListFilter): Query {
  const { name, key, tag, parent, since, until } = filter;
  const conditions = [
    name !== undefined && q`t.name = ${name}`,
    key !== undefined && q`t.key = ${key}`,
    parent !== undefined && q`t.parent = ${seqOf(parent)}`,
    since !== undefined && q`t.created_at >= ${since}`,
    until !== undefined && q`t.created_at < ${until}`,
    tag !== undefined && hasTag(tag),
  ];
  return conditions.reduce<Query>(
    (all, one) => (one ? q`${all} and ${one}` : all),
    q`t.state ${isIn(statesOf(filter))}`,
  );
}

export const hasTag = (tag: string | Query): Query =>
  hasAny(q`from watchbill.tags g where g.tag = ${tag} and g.task = t.seq`);

/** Given a plain `=`, PostgreSQL may walk the whole table backwards, expecting to meet the value soon. */
export function newestWith(
  column: "name" | "key" | "parent" | "tag",
  value: string | Query,
  beforeSeq: number,
  afterSeq?: number,
): Query {
  const [label, seq] = [literal(column), literal(column === "tag" ? "task" : "seq")];
  const from = afterSeq === undefined ? q`${label} >= ${value}` : q`(${label}, ${seq}) > (${value}, ${afterSeq})`;
  return byDialect({
    sqlite: q`${label} = ${value} and ${seq} > ${afterSeq ?? 0} and ${seq} < ${beforeSeq} order by ${seq} desc`,
    postgres: q`${from} and (${label}, ${seq}) < (${value}, ${beforeSeq}) order by ${label} desc, ${seq} desc`,
  });
}

/** The newest `limit` tasks below `beforeSeq` in the narrowest index that the filter allows. */
export interface Candidates {
  /** Selects their `FILTER_COLUMNS`, newest first. */
  readonly rows: Query;
  /** The same in any order. A reader that stops early then does not pay for sorting them all. */
  readonly unsorted: Query;
  /** Selects the `seq` of the last of them, if there are as many as `limit`. */
  readonly last: Query;
  /** The part of the filter that the index leaves to be checked. */
  readonly rest: ListFilter;
}

export function newestCandidates(filter: ListFilter, beforeSeq: number, limit: number): Candidates {
  const { key, tag, parent, afterSeq } = filter;
  const fromTasks = (range: Query, rest: ListFilter): Candidates => {
    const rows = q`select ${FILTER_COLUMNS} from watchbill.tasks where ${range} limit ${limit}`;
    return {
      rows,
      unsorted: rows,
      last: q`select seq from watchbill.tasks where ${range} limit 1 offset ${limit - 1}`,
      rest,
    };
  };
  if (parent !== undefined)
    return fromTasks(newestWith("parent", seqOf(parent), beforeSeq, afterSeq), { ...filter, parent: undefined });
  if (key !== undefined) return fromTasks(newestWith("key", key, beforeSeq, afterSeq), { ...filter, key: undefined });
  if (tag === undefined) return fromTasks(q`seq > ${afterSeq ?? 0} and seq < ${beforeSeq} order by seq desc`, filter);
  const tagged = q`select task from watchbill.tags where ${newestWith("tag", tag, beforeSeq, afterSeq)}`;
  const unsorted = q`
    select ${FILTER_COLUMNS} from (${tagged} limit ${limit}) g cross join watchbill.tasks t where t.seq ${isKey(q`g.task`)}`;
  return {
    rows: q`${unsorted} order by g.task desc limit ${limit}`,
    unsorted,
    last: q`${tagged} limit 1 offset ${limit - 1}`,
    rest: { ...filter, tag: undefined },
  };
}

export const withName = (name: string | undefined): Query => (name === undefined ? q`` : q`and name = ${name}`);

/** Selects the tasks of the filter's states and name from the states' indexes, in no order. */
export const candidatesByState = (filter: ListFilter): Query[] =>
  statesOf(filter).map((state) => q`select ${FILTER_COLUMNS} ${inState(state)} ${withName(filter.name)}`);

/** It is one statement, so that a task which is changing state is counted once. */
export function* countMatches(given: ListFilter, cap = MAX_SEQ): Operation<CountRow[]> {
  const filter = yield* withSeqBounds(given);
  const beforeSeq = filter.beforeSeq ?? MAX_SEQ;
  // A name or a state may have few tasks in a long period, and then its own index is the shorter read.
  const isPeriodNarrower =
    filter.afterSeq !== undefined &&
    (beforeSeq - filter.afterSeq <= SHORT_PERIOD_ROWS || (filter.name ?? filter.state) === undefined);
  const { unsorted, rest } =
    hasOwnIndex(filter) || isPeriodNarrower
      ? newestCandidates(filter, beforeSeq, MAX_SEQ)
      : { unsorted: q`${unionAll(candidatesByState(filter))} limit ${MAX_SEQ}`, rest: filter };
  return yield* q<CountRow>`
    select name, state, count(*) as tasks, min(case when state = 'waiting' then run_at end) as oldest_due_at
    from (select * from (${unsorted}) t where t.seq + 0 < ${beforeSeq} and ${matchesFilter(rest)} limit ${cap}) matching
    group by name, state`;
}

export function* readNextSeq(): Operation<number> {
  const newest = q`select seq from watchbill.tasks order by seq desc limit 1`;
  return (yield* one(q<{ seq: number }>`select coalesce((${newest}), 0) + 1 as seq`)).seq;
}
