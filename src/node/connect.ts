import { realClock } from "../base/clock.js";
import { refuseUnknownOptions } from "../base/options.js";
import { randomText, realRandom } from "../base/random.js";
import { SOURCE } from "../http/source.js";
import { StoreAccess } from "../store/access.js";
import { locateStore, openDatabase } from "../store/open.js";
import { createStore, type Store } from "../store/store.js";
import { createClient } from "../tasks/client.js";
import type { Client } from "../tasks/client-types.js";
import { Producer } from "../tasks/producer.js";
import { Requests } from "../tasks/requests.js";
import type { ConnectOptions } from "./options.js";

export const CONNECT_OPTIONS = ["store", "migrate"];
export const REAL = { clock: realClock, random: realRandom };

export function openStore(
  options: ConnectOptions,
  directLocation?: string,
): { store: Store; location: string; tag: string } {
  const location = locateStore(options.store);
  const tag = randomText(realRandom, 12);
  const database = openDatabase({
    ...REAL,
    location,
    directLocation,
    tag,
    migrate: options.migrate ?? true,
    role: "client",
  });
  return { store: createStore(database), location, tag };
}

/** A client, and its way to the store for what the public API does not offer. */
export function openClient(options: ConnectOptions): { client: Client; access: StoreAccess } {
  const access = new StoreAccess({ ...REAL, store: openStore(options).store });
  const client = createClient(access, new Producer(access, new Requests(REAL, new Map())));
  return { client: Object.assign(client, { [SOURCE]: () => ({ access }) }), access };
}

/** A client that runs no tasks. It connects when first used, and needs no thread and no port. */
export function connect(options: ConnectOptions = {}): Client {
  refuseUnknownOptions("connect", options, CONNECT_OPTIONS);
  return openClient(options).client;
}
