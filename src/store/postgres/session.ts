import type { FieldDef } from "pg";
import { WatchbillError } from "../../base/errors.js";
import { type Operation, type Query, type RoundTrip, type Row, runAsync } from "../query.js";
import type { Connection } from "./connection.js";
import { findPassing, hasTimedOut, sqlState, toStoreError } from "./errors.js";
import { type Column, ownColumn, type WireStatement } from "./pipeline.js";

export type ToWire = (value: unknown) => string | Buffer | null;

export interface SessionRules {
  /** Begins the transaction. Settings are local to it, so they hold behind a pooler too. */
  readonly opening: readonly string[];
  /** Goes before a user's statements, where an operation begins with those. */
  readonly beforeUsers?: string;
  /** Goes before our first statement, so that it does not touch the user's statements before that. */
  readonly preface: string;
  /** Whether our statements may keep their plans. */
  readonly keepsPlans: boolean;
  readonly deadlineMs: number;
}

export function setLocally(settings: Readonly<Record<string, string | number>>): string {
  return Object.entries(settings)
    .map(([name, value]) => `set_config('${name}', '${value}', true)`)
    .join(", ");
}

/**
 * A queue's tables are empty one moment and huge the next, so statistics mislead the planner. Our statements are written
 * for their indexes; these settings leave it no other choice, which also makes it safe to plan each only once.
 */
export const PINNED_PLANS = setLocally({
  enable_seqscan: "off",
  enable_bitmapscan: "off",
  enable_hashjoin: "off",
  enable_mergejoin: "off",
  enable_sort: "off",
  jit: "off",
  plan_cache_mode: "force_generic_plan",
});

// An acknowledgement must mean that the write is on disk. A stricter setting is left alone.
export const DURABLE = `case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end`;

/** Carries one operation over one connection. `begin` and `commit` travel with the statements next to them. */
export class Session {
  readonly #connection: Connection;
  readonly #rules: SessionRules;
  readonly #toWire: ToWire;
  readonly #location: string;
  #open = false;
  #prefaced = false;

  constructor(connection: Connection, rules: SessionRules, toWire: ToWire, location: string) {
    this.#connection = connection;
    this.#rules = rules;
    this.#toWire = toWire;
    this.#location = location;
  }

  /** For when statements are about to go past this session. If it fails, so does whatever follows. */
  begin(): void {
    if (!this.#open)
      this.#connection.send(this.#opening(), this.#rules.deadlineMs).catch((error) => this.#connection.destroy(error));
  }

  /** One statement of a user's function, with the driver's own types and errors. Only their timeout limits it. */
  async query(text: string, values: unknown[]): Promise<Row[]> {
    const { client } = this.#connection;
    const columnOf = ({ name, dataTypeID }: FieldDef): Column => ({ name, parse: client.getTypeParser(dataTypeID) });
    const statement = { text, values: values.map((value) => this.#toWire(value)), columnOf };
    return (await this.#connection.send([...this.#opening(), statement], Infinity)).at(-1) as Row[];
  }

  /** Commits if the operation returns. */
  async run<Result>(operation: Operation<Result>): Promise<Result> {
    const result = await runAsync(operation, (trip) => this.#perform(trip));
    if (this.#open) await this.#perform({ queries: [], commits: true });
    return result;
  }

  /** Leaves the connection fit for the next user, or destroys it. */
  async rollBack(): Promise<void> {
    if (!this.#open) return;
    this.#open = false;
    await this.#connection
      .send([this.#own("rollback")], this.#rules.deadlineMs)
      .catch((error) => this.#connection.destroy(error));
  }

  async #perform({ queries, commits }: RoundTrip): Promise<unknown[][]> {
    const { beforeUsers, preface, keepsPlans } = this.#rules;
    const statements = this.#opening();
    if (beforeUsers && queries[0]?.isUsers) statements.push(this.#own(beforeUsers));
    const places = queries.map((query) => {
      const { text, values } = query.render("postgres");
      if (text === "") return -1;
      const bound = values.map((value) => this.#toWire(value));
      if (query.isUsers) return statements.push({ text, values: bound }) - 1;
      if (!this.#prefaced) statements.push(this.#own(preface));
      this.#prefaced = true;
      const name = keepsPlans ? this.#connection.nameFor(text) : undefined;
      return statements.push({ text, values: bound, name, columnOf: ownColumn }) - 1;
    });
    if (commits) statements.push(this.#own("commit"));
    try {
      const results = await this.#connection.send(statements, this.#rules.deadlineMs);
      this.#open = !commits;
      return places.map((place) => results[place] ?? []);
    } catch (error) {
      const { failedAt } = error as { failedAt?: number };
      throw this.#blame(error, queries[places.indexOf(failedAt ?? NaN)], commits && failedAt === statements.length - 1);
    }
  }

  #opening(): WireStatement[] {
    if (this.#open) return [];
    this.#open = true;
    this.#prefaced = false;
    return this.#rules.opening.map((text) => this.#own(text));
  }

  #own(text: string): WireStatement {
    return { text, values: [], name: this.#connection.nameFor(text) };
  }

  #blame(error: unknown, query: Query<unknown> | undefined, atCommit: boolean): unknown {
    if (sqlState(error) === "25P02") {
      return new WatchbillError("INVALID_STATEMENT", {
        message:
          "A statement in the transaction failed, and its error was caught. PostgreSQL has rolled everything back.",
        remedy: "Let the error go through, or put a savepoint around the statement.",
      });
    }
    // What fails at the commit is a deferred constraint, and we have none; or the wait for NOTIFY's lock.
    const isUsers = (query?.isUsers || (atCommit && !hasTimedOut(error))) && !findPassing(error);
    return isUsers ? error : toStoreError(this.#location, error);
  }
}
