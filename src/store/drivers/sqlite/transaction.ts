import { onAbort } from "../../../base/abort.js";
import type { Clock } from "../../../base/clock.js";
import { CancelToken } from "../../../base/cancel-token.js";
import { AsyncContext } from "../../../base/async-context.js";
import type { TransactionPlan } from "../../database.js";
import type { Row } from "../../sql/query.js";
import { refuseTransactionControl } from "../../statements.js";
import { lend, toUserTransaction, transactionClosed, transactionTimeout } from "../user-transaction.js";
import { IN_MEMORY } from "./file.js";
import { endIterators } from "./iterators.js";
import type { OpenFiles } from "./open-files.js";
import type { Statements } from "./statements.js";

const TRANSACTION_MS = 5000;

/** The file whose write lock the calling code holds, through `run.transaction`. */
export const insideTransaction = new AsyncContext<string>();

/** The `tx` of each `run.transaction`, which needs none of the checks that an application's own transaction does. */
export const ownTransactions = new WeakSet<object>();

export interface TransactionParts {
  /** On a connection that has taken the write lock. */
  readonly statements: Statements;
  readonly location: string;
  readonly clock: Clock;
  readonly closing: AbortSignal;
  readonly files: OpenFiles | undefined;
}

export async function runTransaction<Value, Result>(
  plan: TransactionPlan<Value, Result>,
  { statements, location, clock, closing, files }: TransactionParts,
): Promise<Result> {
  const { connection } = statements;
  const { handle } = connection;
  let open = true;
  // Some errors make SQLite roll back by itself, and a statement after that would commit on its own.
  const isOpen = (): boolean => open && connection.inTransaction();
  const execute = async (text: string, values: unknown[]): Promise<Row[]> => {
    if (!isOpen()) throw transactionClosed();
    refuseTransactionControl(text);
    return statements.executeUsers(text, values);
  };
  const cutShort = new CancelToken();
  const timeoutMs = plan.timeoutMs ?? TRANSACTION_MS;
  const cleanUp = [
    clock.after(timeoutMs, () => cutShort.cancel(transactionTimeout(timeoutMs))),
    plan.cancelToken.on((reason) => cutShort.cancel(reason)),
    onAbort(closing, () => cutShort.cancel(closing.reason)),
  ];
  try {
    const transaction = toUserTransaction("sqlite", lend(handle, isOpen), execute);
    ownTransactions.add(transaction.adapted);
    const value = await cutShort.race(insideTransaction.run(location, () => plan.body(transaction)));
    if (!isOpen()) throw transactionClosed();
    endIterators(handle);
    files?.check();
    const result = statements.commitAfter(plan.fenceAndRecord(value));
    files?.check();
    return result;
  } finally {
    open = false;
    for (const cancel of cleanUp) cancel();
    endIterators(handle);
    if (connection.inTransaction()) statements.executeOwn("rollback");
    // The user's function is still running. Closing the connection disables any statements that it has prepared.
    if (cutShort.reason && location !== IN_MEMORY) connection.close();
  }
}
