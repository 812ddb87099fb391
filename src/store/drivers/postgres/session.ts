import type { FieldDef } from "pg";
import { WatchbillError } from "../../../base/errors.js";
import { failedQueries } from "../../database.js";
import { runAsync } from "../../sql/operation.js";
import { Assertion, inSchema, type Operation, type Query, type Row } from "../../sql/query.js";
import type { Connection } from "./connection.js";
import type { ToWire } from "./driver.js";
import { findPassing, hasTimedOut, isTransactionTimeout, sqlState, toStoreError } from "./errors.js";
import type { Notifier } from "./notifier.js";
import { type Column, ownColumn, type WireStatement } from "./pipeline.js";
import { AS_LOGIN_ROLE, type SessionRules } from "./session-rules.js";

const INVALID_TEXT = "22P02";
/** The slowest rate at which a working server takes a large write. */
const BYTES_PER_MS = 500;

export interface SessionTarget {
  readonly location: string;
  readonly schema: string;
  readonly toWire: ToWire;
  readonly notifier: Pick<Notifier, "announcementOf" | "announced">;
}

/** The store's own statements, which commit together. */
export interface Transaction {
  readonly queries: readonly Query<unknown>[];
  readonly rules: SessionRules;
}

/** Queries as they are sent, with the means to read the reply. */
interface Request {
  readonly statements: readonly WireStatement[];
  readonly rowsOf: (results: readonly Row[][]) => unknown[][];
  readonly errorOf: (error: unknown, failedAt: number | undefined) => unknown;
}

/** Runs one operation on one connection. `begin` and `commit` are sent with the adjacent statements, to save round trips. */
export class Session {
  readonly #connection: Connection;
  readonly #rules: SessionRules;
  readonly #target: SessionTarget;
  #open = false;
  #prefaced = false;
  /** Whether a user's statements have run in the open transaction. */
  #hasUsers = false;

  constructor(connection: Connection, rules: SessionRules, target: SessionTarget) {
    this.#connection = connection;
    this.#rules = rules;
    this.#target = target;
  }

  /** Begins the transaction before a user's code queries the driver directly. A failure destroys the connection. */
  begin(): void {
    if (this.#open) return;
    this.#connection
      .send(this.#opening(true), this.#rules.deadlineMs)
      .catch((error) => this.#connection.destroy(error));
  }

  /** One statement of a user's function, with the driver's own types and errors. Only their timeout limits it. */
  async query(text: string, values: unknown[]): Promise<Row[]> {
    const { client } = this.#connection;
    const columnOf = ({ name, dataTypeID }: FieldDef): Column => ({ name, parse: client.getTypeParser(dataTypeID) });
    const statement = { text, values: this.#bind(values), columnOf, isUsers: true };
    return (await this.#connection.send([...this.#opening(true), statement], Infinity)).at(-1) as Row[];
  }

  /** One statement of ours in the middle of a user's function, as for `tx.enqueue`. */
  async queryAsLoginRole(text: string, values: unknown[]): Promise<Row[]> {
    const statement = { text, values: this.#bind(values), columnOf: ownColumn };
    const statements = [
      ...this.#opening(true),
      this.#own(AS_LOGIN_ROLE.enter),
      statement,
      this.#own(AS_LOGIN_ROLE.leave),
    ];
    return (await this.#connection.send(statements, Infinity)).at(-2) as Row[];
  }

  /** Commits each round trip. The first also commits whatever a user's function has done. */
  async run<Result>(operation: Operation<Result>): Promise<Result> {
    const result = await runAsync(operation, async ({ queries, mode, newTaskName }) => {
      const results = await this.#perform(queries, mode !== "confirmed" && mode !== "open", newTaskName);
      if (mode === "confirmed") await this.#perform([], true);
      return results;
    });
    if (this.#open) await this.#perform([], true);
    return result;
  }

  /** Rolls back any open transaction. If that fails, it destroys the connection so that nobody reuses it. */
  async rollBack(): Promise<void> {
    if (!this.#open) return;
    this.#open = false;
    await this.#connection
      .send([this.#own("rollback")], this.#rules.deadlineMs)
      .catch((error) => this.#connection.destroy(error));
  }

  /**
   * Sends several transactions in one round trip, each under its own rules. The server skips those that follow a failed
   * one, and they get no result.
   */
  async runTogether(transactions: readonly Transaction[]): Promise<PromiseSettledResult<unknown[][]>[]> {
    const requests = transactions.map(({ queries, rules }) =>
      new Session(this.#connection, rules, this.#target).#prepare(queries, true),
    );
    const statements = requests.flatMap((request) => request.statements);
    const results: Row[][] = [];
    let failure: unknown;
    try {
      await this.#connection.send(statements, this.#deadlineOf(statements), results);
    } catch (error) {
      if (this.#connection.broken) throw this.#blame(error, undefined, false);
      failure = error;
      this.#open = true;
      await this.rollBack();
    }
    const settled: PromiseSettledResult<unknown[][]>[] = [];
    for (const request of requests) {
      const own = results.splice(0, request.statements.length);
      if (own.length < request.statements.length)
        return [...settled, { status: "rejected", reason: request.errorOf(failure, own.length) }];
      settled.push({ status: "fulfilled", value: request.rowsOf(own) });
    }
    return settled;
  }

  async #perform(queries: readonly Query<unknown>[], commits: boolean, newTaskName?: string): Promise<unknown[][]> {
    const { statements, rowsOf, errorOf } = this.#prepare(queries, commits);
    const announcement = commits && newTaskName !== undefined ? this.#announcementOf(newTaskName) : [];
    const results: Row[][] = [];
    try {
      await this.#connection.send([...statements, ...announcement], this.#deadlineOf(statements), results);
    } catch (error) {
      const { failedAt } = error as { failedAt?: number };
      // An announcement follows the commit, and is only a hint.
      if (announcement.length === 0 || failedAt !== statements.length) throw errorOf(error, failedAt);
    }
    this.#open = !commits;
    const seq = results[statements.length]?.[0]?.seq;
    if (seq !== undefined) this.#target.notifier.announced(seq as number);
    return rowsOf(results);
  }

  /** A pooler may give a statement that follows the commit to another session. */
  #announcementOf(name: string): WireStatement[] {
    const rendered = this.#connection.pooled
      ? undefined
      : this.#target.notifier.announcementOf(name)?.render("postgres");
    if (!rendered) return [];
    return [
      {
        ...this.#own(inSchema(rendered.text, this.#target.schema)),
        values: this.#bind(rendered.values),
        columnOf: ownColumn,
      },
    ];
  }

  #prepare(queries: readonly Query<unknown>[], commits: boolean): Request {
    const { afterUsers, preface, keepsPlans } = this.#rules;
    const statements = this.#opening(queries[0]?.isUsers === true);
    const places = queries.map((query) => {
      const rendered = query.render("postgres");
      if (rendered.text === "") return -1;
      const values = this.#bind(rendered.values);
      if (query.isUsers) return statements.push({ text: rendered.text, values, isUsers: true }) - 1;
      if (!this.#prefaced) statements.push(this.#own(this.#hasUsers ? afterUsers.enter : preface));
      this.#prefaced = true;
      const text = inSchema(rendered.text, this.#target.schema);
      const name = keepsPlans ? this.#connection.nameFor(text) : undefined;
      return statements.push({ text, values, name, columnOf: ownColumn }) - 1;
    });
    if (commits && this.#hasUsers && this.#prefaced) statements.push(this.#own(afterUsers.leave));
    if (commits) statements.push(this.#own("commit"));
    return {
      statements,
      rowsOf: (results) => places.map((place) => results[place] ?? []),
      errorOf: (error, failedAt) => {
        const query = queries[places.indexOf(failedAt ?? NaN)];
        const blamed = this.#blame(error, query, commits && failedAt === statements.length - 1);
        if (query && blamed instanceof Error) failedQueries.set(blamed, query);
        return blamed;
      },
    };
  }

  /** The server answers only at the end of a round trip, and its own timeouts apply to each statement. */
  #deadlineOf(statements: readonly WireStatement[]): number {
    const { deadlineMs, usersStatementMs } = this.#rules;
    let extraMs = 0;
    for (const { values, isUsers } of statements) {
      if (isUsers) extraMs += usersStatementMs;
      for (const value of values) extraMs += (value?.length ?? 0) / BYTES_PER_MS;
    }
    return Math.floor(deadlineMs + extraMs);
  }

  #opening(forUsers: boolean): WireStatement[] {
    if (this.#open) return [];
    this.#open = true;
    this.#prefaced = false;
    this.#hasUsers = forUsers;
    const { opening, usersOpening = opening } = this.#rules;
    return (forUsers ? usersOpening : opening).map((text) => this.#own(text));
  }

  #bind(values: unknown[]): WireStatement["values"] {
    return values.map((value) => this.#target.toWire(value));
  }

  #own(text: string): WireStatement {
    return { text, values: [], name: this.#connection.nameFor(text) };
  }

  #blame(error: unknown, query: Query<unknown> | undefined, atCommit: boolean): unknown {
    if (query instanceof Assertion && sqlState(error) === INVALID_TEXT) return query.failure();
    if (sqlState(error) === "25P02") {
      return new WatchbillError("INVALID_STATEMENT", {
        message:
          "A statement in the transaction failed, and its error was caught. PostgreSQL has rolled everything back.",
        remedy: "Let the error go through, or put a savepoint around the statement.",
      });
    }
    if (this.#hasUsers && isTransactionTimeout(error)) return error;
    // A failed commit is a timeout or a deferred constraint. We have no deferred constraints, so that one is the user's.
    const isUsers = (query?.isUsers || (atCommit && !hasTimedOut(error))) && !findPassing(error);
    return isUsers ? error : toStoreError(this.#target.location, error);
  }
}
