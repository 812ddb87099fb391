// Chooses the SQLite library. A process must use only one on a file: its locks belong to the process, so two copies of
// SQLite drop each other's, and write over each other's commits.
import { getEnvironmentData, setEnvironmentData } from "node:worker_threads";
import { WatchbillError } from "../../../base/errors.js";
import { choice } from "../../../base/options.js";
import { canLoadBetterSqlite, fromBetterSqlite, loadBetterSqlite } from "./bindings/better-sqlite3.js";
import type { Connection, Driver, DriverName } from "./bindings/binding.js";
import { fromBunSqlite, loadBunSqlite } from "./bindings/bun-sqlite.js";
import { fromNodeSqlite, loadNodeSqlite } from "./bindings/node-sqlite.js";

const VARIABLE = "WATCHBILL_SQLITE_DRIVER";
const NAMES = ["better-sqlite3", "node:sqlite", "bun:sqlite"] as const;
/** The key of the choice among the environment data, which threads that start later inherit. */
const CHOICE = "watchbill.sqliteDriver";

/** The library that is in use already, or that must be used. Undefined while the choice is open. */
function requiredName(): DriverName | undefined {
  const chosen = getEnvironmentData(CHOICE) as DriverName | undefined;
  if (chosen) return chosen;
  if (process.env[VARIABLE]) return choice(VARIABLE, process.env[VARIABLE] as DriverName, NAMES);
  return process.versions.bun ? "bun:sqlite" : undefined;
}

let loaded: Driver | undefined;

/** Loads better-sqlite3 where it can run, and otherwise the runtime's own SQLite. Throws `DRIVER_MISSING` if neither can. */
export async function loadDriver(): Promise<Driver> {
  if (loaded) return loaded;
  const required = requiredName();
  const driver = await (required ? loadNamed(required) : loadBetterSqlite().catch(fallBack));
  // A caller's transaction may have settled the choice during the import.
  if ((requiredName() ?? driver.name) !== driver.name) return loadDriver();
  setEnvironmentData(CHOICE, driver.name);
  loaded = driver;
  return driver;
}

async function loadNamed(name: DriverName): Promise<Driver> {
  if (name === "better-sqlite3" && !process.versions.bun) return loadBetterSqlite();
  const driver = name === "node:sqlite" ? loadNodeSqlite() : name === "bun:sqlite" && loadBunSqlite();
  if (driver) return driver;
  throw new WatchbillError("DRIVER_MISSING", {
    message: `${VARIABLE} asks for ${name}, which cannot run on ${process.versions.bun ? "Bun" : `Node ${process.versions.node}`}.`,
    remedy: `Unset it${name === "node:sqlite" ? ", or upgrade to Node 22.16 or later" : ""}.`,
  });
}

function fallBack(error: WatchbillError): Driver {
  const driver = loadNodeSqlite();
  if (driver) return driver;
  throw new WatchbillError("DRIVER_MISSING", {
    message: error.message,
    remedy: "Or upgrade to Node 22.16 or later, whose own SQLite needs no package.",
    cause: error.cause,
  });
}

/** Adapts an application's own database object. Gives undefined if `handle` belongs to none of the libraries. */
export function connectionOf(handle: unknown): Connection | undefined {
  if (typeof handle !== "object" || handle === null || !("prepare" in handle)) return undefined;
  if ("isTransaction" in handle) return fromNodeSqlite(handle as never);
  if (!("inTransaction" in handle)) return undefined;
  return "fileControl" in handle ? fromBunSqlite(handle as never) : fromBetterSqlite(handle as never);
}

/** Throws unless the store uses the same library as a caller's connection, or will when it opens. */
export function refuseOtherLibrary({ driverName }: Connection, location: string): void {
  const ours =
    requiredName() ?? (driverName === "node:sqlite" && canLoadBetterSqlite() ? "better-sqlite3" : driverName);
  setEnvironmentData(CHOICE, ours);
  if (ours === driverName) return;
  throw new WatchbillError("STORE_UNSAFE", {
    message: `\`tx\` is a ${driverName} database, but Watchbill opens ${location} with ${ours}, so nothing was written.`,
    remedy: `Start the process with ${VARIABLE}=${driverName}. Two copies of SQLite in one process corrupt a file that they share.`,
  });
}
