import { WatchbillError } from "../../base/errors.js";
import { type Operation, type Query, type RoundTrip, runAsync } from "../query.js";
import type { Connection } from "./connection.js";
import { findPassing, sqlState, toStoreError } from "./errors.js";
import type { WireStatement } from "./pipeline.js";

export type ToWire = (value: unknown) => string | Buffer | null;

export interface SessionRules {
  /** Settings for the whole transaction. They are local to it, so they hold behind a pooler too. */
  readonly settings: Readonly<Record<string, string | number>>;
  /** Further settings, from our first statement on. */
  readonly beforeOwn: string | undefined;
  readonly begin: string;
  readonly deadlineMs: number;
}

/**
 * A queue's tables are empty one moment and huge the next, so statistics mislead the planner. Our statements are written
 * for their indexes; these settings leave it no other choice, which also makes it safe to plan each only once.
 */
export const PINNED_PLANS = `select ${["seqscan", "bitmapscan", "hashjoin", "mergejoin", "sort"]
  .map((plan) => `set_config('enable_${plan}', 'off', true)`)
  .join(", ")}, set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`;

// An acknowledgement must mean that the write is on disk. A stricter setting is left alone.
const DURABLE = `case when current_setting('synchronous_commit') = 'off' then set_config('synchronous_commit', 'on', true) end`;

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

  async begin(): Promise<void> {
    await this.#perform({ queries: [], commits: false });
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
    const statements = this.#open ? [] : this.#opening();
    const places = queries.map((query) => {
      const { text, values } = query.render("postgres");
      if (text === "") return -1;
      const { beforeOwn } = this.#rules;
      if (!query.isUsers && !this.#prefaced && beforeOwn) statements.push(this.#own(beforeOwn));
      this.#prefaced ||= !query.isUsers;
      const name = query.isUsers || !beforeOwn ? undefined : this.#connection.nameFor(text);
      return (
        statements.push({ text, values: values.map((value) => this.#toWire(value)), name, silent: query.isUsers }) - 1
      );
    });
    if (commits) statements.push(this.#own("commit"));
    this.#open = true;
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
    this.#prefaced = false;
    const settings = Object.entries(this.#rules.settings);
    const calls = settings.map(([name], index) => `set_config('${name}', $${index + 1}, true)`);
    const values = settings.map(([, value]) => String(value));
    return [this.#own(this.#rules.begin), { ...this.#own(`select ${DURABLE}, ${calls.join(", ")}`), values }];
  }

  #own(text: string): WireStatement {
    return { text, values: [], name: this.#connection.nameFor(text), silent: true };
  }

  #blame(error: unknown, query: Query<unknown> | undefined, atCommit: boolean): unknown {
    if (sqlState(error) === "25P02") {
      return new WatchbillError("INVALID_STATEMENT", {
        message:
          "A statement in the transaction failed, and its error was caught. PostgreSQL has rolled everything back.",
        remedy: "Let the error go through, or put a savepoint around the statement.",
      });
    }
    // What fails at the commit is a deferred constraint, and we have none.
    const isUsers = (query?.isUsers || atCommit) && !findPassing(error);
    return isUsers ? error : toStoreError(this.#location, error);
  }
}
