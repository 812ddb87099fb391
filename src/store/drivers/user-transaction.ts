import { WatchbillError } from "../../base/errors.js";
import { ADAPTED, type AdaptedTransaction, type LentClient, ON_END, type UserTransaction } from "../database.js";
import type { DriverConnection } from "../driver-connection.js";
import { camelCase, type Dialect, type Query, type Row } from "../sql/query.js";
import { refuseTransactionControl } from "../statements.js";

export { notATransaction } from "./not-a-transaction.js";

export function adapterOf(tx: unknown): AdaptedTransaction[typeof ADAPTED] | undefined {
  return (tx as Partial<AdaptedTransaction> | null)?.[ADAPTED];
}

export function toUserTransaction(
  dialect: Dialect,
  client: DriverConnection,
  execute: (text: string, values: unknown[]) => Promise<Row[]>,
): UserTransaction {
  return {
    client,
    adapted: { [ADAPTED]: execute },
    query(statement) {
      const { text, values } = statement.render(dialect);
      return execute(text, values);
    },
  };
}

/** Runs a round trip's queries one by one through a connection that is not ours. */
export async function performThrough(
  execute: AdaptedTransaction[typeof ADAPTED],
  render: (query: Query<unknown>) => { text: string; values: unknown[] },
  queries: readonly Query<unknown>[],
): Promise<Row[][]> {
  const results: Row[][] = [];
  for (const { text, values } of queries.map(render)) {
    const rows = text === "" ? [] : await execute(text, values);
    results.push(rows.map((row) => Object.fromEntries(Object.entries(row).map(([key, v]) => [camelCase(key), v]))));
  }
  return results;
}

export function transactionClosed(): WatchbillError {
  return new WatchbillError("TRANSACTION_CLOSED", {
    message: "This transaction has ended, so the statement was not run.",
    remedy: "Await every use of `tx` before the transaction's function returns.",
  });
}

/** The driver's handle for the life of one transaction. Later, the connection is another task's. */
export function lend<Handle extends object>(
  handle: Handle,
  isOpen: () => boolean,
  onEnd?: LentClient[typeof ON_END],
): Handle {
  return new Proxy(handle, {
    get(target, property) {
      if (property === ON_END) return onEnd;
      const member: unknown = Reflect.get(target, property);
      if (typeof member !== "function" || property === "constructor") return member;
      return (...args: unknown[]) => {
        if (!isOpen()) throw transactionClosed();
        if (property === "query" || property === "prepare" || property === "exec" || property === "run") {
          const text = typeof args[0] === "string" ? args[0] : (args[0] as { text?: string } | undefined)?.text;
          refuseTransactionControl(text ?? "");
        }
        return member.apply(target, args);
      };
    },
  });
}

export function transactionTimeout(timeoutMs: number): WatchbillError {
  return new WatchbillError("TIMEOUT", {
    message: `The transaction was still open after ${timeoutMs} ms, and was rolled back.`,
    remedy: "Move slow work into a `run.step` before it, or give the transaction a longer `timeout`.",
  });
}
