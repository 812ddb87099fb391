// Makes the commit of an application's own transaction durable, if Watchbill has written in it.
//
// In WAL mode better-sqlite3 defaults to `synchronous = normal`, which does not flush at a commit, and applications choose
// it on the other libraries. SQLite refuses to change that inside a transaction, which is the only time that we see the
// connection, and no library has a commit hook. So the methods that can commit are wrapped. They flush only a
// transaction that ran `WATCH_COMMIT`.
import { closeSync, fdatasyncSync, openSync } from "node:fs";
import type { Connection, Handle, Observer, OwnStatement } from "./bindings/binding.js";
import { connectionOf } from "./driver.js";
import { OpenFiles } from "./open-files.js";

/** Takes the write lock and changes nothing. Running it also reveals the connection behind an ORM's transaction. */
export const WATCH_COMMIT = "delete from watchbill_settings where false";

const COMMIT_KEYWORDS = ["commit", "end", "release"];
const SYNCHRONOUS_FULL = 2;
const READ_SETTINGS = `select file, journal_mode, synchronous, fullfsync
  from pragma_database_list, pragma_journal_mode, pragma_synchronous, pragma_fullfsync where name = 'main'`;

type Settings = [file: string, journalMode: string, synchronous: number, fullfsync: number];

interface Known {
  readonly connection: Connection;
  readonly readSettings: OwnStatement;
  files?: OpenFiles | undefined;
}

interface Watched {
  readonly connection: Connection;
  readonly files: OpenFiles;
  readonly needsFlush: boolean;
}

const known = new WeakMap<Handle, Known>();
/** The connections whose open transaction is watched. */
const watched = new Map<Handle, Watched>();

const OBSERVER: Observer = {
  afterStatement(handle, source) {
    if (handle && source === WATCH_COMMIT) return watch(handle);
    if (watched.size === 0) return;
    // A prepared statement is a single one, so it has committed only if no transaction is open afterwards.
    for (const each of handle ? [handle] : watched.keys())
      if (watched.get(each)?.connection.inTransaction() === false) afterPossibleCommit(each, source);
  },
  // A script may commit and then begin again, or commit and then fail, so its outcome does not show whether it committed.
  afterScript: afterPossibleCommit,
};

/** Call it before `WATCH_COMMIT` is prepared, with any connection of the same library. */
export function wrapDriver(sample: Connection): void {
  sample.observeLibrary(OBSERVER);
}

/** A transaction that is still open stays watched, because it may be the one that holds our write. */
function afterPossibleCommit(handle: Handle, source: string): void {
  const transaction = watched.get(handle);
  if (!transaction) return;
  if (!transaction.connection.inTransaction()) watched.delete(handle);
  if (!mayCommit(source)) return;
  transaction.files.check();
  if (transaction.needsFlush) flush(transaction.files.logPath);
}

/**
 * Saves a flush for SQL that certainly commits no open transaction, such as a rollback. The text is not parsed: a keyword
 * counts wherever it appears, even in a comment or a longer name, so the only possible mistake is a needless flush.
 */
function mayCommit(source: string): boolean {
  const text = source.toLowerCase();
  return COMMIT_KEYWORDS.some((keyword) => text.includes(keyword));
}

function watch(handle: Handle): void {
  // A connection that was closed in mid-transaction would otherwise be kept for ever.
  for (const [other, { connection }] of watched) if (!connection.isOpen()) watched.delete(other);
  let state = known.get(handle);
  if (!state) {
    const connection = connectionOf(handle) as Connection;
    state = { connection, readSettings: connection.prepareOwn(READ_SETTINGS) };
    known.set(handle, state);
  }
  const [file, journalMode, synchronous, fullfsync] = state.readSettings.execute([])[0] as Settings;
  state.files = journalMode === "wal" ? (state.files ?? new OpenFiles(file)) : undefined;
  // With a rollback journal there is no log to lose, and every library's default is to flush.
  if (!state.files) return;
  state.files.check();
  // On macOS, SQLite flushes the drive's cache only with `fullfsync`. Node's `fdatasync` always does.
  const needsFlush = synchronous < SYNCHRONOUS_FULL || (process.platform === "darwin" && !fullfsync);
  watched.set(handle, { connection: state.connection, files: state.files, needsFlush });
}

/** SQLite keeps no lock on the log, so closing a descriptor of it drops none. */
function flush(logPath: string): void {
  const descriptor = openSync(logPath, "r+");
  try {
    fdatasyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}
