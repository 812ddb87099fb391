import { createRequire } from "node:module";
import type Library from "better-sqlite3";
import { WatchbillError } from "../../../../base/errors.js";
import type { Row } from "../../../sql/query.js";
import { IN_MEMORY } from "../file.js";
import type { Connection, Driver } from "./binding.js";
import { afterCall, isFirstPatch, observeScripts } from "./patch.js";

/** Throws `DRIVER_MISSING` if better-sqlite3 cannot run here. */
export async function loadBetterSqlite(): Promise<Driver> {
  refuseVersionForNewerNode();
  try {
    const { default: library } = await import("better-sqlite3");
    // The native addon is loaded only when the first connection opens.
    new library(IN_MEMORY).close();
    return {
      name: "better-sqlite3",
      open: (path, options) => fromBetterSqlite(new library(path, { timeout: 0, readonly: !!options?.readOnly })),
    };
  } catch (cause) {
    const isForbidden = (cause as NodeJS.ErrnoException).code === "ERR_DLOPEN_DISABLED";
    throw new WatchbillError("DRIVER_MISSING", {
      message: `A SQLite store needs better-sqlite3, which ${isForbidden ? "Node may not load" : "is not installed or was not built for this runtime"}.`,
      remedy: isForbidden
        ? "Start Node with `--allow-addons` and without `--no-addons`."
        : "Run `npm install better-sqlite3` or `npm rebuild better-sqlite3`, with install scripts allowed (in pnpm, `pnpm approve-builds`).",
      cause,
    });
  }
}

/** Whether `loadBetterSqlite` would succeed, for a caller that cannot await it. */
export function canLoadBetterSqlite(): boolean {
  try {
    refuseVersionForNewerNode();
    const library: typeof Library = createRequire(import.meta.url)("better-sqlite3");
    new library(IN_MEMORY).close();
    return true;
  } catch {
    return false;
  }
}

/** better-sqlite3 13 installs on Node 20 with only a warning, and then ends the process with a segmentation fault. */
function refuseVersionForNewerNode(): void {
  let manifest: { version: string; engines?: { node?: string } };
  try {
    manifest = createRequire(import.meta.url)("better-sqlite3/package.json");
  } catch {
    // Either the package is missing, which the import reports, or this is a CommonJS bundle, which has no `import.meta.url`.
    return;
  }
  const oldestNode = Number(/\d+/.exec(manifest.engines?.node ?? "")?.[0] ?? 0);
  if (Number.parseInt(process.versions.node, 10) >= oldestNode) return;
  throw new WatchbillError("DRIVER_MISSING", {
    message: `better-sqlite3 ${manifest.version} needs Node ${oldestNode} or later, and this is ${process.version}.`,
    remedy: "Install a version that supports this one, such as `better-sqlite3@12`.",
  });
}

export function fromBetterSqlite(handle: Library.Database): Connection {
  return {
    driverName: "better-sqlite3",
    handle,
    isOpen: () => handle.open,
    inTransaction: () => handle.inTransaction,
    prepareOwn(sql) {
      const statement = handle.prepare(sql).safeIntegers(false);
      if (!statement.reader) return { columns: [], execute: (values) => statement.run(values) && [] };
      statement.raw();
      return {
        columns: statement.columns().map(({ name }) => name),
        execute: (values) => statement.all(values) as unknown[][],
      };
    },
    prepareUsers(sql) {
      const statement = handle.prepare(sql);
      return (values) => (statement.reader ? (statement.all(values) as Row[]) : statement.run(values) && []);
    },
    observeLibrary(observer) {
      const statements = Object.getPrototypeOf(handle.prepare("select 1"));
      if (!isFirstPatch(statements)) return;
      afterCall<Library.Statement>(statements, "run", ({ database, source }) =>
        observer.afterStatement(database, source),
      );
      observeScripts(Object.getPrototypeOf(handle), "exec", observer);
    },
    close: () => void handle.close(),
  };
}
