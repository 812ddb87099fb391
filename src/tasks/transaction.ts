import type { StoreAccess } from "../store/access.js";
import type { UserTransaction } from "../store/database.js";
import { sql, toQuery } from "../store/statements.js";
import type { Producer } from "./producer.js";
import type { Transaction } from "./types.js";

/** Runs a user's function in the transaction that `commit` makes. */
export async function transact<Value, Result>(
  { access, producer }: { readonly access: StoreAccess; readonly producer: Producer },
  fn: (tx: Transaction) => Value,
  commit: (body: (open: UserTransaction) => Value) => Promise<Result>,
): Promise<Result> {
  let hasEnqueued = false;
  const result = await commit((open) => fn(toTransaction(open, producer, () => (hasEnqueued = true))));
  // A process hears nothing from the store of its own commits.
  if (hasEnqueued) access.hints.publish({ kind: "changed" });
  return result;
}

function toTransaction(open: UserTransaction, producer: Producer, onEnqueue: () => void): Transaction {
  return {
    client: open.client,
    sql: async <Row>(strings: TemplateStringsArray, ...values: unknown[]) =>
      (await open.query(toQuery(sql(strings, ...values)))) as Row[],
    enqueue: (task, ...[input, options]) => {
      onEnqueue();
      return producer.enqueue(task, input, { ...options, tx: open.adapted });
    },
  };
}
