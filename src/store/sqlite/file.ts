import { existsSync, readFileSync, statfsSync, statSync } from "node:fs";
import { dirname } from "node:path";
import type Driver from "better-sqlite3";
import { WatchbillError } from "../../base/errors.js";
import { needsMigration } from "../schema.js";

export const IN_MEMORY = ":memory:";

export async function loadDriver(): Promise<typeof Driver> {
  try {
    const { default: driver } = await import("better-sqlite3");
    // The native part loads only with the first connection.
    new driver(IN_MEMORY).close();
    return driver;
  } catch (cause) {
    throw new WatchbillError("DRIVER_MISSING", {
      message: "A SQLite store needs better-sqlite3, which is not installed or was not built.",
      remedy:
        "Run `npm install better-sqlite3` with install scripts allowed (in pnpm, `pnpm approve-builds`), or use PostgreSQL.",
      cause,
    });
  }
}

// Linux's magic numbers for file systems across which SQLite's locks and shared memory do not hold.
const SHARED_MOUNTS = new Map([
  [0x6969, "NFS"],
  [0x517b, "SMB"],
  [0xff534d42, "CIFS"],
  [0xfe534d42, "SMB2"],
  [0x01021997, "9p"],
  [0x00c36400, "CephFS"],
  [0x786f4256, "a VirtualBox share"],
  [0x65735546, "FUSE or virtiofs"],
]);

export function checkFile(path: string, mayCreate: boolean): void {
  if (!mayCreate && !existsSync(path)) throw needsMigration(path, 0);
  if (!existsSync(dirname(path))) {
    throw new WatchbillError("STORE_MISSING", {
      message: `The folder for the store ${path} does not exist.`,
      remedy: "Create the folder, or correct the path.",
    });
  }
  // The file may be a link, or a mount of its own.
  const mount = SHARED_MOUNTS.get(statfsSync(existsSync(path) ? path : dirname(path)).type >>> 0);
  if (mount === undefined) return;
  throw new WatchbillError("STORE_UNSAFE", {
    message: `The store ${path} is on ${mount}, where SQLite's locks cannot be trusted and the file may be corrupted.`,
    remedy: "Put the file on a local disk or volume. To share a store between machines, use PostgreSQL.",
  });
}

export function isSameFile(a: string, b: string): boolean {
  const [first, second] = [a, b].map((path) => statSync(path, { throwIfNoEntry: false }));
  return first !== undefined && first.ino === second?.ino && first.dev === second.dev;
}

/** The process that holds the write lock, where the system tells. SQLite locks byte 120 of the `-shm` file. */
export function findLockHolder(path: string): number | undefined {
  const inode = statSync(`${path}-shm`, { throwIfNoEntry: false })?.ino;
  if (inode === undefined || !existsSync("/proc/locks")) return undefined;
  const held = readFileSync("/proc/locks", "utf8").matchAll(
    /^\d+: POSIX\s+\w+\s+WRITE (\d+) \w+:\w+:(\d+) (\d+) (\d+)$/gm,
  );
  const lock = [...held].find(
    ([, , file, from, to]) => Number(file) === inode && Number(from) <= 120 && Number(to) >= 120,
  );
  return lock && Number(lock[1]);
}
