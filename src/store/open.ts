import { resolve } from "node:path";
import type { Clock } from "../base/clock.js";
import { WatchbillError } from "../base/errors.js";
import { invalidOption } from "../base/options.js";
import type { Random } from "../base/random.js";
import type { Database } from "./database.js";
import { PostgresDatabase } from "./postgres/database.js";
import { isPostgresUrl, redact } from "./postgres/url.js";
import { SqliteDatabase } from "./sqlite/database.js";
import { IN_MEMORY } from "./sqlite/file.js";

const EXPECTED = "a file's path, or a postgres:// URL";

/** Gives a `postgres://` URL or an absolute path. */
export function locateStore(option: string | undefined): string {
  const location = option ?? (process.env.WATCHBILL_STORE || undefined);
  if (location === undefined) {
    if (process.env.NODE_ENV !== "production") return resolve("watchbill.db");
    throw new WatchbillError("STORE_REQUIRED", {
      message: "No store is set. In production there is no default, because a container's disk does not outlast it.",
      remedy: `Set WATCHBILL_STORE, or the \`store\` option, to ${EXPECTED}.`,
    });
  }
  if (typeof location !== "string") throw invalidOption("store", typeof location, EXPECTED);
  const trimmed = location.trim();
  if (isPostgresUrl(trimmed)) return trimmed;
  if (trimmed === IN_MEMORY)
    throw invalidOption("store", trimmed, `${EXPECTED}; for tests in memory, use "watchbill/testing"`);
  // Anything else that looks like a URL would become a file with a password in its name.
  if (trimmed === "" || /:\/|\bpassword=/i.test(trimmed.slice(2))) {
    throw invalidOption("store", redact(trimmed).replace(/password=.*|(?<=:)[^/:]*(?=@)/gis, "…"), EXPECTED);
  }
  return resolve(trimmed);
}

export interface OpenOptions {
  /** As `locateStore` gives it. */
  readonly location: string;
  readonly directLocation?: string | undefined;
  /** Names this process's connections. */
  readonly tag: string;
  /** False refuses a store that is missing or behind, and creates nothing. */
  readonly migrate: boolean;
  readonly role: "client" | "watch";
  readonly clock: Clock;
  readonly random: Random;
}

export const CONNECTIONS = {
  client: { beat: 1, engine: 4, client: 4, handler: 12 },
  watch: { beat: 1, engine: 1, client: 1, handler: 1 },
} as const;

/** Connects only when first used. */
export function openDatabase({ location, directLocation, role, ...rest }: OpenOptions): Database {
  return isPostgresUrl(location)
    ? new PostgresDatabase({ ...rest, url: location, directUrl: directLocation, connections: CONNECTIONS[role] })
    : new SqliteDatabase({ ...rest, path: location, forBeats: role === "watch" });
}
