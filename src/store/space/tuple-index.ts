import { groupBy } from "../../base/group-by.js";
import type { FoundTuple, TupleKeys, TupleSearch } from "../contract.js";
import { type ColumnTypes, table } from "../sql/batch.js";
import { isIn, joinFirstRows, NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { literal, type Operation, type Query, q } from "../sql/query.js";

export const toStoredKeys = (keys: TupleKeys): string => keys.join(" ");
export const fromStoredKeys = (stored: string): TupleKeys => stored.split(" ");

/** A pattern's keys, as values or as columns. */
type Keys = readonly (string | Query)[];

/** Keys are digests of one length with no wildcard in them, so a substring test is exact. */
export function hasKeys(column: Query, pattern: Keys): Query {
  return pattern.reduce<Query>((all, key) => q`${all} and replace(${column}, ${key}, '') <> ${column}`, q`true`);
}

/** The keys worth searching by. A pattern's first key names only its space and length, which every other key implies. */
export const searchKeysOf = <Key>(pattern: readonly Key[]): readonly Key[] =>
  pattern.length > 1 ? pattern.slice(1) : pattern;

/** Counting stops at a key that is this common, so that choosing a key costs the same in a space of any size. */
const COMMON = 32;

export const countUpToCommon = (rows: Query): Query =>
  q`(select count(*) from (select 1 ${rows} limit ${COMMON}) counted)`;

/** A key with fewer tuples than this is cheaper to search by than other keys are to count. */
const RARE = 4;

/** The key of `pattern` that the fewest tuples have. The last is preferred, because tuples tend to begin with their kind. */
function rarestKey(pattern: Keys): Query {
  const keys = searchKeysOf(pattern);
  if (keys.length === 1) return q`${keys[0]}`;
  const candidates = keys
    .map((key, place) => q`select ${key} as key, ${literal(String(place))} as place`)
    .reduce((all, one) => q`${all} union all ${one}`);
  const tuples = countUpToCommon(q`from watchbill.tuple_keys k where k.key = c.key`);
  const last = keys.at(-1);
  return q`(
    select case when (select 1 from watchbill.tuple_keys k where k.key = ${last} limit 1 offset ${literal(String(RARE - 1))}) is null then ${last} else (
      select key from (select c.*, ${tuples} as tuples from (${candidates}) c) counts order by tuples, place desc limit 1) end)`;
}

const IS_UNEXPIRED = q`coalesce(t.expires_at > ${NOW}, true)`;
/** Whether the tuple `t` can be read or taken. */
export const IS_AVAILABLE = q`${IS_UNEXPIRED} and coalesce(t.loan, '') = ''`;

export interface MatchOptions extends Omit<TupleSearch, "writtenBy"> {
  readonly writtenBy?: TupleSearch["writtenBy"] | Query;
  /** Locks what it finds, passing over what others have locked. */
  readonly lock?: boolean;
  readonly includeLoaned?: boolean;
  /** Passes over all but these. */
  readonly among?: readonly number[] | undefined;
  readonly except?: readonly number[];
}

/** Selects the `seq` of the oldest live tuples that match. */
export function oldestMatches(pattern: Keys, options: MatchOptions): Query<{ seq: number }> {
  const { among, except = [] } = options;
  const live = q`
    select t.seq from watchbill.tuples t
    where t.seq = k.tuple and ${hasKeys(q`t.keys`, pattern)} and ${options.includeLoaned ? IS_UNEXPIRED : IS_AVAILABLE}
      ${options.writtenBy ? q`and t.written_at <= ${options.writtenBy}` : q``}
    ${literal(options.lock ? " for update skip locked" : "")}`;
  return q`
    select k.tuple as seq from watchbill.tuple_keys k
    where k.key = ${rarestKey(pattern)} ${options.afterSeq ? q`and k.tuple > ${options.afterSeq}` : q``}
      ${among ? q`and k.tuple + 0 ${isIn(among)} and k.tuple >= ${Math.min(...among)} and k.tuple <= ${Math.max(...among)}` : q``}
      ${except.length > 0 ? q`and not (k.tuple ${isIn(except)})` : q``}
      and (${live}) is not null order by k.tuple limit ${options.limit}`;
}

export function* findTuples(pattern: TupleKeys, search: TupleSearch): Operation<FoundTuple[]> {
  return yield* q<FoundTuple>`
    select seq, body, written_at from watchbill.tuples where seq ${isIn(oldestMatches(pattern, search))} order by seq`;
}

export interface Search {
  readonly pattern: TupleKeys;
  readonly writtenBy?: number | null | undefined;
}

/** A batch `r` of items whose patterns have one length, with the columns that hold the keys of each pattern. */
export function batchOfPatterns<Item extends Search>(
  items: readonly Item[],
  types: ColumnTypes<Item>,
): { batch: Query; keys: Keys } {
  const names = (items[0]?.pattern ?? []).map((_, index) => `key${index}`);
  const rows = items.map((item) => {
    const row: Record<string, unknown> = { ...(item as object) };
    for (const [index, name] of names.entries()) row[name] = item.pattern[index];
    return row;
  });
  return {
    batch: table(rows, { ...types, ...Object.fromEntries(names.map((name) => [name, "text"])) }),
    keys: names.map((name) => literal(`r.${name}`)),
  };
}

/** The oldest match of each search, by one statement for each length of pattern. Without `withBodies`, those are null. */
export function* findOldest(searches: readonly Search[], withBodies = true): Operation<(FoundTuple | undefined)[]> {
  const numbered = searches.map(({ pattern, writtenBy }, place) => ({
    place,
    pattern,
    writtenBy: writtenBy ?? Number.MAX_SAFE_INTEGER,
  }));
  const queries = Array.from(groupBy(numbered, ({ pattern }) => pattern.length).values(), (group) => {
    const { batch, keys } = batchOfPatterns(group, { place: "int", writtenBy: "int" });
    const oldest = oldestMatches(keys, { limit: 1, writtenBy: q`r.written_by` });
    // Given a plain join, PostgreSQL may read every tuple for each search, and repeat the search for each of them.
    const found = joinFirstRows("watchbill.tuples", "found", q`where t.seq = (${oldest}) limit 1`);
    return q<FoundTuple & { place: number }>`
      select r.place, found.seq, found.written_at, ${withBodies ? q`found.body` : null} as body
      from ${batch} r ${found} where found.seq is not null`;
  });
  const found = new Map((yield* atomically(queries)).flat().map(({ place, ...tuple }) => [place, tuple]));
  return searches.map((_, place) => found.get(place));
}
