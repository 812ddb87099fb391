import type { Client } from "pg";
import { WatchbillError } from "../../../base/errors.js";
import { ignore } from "../../../base/ignore.js";
import { notATransaction } from "../not-a-transaction.js";
import { isBusy, onTransactionEnd } from "./driver.js";

export type Execute = (text: string, values: unknown[]) => Promise<readonly object[]>;

/**
 * A caller's `pg` client. Its owner may roll back while one of our calls is between two statements, as when a sibling in
 * `Promise.all` rejects. The next statement would then commit by itself, or with the connection's next transaction.
 */
class CallersClient {
  readonly #client: Client;
  #transactionsEnded = 0;
  #lastStatement: Promise<unknown> = Promise.resolve();

  constructor(client: Client) {
    this.#client = client;
    onTransactionEnd(client, () => this.#transactionsEnded++);
  }

  executor(): Execute {
    const endedBefore = this.#transactionsEnded;
    return (text, values) => {
      const rows = this.#lastStatement.then(() => this.#send(text, values, endedBefore));
      this.#lastStatement = rows.catch(ignore);
      return rows;
    };
  }

  async #send(text: string, values: unknown[], endedBefore: number): Promise<object[]> {
    // A rollback may be in the client's queue. An empty query waits its turn behind whatever is there.
    while (isBusy(this.#client)) await this.#client.query("");
    if (this.#transactionsEnded !== endedBefore) {
      throw new WatchbillError("TRANSACTION_CLOSED", {
        message: "The transaction given as `tx` ended before this call had finished.",
        remedy: "Await each call before you commit. After a rollback nothing needs doing: nothing was written.",
      });
    }
    const rows = (await this.#client.query(text, values))?.rows;
    if (!Array.isArray(rows)) throw notATransaction("postgres", this.#client);
    return rows;
  }
}

const clients = new WeakMap<Client, CallersClient>();

/** Runs statements in the transaction that is open on `client` now, and refuses them once that has ended. */
export function executorOfClient(client: Client): Execute {
  const known = clients.get(client) ?? new CallersClient(client);
  clients.set(client, known);
  return known.executor();
}
