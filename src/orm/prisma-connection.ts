// Prisma's PostgreSQL adapter takes no connection, only the settings of a `pg.Pool`. One of those is the class of the
// pool's clients, so the pool is given a class that opens no socket and forwards to a step's transaction.
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { WatchbillError } from "../base/errors.js";
import type { LentClient } from "../store/database.js";

interface Statement {
  readonly text: string;
  readonly values?: readonly unknown[];
}

type Callback = (error: unknown, result?: unknown) => void;

/** Prisma does not say which connection a transaction has, so each names its step in a first statement. */
const ATTACH = "select $1::text as watchbill_attach";
const NO_ROWS = { fields: [], rows: [], rowCount: 0 };

/** The requests that have yet to reach a connection, by token. */
const pending = new Map<unknown, (connection: ForwardingConnection) => void>();

/** The part of `pg.Client` that `pg.Pool` and Prisma's adapter use. */
class ForwardingConnection extends EventEmitter {
  target: LentClient | undefined;
  /** Prisma sets its client's isolation level before the connection has a target. */
  #setIsolation: Statement | undefined;

  connect(done: () => void): void {
    queueMicrotask(done);
  }

  end(done?: () => void): void {
    done?.();
  }

  query(statement: Statement, _values?: unknown, callback?: Callback): Promise<unknown> | undefined {
    const result = this.#run(statement);
    if (!callback) return result;
    result.then((value) => callback(undefined, value), callback);
    return undefined;
  }

  async #run(statement: Statement): Promise<unknown> {
    if (this.target) return this.target.query(statement);
    const attach = statement.text.includes(ATTACH) && pending.get(statement.values?.[0]);
    if (attach) {
      attach(this);
      if (this.#setIsolation) await this.#run(this.#setIsolation);
    } else if (statement.text.startsWith("SET TRANSACTION ISOLATION LEVEL")) this.#setIsolation = statement;
    // Watchbill begins and ends the real transaction.
    else if (!["BEGIN", "COMMIT", "ROLLBACK"].includes(statement.text)) throw outsideTransaction();
    return NO_ROWS;
  }
}

/** Each connection serves one transaction, and none waits for another. */
export const POOL_CONFIG = { Client: ForwardingConnection, max: Infinity, maxUses: 1 };

/** The connection that runs `sql` with `token` forwards to `target` from then on, until `detach`. */
export function attachRequest(target: LentClient) {
  const token = randomUUID();
  let attached: ForwardingConnection | undefined;
  pending.set(token, (connection) => {
    attached = connection;
    connection.target = target;
  });
  return {
    sql: ATTACH,
    token,
    isAttached: (): boolean => attached !== undefined,
    detach(): void {
      pending.delete(token);
      if (attached) attached.target = undefined;
    },
  };
}

function outsideTransaction(): WatchbillError {
  return new WatchbillError("TRANSACTION_CLOSED", {
    message: "This Prisma query belongs to no open `run.transaction`, so it was not run.",
    remedy:
      "Use only the client that `prismaIn` gave, and await its queries before the transaction's function returns. " +
      "Give its `$transaction` a function, because Prisma runs an array outside the enclosing transaction.",
  });
}
