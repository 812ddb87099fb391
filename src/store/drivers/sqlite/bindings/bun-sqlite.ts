import type { Row } from "../../../sql/query.js";
import type { Connection, Driver, Handle } from "./binding.js";
import { refuseSeveralStatements } from "./one-statement.js";
import { afterCall, isFirstPatch, observeScripts } from "./patch.js";

interface Statement {
  readonly columnNames: string[];
  /** The object that does the work. The statement's own methods are set on each instance, so cannot be patched. */
  readonly native: { toString(): string };
  all(values: unknown[]): Row[];
  values(values: unknown[]): unknown[][] | null;
  safeIntegers(enabled: boolean): unknown;
  finalize(): void;
}

export interface BunDatabase extends Handle {
  readonly inTransaction: boolean;
  prepare(sql: string): Statement;
  close(): void;
}

interface Library {
  readonly Database: new (path: string, options?: { readonly: true }) => BunDatabase;
}

const loadLibrary = (): Library => process.getBuiltinModule("bun:sqlite") as Library;

export function loadBunSqlite(): Driver | undefined {
  if (!process.versions.bun) return undefined;
  const { Database } = loadLibrary();
  return {
    name: "bun:sqlite",
    open: (path, options) =>
      fromBunSqlite(finalizeOnClose(new Database(path, options?.readOnly ? { readonly: true } : undefined))),
  };
}

/** Bun keeps a closed connection alive, with its files and locks, for as long as any of its statements is. */
function finalizeOnClose(handle: BunDatabase): BunDatabase {
  const statements = new Set<WeakRef<Statement>>();
  const collected = new FinalizationRegistry<WeakRef<Statement>>((reference) => statements.delete(reference));
  afterCall(handle, "prepare", (_handle, _sql, statement) => {
    const reference = new WeakRef(statement as Statement);
    statements.add(reference);
    collected.register(statement as Statement, reference);
  });
  afterCall(handle, "close", () => {
    for (const reference of statements) reference.deref()?.finalize();
    statements.clear();
  });
  return handle;
}

export function fromBunSqlite(handle: BunDatabase): Connection {
  /** Gives undefined once the connection is closed, which Bun shows only by throwing. */
  const inTransaction = (): boolean | undefined => {
    try {
      return handle.inTransaction;
    } catch {
      return undefined;
    }
  };
  return {
    driverName: "bun:sqlite",
    handle,
    isOpen: () => inTransaction() !== undefined,
    inTransaction: () => inTransaction() === true,
    prepareOwn(sql) {
      const statement = handle.prepare(sql);
      statement.safeIntegers(false);
      return { columns: statement.columnNames, execute: (values) => statement.values(values) ?? [] };
    },
    prepareUsers(sql) {
      refuseSeveralStatements(sql);
      const statement = handle.prepare(sql);
      return (values) => statement.all(values);
    },
    observeLibrary(observer) {
      const { prototype } = loadLibrary().Database;
      if (!isFirstPatch(prototype)) return;
      const sample = handle.prepare("select 1");
      const statements = Object.getPrototypeOf(sample.native);
      sample.finalize();
      const origins = new WeakMap<object, { owner: Handle; sql: string }>();
      afterCall<Handle>(prototype, "prepare", (owner, sql, statement) =>
        origins.set((statement as Statement).native, { owner, sql: String(sql) }),
      );
      for (const method of ["run", "get", "all", "values"])
        afterCall<Statement["native"]>(statements, method, (self) => {
          const origin = origins.get(self);
          observer.afterStatement(origin?.owner, origin?.sql ?? self.toString());
        });
      for (const method of ["run", "exec"]) observeScripts(prototype, method, observer);
    },
    close: () => handle.close(),
  };
}
