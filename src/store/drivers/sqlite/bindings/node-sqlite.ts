import type { Row } from "../../../sql/query.js";
import type { Connection, Driver, Handle } from "./binding.js";
import { refuseSeveralStatements } from "./one-statement.js";
import { afterCall, isFirstPatch, observeScripts } from "./patch.js";

// The types of Node 20, which this package compiles against, do not describe node:sqlite.

interface Statement {
  readonly sourceSQL: string;
  all(...values: unknown[]): unknown[];
  columns(): { name: string }[];
  setReadBigInts(enabled: boolean): void;
  setReturnArrays(enabled: boolean): void;
}

export interface NodeDatabase extends Handle {
  readonly isOpen: boolean;
  readonly isTransaction: boolean;
  prepare(sql: string): Statement;
  close(): void;
}

interface Library {
  readonly DatabaseSync: new (path: string, options: { readOnly: boolean }) => NodeDatabase;
  readonly StatementSync: { readonly prototype: Partial<Statement> };
}

/** Gives undefined before Node 22.16, where the module is missing or lacks methods that the store needs. */
export function loadNodeSqlite(): Driver | undefined {
  const library = process.getBuiltinModule("node:sqlite") as Library | undefined;
  if (!library?.StatementSync.prototype.setReturnArrays) return undefined;
  return {
    name: "node:sqlite",
    open: (path, options) => fromNodeSqlite(new library.DatabaseSync(path, { readOnly: !!options?.readOnly })),
  };
}

export function fromNodeSqlite(handle: NodeDatabase): Connection {
  return {
    driverName: "node:sqlite",
    handle,
    isOpen: () => handle.isOpen,
    inTransaction: () => handle.isOpen && handle.isTransaction,
    prepareOwn(sql) {
      const statement = handle.prepare(sql);
      statement.setReadBigInts(false);
      statement.setReturnArrays(true);
      return {
        columns: statement.columns().map(({ name }) => name),
        execute: (values) => statement.all(...values) as unknown[][],
      };
    },
    prepareUsers(sql) {
      refuseSeveralStatements(sql);
      const statement = handle.prepare(sql);
      // The library's rows have no prototype, unlike those of every other driver.
      return (values) => statement.all(...values).map((row) => ({ ...(row as Row) }));
    },
    observeLibrary(observer) {
      const statements = Object.getPrototypeOf(handle.prepare("select 1"));
      if (!isFirstPatch(statements)) return;
      // The base class, in case the application has extended it.
      const { DatabaseSync } = process.getBuiltinModule("node:sqlite") as Library;
      const owners = new WeakMap<object, Handle>();
      afterCall<Handle>(DatabaseSync.prototype, "prepare", (owner, _, statement) =>
        owners.set(statement as object, owner),
      );
      for (const method of ["run", "get", "all"])
        afterCall<Statement>(statements, method, (self) => observer.afterStatement(owners.get(self), self.sourceSQL));
      observeScripts(DatabaseSync.prototype, "exec", observer);
    },
    close() {
      if (handle.isOpen) handle.close();
    },
  };
}
