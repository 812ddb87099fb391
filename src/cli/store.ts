import { Option } from "commander";
import type { StoreAccess } from "../store/access.js";
import type { Client } from "../tasks/client-types.js";

export interface StoreFlag {
  readonly store?: string;
}

export const storeOption = (): Option =>
  new Option("--store <location>", "a SQLite file or a postgres:// URL (default: $WATCHBILL_STORE, or ./watchbill.db)");

export interface Session {
  readonly client: Client;
  readonly access: StoreAccess;
}

/**
 * Runs `use` with a client, and closes it. A store that is missing or behind is refused and left as it is, unless
 * `create` is set: a mistyped path must not look like an empty queue.
 */
export async function withStore<Result>(
  flags: StoreFlag,
  use: (session: Session) => Promise<Result>,
  { create = false } = {},
): Promise<Result> {
  const { openClient } = await import("../node/connect.js");
  const session = openClient({ store: flags.store, migrate: create });
  try {
    await session.access.store.ready();
    return await use(session);
  } finally {
    await session.client.stop();
  }
}
