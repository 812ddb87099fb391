import { readdirSync, readlinkSync, realpathSync, type Stats, statSync } from "node:fs";
import { WatchbillError } from "../../../base/errors.js";

/**
 * The database file and write-ahead log that a connection has open.
 *
 * POSIX drops all of a process's locks on a file when it closes any descriptor of that file, as a second copy of SQLite
 * or `fs.cp` does. The next connection to close then concludes that it is the last, and deletes the log. SQLite does not
 * notice, and goes on committing into a file that nobody else can see.
 *
 * Reopening does not help: all of a process's connections, the application's too, share the deleted log's `-shm` index.
 */
export class OpenFiles {
  readonly logPath: string;
  readonly #path: string;
  readonly #database: Stats | undefined;
  readonly #log: Stats | undefined;
  #replaced: string | undefined;

  /** The connection must be in WAL mode and have read something, so that its log exists. */
  constructor(path: string) {
    // SQLite keeps the log beside the file itself, not beside a link to it.
    this.#path = realpathSync(path);
    this.logPath = `${this.#path}-wal`;
    this.#database = stat(this.#path);
    this.#log = holdsDeletedIndex(this.#path) ? undefined : stat(this.logPath);
  }

  /** Throws `STORE_UNSAFE` if either path no longer names the file that is open. */
  check(): void {
    const path = this.findReplaced();
    if (path !== undefined) throw replaced(path);
  }

  findReplaced(): string | undefined {
    // The result is cached, because a new file may be given the old one's inode once that has been closed.
    this.#replaced ??= isSame(this.#database, stat(this.#path)) ? undefined : this.#path;
    this.#replaced ??= isSame(this.#log, stat(this.logPath)) ? undefined : this.logPath;
    return this.#replaced;
  }
}

const stat = (path: string): Stats | undefined => statSync(path, { throwIfNoEntry: false });

const isSame = (a: Stats | undefined, b: Stats | undefined): boolean =>
  a !== undefined && a.ino === b?.ino && a.dev === b.dev;

export const isSameFile = (a: string, b: string): boolean => isSame(stat(a), stat(b));

/** Whether an older connection of this process still has a deleted `-shm` file open. Detectable only on Linux. */
function holdsDeletedIndex(path: string): boolean {
  const targets = orUndefined(() => readdirSync("/proc/self/fd"))?.map((fd) =>
    orUndefined(() => readlinkSync(`/proc/self/fd/${fd}`)),
  );
  // If the database was deleted too, that connection is on another file than ours, and shares nothing with it.
  return !!targets?.includes(`${path}-shm (deleted)`) && !targets.includes(`${path} (deleted)`);
}

/** /proc may be missing or forbidden, and a descriptor may close while it is listed. */
function orUndefined<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

function replaced(path: string): WatchbillError {
  return new WatchbillError("STORE_UNSAFE", {
    message: `${path} was deleted or replaced while this process had it open, so anything written now would be lost.`,
    remedy:
      "Restart the process. The usual cause is that it also opened the store in another way: through a second copy " +
      "of SQLite (another library, or a second version in `npm ls better-sqlite3`), or by reading or copying the file. Back up with `vacuum into`.",
  });
}
