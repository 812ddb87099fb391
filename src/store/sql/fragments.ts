import { postgresArray } from "./batch.js";
import { byDialect, Fragment, literal, placeholder, Query, q } from "./query.js";

// Pieces of SQL that the two databases spell differently.

/** A placeholder among SQLite's bound values, which the driver replaces with the time of the round trip. */
export const STORE_TIME = Symbol("store time");

/** The store's clock, in milliseconds since 1970. Every stored deadline is read against it. */
export const NOW = byDialect({
  sqlite: q`${STORE_TIME}`,
  postgres: q`(select floor(date_part('epoch', clock_timestamp()) * 1000)::bigint)`,
});

/** A row's physical address. Finding the row again by this needs no index. */
export const ADDRESS = byDialect({ sqlite: q`rowid`, postgres: q`ctid` });

/** `column ${isIn(list)}`, with the same text for any length. A subquery is run once, before the statement. */
export function isIn(items: readonly string[] | readonly number[] | Query<unknown>): Query {
  if (items instanceof Query) return byDialect({ sqlite: q`in (${items})`, postgres: q`= any(array(${items}))` });
  return q`${new Fragment((dialect, values) => {
    if (dialect === "sqlite")
      return `in (select value from json_each(${placeholder(dialect, JSON.stringify(items), values)}))`;
    if (items.length === 0) return "= any('{}')";
    return `= any(${postgresArray(typeof items[0] === "string" ? "text" : "int", items, values)})`;
  })}`;
}

/**
 * Equality for joining a batch to a table by key. Given a plain `=`, PostgreSQL may settle on reading the whole index
 * while the table is small, and keep that plan when it has grown. This form leaves it only the look-up. Every column of the
 * key must come from the batch: given a constant for the first, it may read all rows that have it, once for each of the batch.
 *
 * It also serves where rows are read in the order of `column, seq`. With `=`, PostgreSQL drops the column from that order,
 * and may walk the primary key instead if its statistics say that most rows have one value.
 */
export function isKey(column: Query): Query {
  return byDialect({ sqlite: q`= ${column}`, postgres: q`= any(array[${column}])` });
}

/** Takes a lock that lasts until the commit. Stores in other schemas of the database do not share it. */
export function advisoryLock(name: string | Query, condition = q`true`): Query {
  return byDialect({
    // The cast is for a caller's transaction in Prisma, which cannot read a `void` column.
    postgres: q`select pg_advisory_xact_lock(hashtextextended('watchbill' || ' ' || ${name}, 0))::text where ${condition}`,
  });
}

/** The condition as 0 or 1, which is how both databases store a flag. */
export const flag = (condition: Query): Query => q`(case when ${condition} then 1 else 0 end)`;

/**
 * Whether `rows`, a `from` clause with its conditions, has any. PostgreSQL may turn an `exists` into a join that reads a
 * whole index. A scalar subquery it runs as written.
 */
export const hasAny = (rows: Query): Query => q`((select 1 ${rows} limit 1) is not null)`;

/**
 * Joins the first few rows of `source` to each row so far, as `alias`. `rest` holds the `where`, `order by` and `limit`,
 * and calls the source `t`. The order of the joined rows is lost.
 */
export function joinFirstRows(source: string, alias: string, rest: Query): Query {
  const [from, as] = [literal(source), literal(alias)];
  return byDialect({
    sqlite: q`left join ${from} ${as} on ${as}.rowid in (select t.rowid from ${from} t ${rest})`,
    postgres: q`left join lateral (select * from ${from} t ${rest}) ${as} on true`,
  });
}

/**
 * Selects `columns` of the first few tasks `t` for each row `r` of a batch. `rest` holds the `where`, `order by` and
 * `limit`. The order of the rows is lost.
 */
export function firstTasksOfEach<Result>(batch: Query, columns: Query, rest: Query): Query<Result> {
  return byDialect({
    sqlite: q`select ${columns} from ${batch} r cross join watchbill.tasks t where t.seq in (select t.seq from watchbill.tasks t ${rest})`,
    postgres: q`select found.* from ${batch} r cross join lateral (select ${columns} from watchbill.tasks t ${rest}) found`,
  });
}

/** The items of a JSON array of strings, as a table with the column `value`. */
export function itemsOf(array: Query, alias: string): Query {
  return byDialect({
    sqlite: q`json_each(${array}) ${literal(alias)}`,
    postgres: q`json_array_elements_text(${array}::json) ${literal(alias)} (value)`,
  });
}

/** The words of a text, as a table with the column `value`. No word may contain a quote or a backslash. */
export function wordsOf(text: Query, alias: string): Query {
  return byDialect({
    sqlite: q`json_each('["' || replace(${text}, ' ', '","') || '"]') ${literal(alias)}`,
    postgres: q`unnest(string_to_array(${text}, ' ')) ${literal(alias)} (value)`,
  });
}

/**
 * Deletes rows, and runs the statement that `use` builds on exactly those. On PostgreSQL it is one statement, because a
 * second would also see rows that were committed in between.
 */
export function consume(source: string, which: Query, use: (rows: Query) => Query): Query[] {
  const rows = q`from ${literal(source)} where ${which}`;
  return [
    byDialect({
      sqlite: use(q`(select * ${rows})`),
      postgres: q`with consumed as (delete ${rows} returning *) ${use(q`consumed`)}`,
    }),
    byDialect({ sqlite: q`delete ${rows}` }),
  ];
}

/** Two independent writes. PostgreSQL gets them as one statement, which saves a round trip on a caller's connection. */
export function alongWith<Result>(main: Query<Result>, other: Query | false): [Query<Result>, Query | false] {
  if (!other) return [main, false];
  return [byDialect({ sqlite: main, postgres: q`with other as (${other}) ${main}` }), byDialect({ sqlite: other })];
}

/** The id of the open transaction, as text. Null on SQLite. */
export const TRANSACTION_ID = byDialect({ sqlite: q`null`, postgres: q`txid_current()::text` });
