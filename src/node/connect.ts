import { realClock } from "../base/clock.js";
import { hasCode } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import { defaultLogger, type Logger } from "../base/logger.js";
import { checkOptions, type OptionRules } from "../base/options.js";
import { randomText, realRandom } from "../base/random.js";
import { SOURCE } from "../http/source.js";
import { StoreAccess } from "../store/access.js";
import { type OpenOptions, openDatabase, unsetDatabase } from "../store/open.js";
import { type StoreOptions, type StoreSettings, storeSettings, usesDefaultFile } from "../store/settings/options.js";
import { createStore, type Store } from "../store/store.js";
import { createClient } from "../client/client.js";
import type { Client } from "../client/types.js";
import { Producer } from "../client/producer.js";
import { Requests } from "../client/requests.js";

export interface ConnectOptions {
  /**
   * A file's path, a `postgres://` URL, or an object with that as `url`. Default: `WATCHBILL_STORE`, else
   * `./watchbill.db` outside production.
   */
  store?: string | StoreOptions | undefined;
  /** False refuses a store that is missing or behind, instead of migrating it. Default: true. */
  migrate?: boolean | undefined;
}

export const CONNECT_OPTIONS: OptionRules<ConnectOptions> = { store: "value", migrate: "boolean" };
export const REAL = { clock: realClock, random: realRandom };

export function openStore(
  options: ConnectOptions,
  directLocation?: string,
  { role, logger }: Pick<OpenOptions, "role" | "logger"> = { role: "client" },
): { store: Store; settings: StoreSettings; tag: string } {
  const settings = storeSettings(options.store);
  const tag = randomText(realRandom, 12);
  const database = openDatabase({
    ...REAL,
    ...settings,
    directLocation,
    tag,
    migrate: options.migrate ?? true,
    role,
    logger,
  });
  return { store: createStore(database, realClock), settings, tag };
}

/**
 * Warns of the default file: WATCHBILL_STORE may be unset by mistake, and tasks would go to a file that no node reads.
 */
export function logDefaultFile(logger: Logger, path: string): void {
  logger.warn(
    { store: path },
    `No store is set, so tasks are kept in ${path}. Set \`store\` or WATCHBILL_STORE to choose.`,
  );
}

/** Opens a client, and also returns its store access, for internal callers that need more than the public API. */
export function openClient(options: ConnectOptions): { client: Client; access: StoreAccess } {
  return clientOf(openStore(options).store);
}

function clientOf(store: Store): { client: Client; access: StoreAccess } {
  const access = new StoreAccess({ ...REAL, store });
  const client = createClient(access, new Producer(access, new Requests(REAL, new Map())));
  return { client: Object.assign(client, { [SOURCE]: () => ({ access }) }), access };
}

/**
 * Returns a client that runs no tasks. It connects when first used, and needs no thread and no port. It throws
 * `INVALID_OPTION` for a bad option. If no store is set in production, each call fails with `STORE_REQUIRED`.
 *
 * @example
 * ```ts
 * import { connect } from "watchbill";
 *
 * const client = connect({ store: "tasks.db" });
 * await client.enqueue("greet", "Ada");
 * await client.stop();
 * ```
 */
export function connect(options: ConnectOptions = {}): Client {
  checkOptions("connect", options, CONNECT_OPTIONS);
  try {
    const { client, access } = openClient(options);
    if (usesDefaultFile(options.store))
      defaultLogger()
        .then((logger) => logDefaultFile(logger, access.store.location))
        .catch(ignore);
    return client;
  } catch (error) {
    if (!hasCode(error, "STORE_REQUIRED")) throw error;
    // A build such as `next build` loads the application's modules in production mode, without its environment.
    return clientOf(createStore(unsetDatabase(error), realClock)).client;
  }
}
