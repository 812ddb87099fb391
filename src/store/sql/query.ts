// The store's SQL is written once, in PostgreSQL's dialect and for the schema `watchbill`. `inSchema` adapts it to another
// schema, and `toSqlite` to SQLite.

export type Dialect = "sqlite" | "postgres";

/** Columns arrive in camelCase. */
export type Row = Record<string, unknown>;

/** A template for result rows. Copies of one object share a hidden class in V8, which makes them much faster. */
export const emptyRowOf = (columns: readonly string[]): Row => Object.fromEntries(columns.map((name) => [name, null]));

/**
 * Statements that are sent together with their commit. A round trip is the store's only unit of atomicity, so no lock is
 * held while JavaScript runs: a busy event loop would hold it for seconds.
 */
export interface RoundTrip {
  readonly queries: readonly Query<unknown>[];
  /**
   * `confirmed` sends the commit only after the reply, so a request that arrives after its caller gave up changes
   * nothing. `apart` keeps the statements out of a caller's transaction, which may stay open for long. `open` leaves the
   * commit to a later round trip, and is only for migrations.
   */
  readonly mode?: "confirmed" | "apart" | "open" | undefined;
  /** The name of the one task that it inserts. A driver may tell other processes right after the commit, in the same round trip. */
  readonly newTaskName?: string | undefined;
}

/**
 * A store operation: a generator that yields round trips and gets their rows. It must be correct if it stops after any of
 * them, if others write in between, and if it is repeated. Whatever must be atomic is therefore built as a list of
 * queries, and never as a second operation.
 */
export type Operation<Result> = Generator<RoundTrip, Result, unknown[][]>;

export interface Statement {
  readonly text: string;
  readonly values: unknown[];
}

/** SQL with bound values. `yield*` runs it as a round trip of its own. Inside another query it is a fragment. */
export class Query<Result = Row> {
  readonly #strings: readonly string[];
  readonly #values: readonly unknown[];
  /** A user's statement reaches the database as it was written, under the database's own settings. */
  readonly isUsers: boolean;

  constructor(strings: readonly string[], values: readonly unknown[], isUsers = false) {
    this.#strings = strings;
    this.#values = values;
    this.isUsers = isUsers;
  }

  *[Symbol.iterator](): Operation<Result[]> {
    const [rows] = yield { queries: [this] };
    return rows as Result[];
  }

  /** The text is empty if the query does not apply to this dialect. */
  render(dialect: Dialect, values: unknown[] = []): Statement {
    let text = this.#strings[0] as string;
    const toSql = this.isUsers ? placeholder : renderValue;
    for (let index = 0; index < this.#values.length; index++)
      text += toSql(dialect, this.#values[index], values) + this.#strings[index + 1];
    return { text, values };
  }
}

/** A statement that rolls its round trip back unless a condition holds. The round trip then throws `failure()`. */
export class Assertion extends Query {
  readonly failure: () => Error;

  constructor(condition: Query, failure: () => Error) {
    // PostgreSQL has no statement that raises an error, but a failed cast does, and its log then shows this text.
    const statement = byDialect({
      sqlite: q`select 1 where not (${condition})`,
      postgres: q`select (case when ${condition} then '0' else 'Watchbill rolled back, because rows had changed' end)::integer`,
    });
    super(["", ""], [statement]);
    this.failure = failure;
  }
}

export function q<Result = Row>(strings: TemplateStringsArray, ...values: unknown[]): Query<Result> {
  return new Query(strings, values);
}

/** Pastes text into SQL. Pass only text from the source code, never a user's value. */
export function literal(sql: string): Query {
  return new Query([sql], []);
}

/** SQL whose text depends on the dialect or on its values. */
export class Fragment {
  readonly render: (dialect: Dialect, values: unknown[]) => string;

  constructor(render: Fragment["render"]) {
    this.render = render;
  }
}

export function placeholder(dialect: Dialect, value: unknown, values: unknown[]): string {
  values.push(value);
  return dialect === "sqlite" ? "?" : `$${values.length}`;
}

function renderValue(dialect: Dialect, value: unknown, values: unknown[]): string {
  if (value instanceof Query) return value.render(dialect, values).text;
  if (value instanceof Fragment) return value.render(dialect, values);
  if (value === null || value === undefined) return "null";
  const bound = placeholder(dialect, typeof value === "boolean" ? Number(value) : value, values);
  if (dialect === "sqlite") return bound;
  return `${bound}::${typeof value === "string" ? "text" : "bigint"}`;
}

export const DEFAULT_SCHEMA = "watchbill";

/**
 * Moves store SQL to another schema. It knows three spellings: `watchbill.x`, `schema watchbill`, and the literal
 * `'watchbill'`, which serves for catalogue look-ups, advisory locks and the NOTIFY channel.
 */
export function inSchema(text: string, schema: string): string {
  if (schema === DEFAULT_SCHEMA) return text;
  return text.replace(/\bwatchbill(?=\.)|(?<=\bschema )watchbill\b|'watchbill'/g, (found) =>
    found === "'watchbill'" ? `'${schema}'` : `"${schema}"`,
  );
}

/** `watchbill.x` becomes `watchbill_x`, and row locks go, since SQLite has one writer at a time. */
export function toSqlite(text: string): string {
  const unlocked = text.replaceAll("watchbill.", "watchbill_").replace(/\sfor (update|key share)( skip locked)?/g, "");
  // SQLite compiles a statement afresh at every run if its planner has looked at a parameter's value, as it does in a limit
  // and, in newer versions, in most equalities. A unary plus hides the value from the planner, and changes nothing else.
  return unlocked.replaceAll("?", "+?");
}

export function byDialect<Result = Row>(choices: Partial<Record<Dialect, Query<unknown>>>): Query<Result> {
  return q`${new Fragment((dialect, values) => choices[dialect]?.render(dialect, values).text ?? "")}`;
}

export const camelCase = (name: string): string => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
