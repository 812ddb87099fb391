import { types } from "node:util";
import type { Clock } from "../../../base/clock.js";
import { STORE_TIME } from "../../sql/fragments.js";
import { runSync } from "../../sql/operation.js";
import {
  Assertion,
  camelCase,
  emptyRowOf,
  type Operation,
  type Query,
  type Row,
  type Statement,
  toSqlite,
} from "../../sql/query.js";
import type { Connection, OwnStatement } from "./bindings/binding.js";

const MAX_PREPARED = 500;
const READ_CLOCK = "select cast(round(unixepoch('subsec') * 1000) as integer) as now";

/** Binds values as `pg` does, so that a user's statement means the same on both stores. */
function toBindable(value: unknown): unknown {
  // The driver binds every number as a float, which a text column would keep as "5.0".
  if (Number.isSafeInteger(value) || typeof value === "boolean") return BigInt(value as number);
  if (typeof value !== "object" || value === null || types.isUint8Array(value)) return value ?? null;
  return types.isDate(value) ? value.toISOString() : JSON.stringify(value);
}

const bindOwn = (values: unknown[], now: number): unknown[] =>
  values.map((value) => toBindable(value === STORE_TIME ? now : value));

/** Renders one of our queries for a caller's connection. */
export function renderForSqlite(query: Query<unknown>, now: number): Statement {
  const { text, values } = query.render("sqlite");
  return { text: toSqlite(text), values: bindOwn(values, now) };
}

/** Runs operations and queries on one connection, and keeps them prepared. */
export class Statements {
  readonly connection: Connection;
  readonly #clock: Clock | undefined;
  readonly #own = new Map<string, { prepared: OwnStatement; columns: string[]; emptyRow: Row }>();
  readonly #users = new Map<string, (values: unknown[]) => Row[]>();

  /** Without a `clock` it goes by the machine's, as SQLite reads it: a `Date` that the host has faked moves no deadline. */
  constructor(connection: Connection, clock: Clock | undefined) {
    this.connection = connection;
    this.#clock = clock;
  }

  atomically<Result>(begin: "begin" | "begin immediate", operation: Operation<Result>): Result {
    this.executeOwn(begin);
    return this.commitAfter(operation);
  }

  /** Runs the operation in the open transaction and commits, or rolls back if it throws. */
  commitAfter<Result>(operation: Operation<Result>): Result {
    try {
      const result = this.run(operation);
      this.executeOwn("commit");
      return result;
    } finally {
      if (this.connection.inTransaction()) this.executeOwn("rollback");
    }
  }

  run<Result>(operation: Operation<Result>): Result {
    return runSync(operation, ({ queries }) => {
      const now = this.#clock?.wallNow() ?? (this.executeOwn(READ_CLOCK)[0]?.now as number);
      return queries.map((query) => this.#execute(query, now));
    });
  }

  #execute(query: Query<unknown>, now: number): Row[] {
    const { text, values } = query.render("sqlite");
    if (text === "") return [];
    const rows = query.isUsers ? this.executeUsers(text, values) : this.executeOwn(text, bindOwn(values, now));
    if (query instanceof Assertion && rows.length > 0) throw query.failure();
    return rows;
  }

  executeOwn(text: string, values: unknown[] = []): Row[] {
    const { prepared, columns, emptyRow } = cached(this.#own, text, () => {
      const prepared = this.connection.prepareOwn(toSqlite(text));
      const columns = prepared.columns.map(camelCase);
      return { prepared, columns, emptyRow: emptyRowOf(columns) };
    });
    return prepared.execute(values).map((fields) => {
      const row = { ...emptyRow };
      for (let index = 0; index < columns.length; index++)
        if (fields[index] !== null) row[columns[index] as string] = fields[index];
      return row;
    });
  }

  executeUsers(text: string, values: unknown[]): Row[] {
    return cached(this.#users, text, () => this.connection.prepareUsers(text))(values.map(toBindable));
  }
}

function cached<Value>(cache: Map<string, Value>, text: string, make: () => Value): Value {
  let value = cache.get(text);
  if (!value) {
    if (cache.size === MAX_PREPARED) cache.clear();
    value = make();
    cache.set(text, value);
  }
  return value;
}
