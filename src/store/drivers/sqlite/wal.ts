import { defaultLogger, type Logger } from "../../../base/logger.js";
import type { Connection, Driver } from "./bindings/binding.js";
import type { Statements } from "./statements.js";

/** Puts the file in WAL mode, with its log open. Returns true if the mode changed and the file has application tables. */
export function switchToWal(statements: Statements): boolean {
  if (statements.executeOwn("pragma journal_mode")[0]?.journalMode === "wal") return false;
  statements.connection.handle.exec("pragma journal_mode = wal");
  const others = "select 1 from sqlite_master where tbl_name not glob 'watchbill_*' and tbl_name not glob 'sqlite_*'";
  // The log is created by the first read, which is this one.
  return statements.executeOwn(others).length > 0;
}

/**
 * Runs `close` without deleting the write-ahead log. The last connection to close deletes whatever file has the log's
 * name, and if our log was replaced, that file may hold another process's commits. A read-only connection never deletes
 * the log, so one is opened here and closed last.
 */
export function closeKeepingLog(driver: Driver, path: string, close: () => void): void {
  let last: Connection | undefined;
  try {
    last = driver.open(path, { readOnly: true });
    // A connection takes its shared lock on the file only when it first reads.
    last.handle.exec("pragma schema_version");
  } catch {
    // The file is gone, or the read failed on the stale index after it had taken its lock.
  }
  close();
  last?.close();
}

/** Logs at warning level, because the switch outlasts this process and changes what the application's own commits promise. */
export async function logSwitchToWal(location: string, logger: Logger | undefined): Promise<void> {
  (logger ?? (await defaultLogger())).warn(
    { store: location },
    `${location} was switched to WAL mode, permanently. In that mode better-sqlite3 does not flush each commit, so a power ` +
      "cut can undo your latest ones that hold no task. To prevent that, run `pragma synchronous = full` on your connections.",
  );
}
