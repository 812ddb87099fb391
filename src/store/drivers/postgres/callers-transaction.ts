import type { Client } from "pg";
import { WatchbillError } from "../../../base/errors.js";
import type { AdaptedTransaction } from "../../database.js";
import { notATransaction, recognise } from "../not-a-transaction.js";
import { adapterOf } from "../user-transaction.js";
import { type Execute, executorOfClient } from "./callers-client.js";

/**
 * Tells one database of one running server from all others. A copy has the same rows, and a restored backup even the
 * same system identifier, but neither has the same start time and oid. It needs no rights, so it cannot fail.
 */
export const IDENTIFY = `
  select pg_catalog.current_database()::text as name,
    pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time())::numeric(20, 4)::text || ' ' || oid as id
  from pg_catalog.pg_database where datname = pg_catalog.current_database()`;

export interface Identity {
  readonly name: string;
  readonly id: string;
}

/** Runs statements through whatever a caller gave as `tx`, once that is known to be open on the store's database. */
export class CallersTransactions {
  readonly #location: string;
  readonly #identifyStore: () => Promise<Identity>;
  /** A connection never changes its database, so each handle is checked only once. */
  readonly #checked = new WeakSet<object>();
  readonly #ownHandles = new WeakMap<object, Execute>();
  #storeId: string | undefined;

  constructor(location: string, identifyStore: () => Promise<Identity>) {
    this.#location = location;
    this.#identifyStore = identifyStore;
  }

  /** For a handle of a transaction on one of our own connections. */
  trust(handle: object, execute: Execute): void {
    this.#ownHandles.set(handle, execute);
  }

  /** Throws unless `tx` can run statements in an open transaction. It sends nothing. */
  executorFor(tx: unknown): Execute {
    const adapted = this.#ownHandles.get(tx as object) ?? adapterOf(tx);
    if (adapted) return adapted;
    const client = tx as (Client & { getTransactionStatus?(): string | null }) | null;
    // Pools and some ORMs have a `query` too. A pool would run each statement outside the caller's transaction.
    const isClient = typeof client?.query === "function" && (this.#checked.has(client) || !recognise(client));
    if (!isClient || client.getTransactionStatus?.() === "I") throw notATransaction("postgres", tx);
    return executorOfClient(client);
  }

  /** Throws unless `tx` is on the store's database. */
  async check(tx: object, execute: Execute): Promise<void> {
    if (this.#ownHandles.has(tx) || this.#checked.has(tx)) return;
    const [theirs] = (await execute(IDENTIFY, []).catch((error) => {
      throw /^(SQLITE|ERR_SQLITE|ER)_/.test(error?.code)
        ? this.#otherDatabase("a database that is not PostgreSQL")
        : error;
    })) as Identity[];
    // Our own reading may be from before a restart or a failover.
    if (theirs?.id !== this.#storeId || !theirs) this.#storeId = (await this.#identifyStore()).id;
    if (theirs?.id !== this.#storeId) throw this.#otherDatabase(`another database, named ${theirs?.name}`);
    if ((tx as AdaptedTransaction).mayAutocommit) await refuseAutocommit(execute);
    this.#checked.add(tx);
  }

  #otherDatabase(other: string): WatchbillError {
    return new WatchbillError("INVALID_OPTION", {
      message: `\`tx\` is open on ${other}, and not on the store at ${this.#location}. Nothing was written.`,
      remedy: "Point `store` at the database that holds the transaction, or leave `tx` out.",
      details: { option: "tx" },
    });
  }
}

/** PostgreSQL refuses `lock` outside a transaction. `IDENTIFY` has taken this same lock, so it adds none. */
const REQUIRE_TRANSACTION = "lock table pg_catalog.pg_database in access share mode";

async function refuseAutocommit(execute: Execute): Promise<void> {
  try {
    await execute(REQUIRE_TRANSACTION, []);
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    if (code !== "25P01" && !String(message).includes("transaction blocks")) throw cause;
    throw new WatchbillError("INVALID_OPTION", {
      message: "The function given to `fromQuery` runs its statements outside a transaction. Nothing was written.",
      remedy: "Run them on the transaction's own handle, and not on the pool.",
      details: { option: "tx" },
      cause,
    });
  }
}
