import { invalidOption } from "../base/options.js";
import type { Database } from "../store/database.js";
import { openInMemory } from "../store/open.js";
import { type StoreOptions, storeSettings, toStoreOptions } from "../store/settings/options.js";
import { isPostgresUrl } from "../store/settings/url.js";
import { openTestDatabase } from "../store/test-database.js";
import type { TestClock } from "./test-clock.js";

const EXPECTED = "a postgres:// URL, or leave it out for SQLite in memory";

export async function openTestStore(store: string | StoreOptions | undefined, clock: TestClock): Promise<Database> {
  if (store === undefined) return openInMemory(clock);
  const { url, schema } = toStoreOptions(store);
  // WATCHBILL_STORE is no default here, because it may name a database that tests should keep away from.
  if (typeof url !== "string") throw invalidOption("store.url", typeof url, "a postgres:// URL");
  // A mistyped URL may hold a password, so only what comes before any colon is shown.
  if (!isPostgresUrl(url.trim())) throw invalidOption("store", url.replace(/[:=].*/s, "…"), EXPECTED);
  if (schema !== undefined) throw invalidOption("store.schema", schema, "none: each test node makes its own schema");
  return openTestDatabase({ settings: storeSettings(store), clock, beginCall: () => clock.beginCall() });
}
