import type { Connection as Wire, FieldDef, Submittable } from "pg";
import { camelCase, type Row } from "../query.js";

export interface WireStatement {
  readonly text: string;
  /** Already in the wire's form. */
  readonly values: readonly (string | Buffer | null)[];
  /** Keeps it prepared on this connection. */
  readonly name?: string | undefined;
  /** Skips the work of describing and parsing rows that nobody reads. */
  readonly silent?: boolean;
}

const BOOLEAN = 16;
const NUMBERS = new Set([20, 21, 23, 701, 1700]);

function parserFor({ dataTypeID }: FieldDef): (text: string) => unknown {
  // Booleans come as SQLite gives them.
  if (dataTypeID === BOOLEAN) return (text) => (text === "t" ? 1 : 0);
  return NUMBERS.has(dataTypeID) ? Number : (text) => text;
}

/**
 * Many statements with bound values in one write and one reply. After an error the server skips the rest. The driver's
 * own pipeline mode cannot do that: it puts a sync point after every statement.
 */
export class Pipeline implements Submittable {
  readonly #statements: readonly WireStatement[];
  readonly #prepared: Set<string>;
  readonly #settle: (error: Error | undefined, results: Row[][]) => void;
  readonly #results: Row[][] = [];
  #rows: Row[] = [];
  #columns: { name: string; parse: (text: string) => unknown }[] | undefined;

  constructor(
    statements: readonly WireStatement[],
    prepared: Set<string>,
    settle: (error: Error | undefined, results: Row[][]) => void,
  ) {
    this.#statements = statements;
    this.#prepared = prepared;
    this.#settle = settle;
  }

  submit(wire: Wire): void {
    const parsedNow = new Map<string, string>();
    wire.stream.cork();
    for (const { text, values, name = "", silent } of this.#statements) {
      if (!this.#prepared.has(name) && parsedNow.get(name) !== text) {
        // An earlier pipeline may have prepared it and then failed.
        if (name) wire.close({ type: "S", name }, true);
        wire.parse({ name, text, types: [] }, true);
        parsedNow.set(name, text);
      }
      wire.bind({ statement: name, values: values as (string | Buffer | null)[] }, true);
      if (!silent) wire.describe({ type: "P" }, true);
      wire.execute({}, true);
    }
    wire.sync();
    wire.stream.uncork();
  }

  handleRowDescription({ fields }: { fields: FieldDef[] }): void {
    this.#columns = fields.map((field) => ({ name: camelCase(field.name), parse: parserFor(field) }));
  }

  handleDataRow({ fields }: { fields: (string | null)[] }): void {
    if (!this.#columns) return;
    const row: Row = {};
    this.#columns.forEach(({ name, parse }, index) => {
      const text = fields[index] as string | null;
      row[name] = text === null ? null : parse(text);
    });
    this.#rows.push(row);
  }

  handleCommandComplete(): void {
    const name = this.#statements[this.#results.length]?.name;
    if (name) this.#prepared.add(name);
    this.#results.push(this.#rows);
    this.#rows = [];
    this.#columns = undefined;
  }

  handleEmptyQuery(): void {
    this.handleCommandComplete();
  }

  handleError(error: Error): void {
    this.#settle(error, this.#results);
  }

  handleReadyForQuery(): void {
    this.#settle(undefined, this.#results);
  }
}
