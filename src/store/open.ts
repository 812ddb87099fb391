import type { Clock } from "../base/clock.js";
import type { Logger } from "../base/logger.js";
import type { Random } from "../base/random.js";
import type { Database } from "./database.js";
import type { StoreSettings } from "./settings/options.js";
import { PostgresDatabase } from "./drivers/postgres/database.js";
import { poolSizes, type Role } from "./settings/pool-sizes.js";
import { isPostgresUrl } from "./settings/url.js";
import { IN_MEMORY } from "./drivers/sqlite/file.js";
import { SqliteDatabase } from "./drivers/sqlite/database.js";

export { unsetDatabase } from "./drivers/unset.js";

export interface OpenOptions extends StoreSettings {
  readonly directLocation?: string | undefined;
  /** Goes into the name of this process's database connections. */
  readonly tag: string;
  /** If false, a store that is missing or has an older format is refused, and nothing is created. */
  readonly migrate: boolean;
  readonly role: Role;
  readonly logger?: Logger | undefined;
  readonly clock: Clock;
  readonly random: Random;
}

/** A store that lives only as long as its process, on the given clock. */
export function openInMemory(clock: Clock): Database {
  return new SqliteDatabase({ path: IN_MEMORY, migrate: true, forHeartbeats: false, clock });
}

/** Connects only when first used. */
export function openDatabase({ location, directLocation, role, maxConnections, ...rest }: OpenOptions): Database {
  return isPostgresUrl(location)
    ? new PostgresDatabase({
        ...rest,
        url: location,
        directUrl: directLocation,
        pools: poolSizes(role, maxConnections),
      })
    : new SqliteDatabase({ ...rest, path: location, forHeartbeats: role === "heartbeat" });
}
