import type { Clock } from "../../../base/clock.js";
import { hasCode } from "../../../base/errors.js";
import { CancelToken } from "../../../base/cancel-token.js";
import { ignore } from "../../../base/ignore.js";
import { ADAPTED, type TransactionPlan } from "../../database.js";
import type { CallersTransactions } from "./callers-transaction.js";
import type { Connection } from "./connection.js";
import { findPassing, isTransactionTimeout, sqlState, toStoreError } from "./errors.js";
import { idleMsOf } from "./session-rules.js";
import type { Session } from "./session.js";
import { lend, toUserTransaction, transactionClosed, transactionTimeout } from "../user-transaction.js";
import type { Row } from "../../sql/query.js";
import { refuseTransactionControl } from "../../statements.js";

export interface TransactionParts {
  readonly session: Session;
  readonly connection: Connection;
  readonly callers: CallersTransactions;
  readonly clock: Clock;
  readonly location: string;
}

/** `begin` is sent with the function's first statement and `commit` with the fence, so one statement takes two round trips. */
export async function runTransaction<Value, Result>(
  plan: TransactionPlan<Value, Result>,
  parts: TransactionParts,
): Promise<Result> {
  const { session, connection, location } = parts;
  plan.cancelToken.throwIfCancelled();
  try {
    return await session.run(plan.fenceAndRecord(await runBody(plan, parts)));
  } catch (error) {
    plan.cancelToken.throwIfCancelled();
    const { broken } = connection;
    if (sqlState(broken) === "25P03" || hasCode(broken, "TIMEOUT")) throw transactionTimeout(idleMsOf(plan));
    // The function took longer than its database allows, and would again, so this must spend a retry.
    if (isTransactionTimeout(broken)) throw broken;
    const trouble = broken ?? findPassing(error);
    throw trouble ? toStoreError(location, trouble) : error;
  }
}

async function runBody<Value>(
  plan: TransactionPlan<Value, unknown>,
  { session, connection, callers, clock }: TransactionParts,
): Promise<Value> {
  let open = true;
  // The driver takes one query at a time.
  let queue: Promise<unknown> | undefined;
  const inTurn = async (send: () => Promise<Row[]>): Promise<Row[]> => {
    if (!open) throw transactionClosed();
    const rows = queue ? queue.then(send) : send();
    queue = rows.catch(ignore);
    return rows;
  };
  const execute = async (text: string, values: unknown[]): Promise<Row[]> => {
    if (open) refuseTransactionControl(text);
    return inTurn(() => session.query(text, values));
  };
  const executeOwn = (text: string, values: unknown[]) => inTurn(() => session.queryAsLoginRole(text, values));
  const beginIfOpen = (): boolean => {
    if (open) session.begin();
    return open;
  };
  const endListeners: (() => void)[] = [];
  const onEnd = (listener: () => void): void => {
    if (!open) throw transactionClosed();
    endListeners.push(listener);
  };
  const body = async (): Promise<Value> => {
    const client = lend(connection.client, beginIfOpen, onEnd);
    const adapted = { [ADAPTED]: executeOwn };
    callers.trust(client, executeOwn);
    callers.trust(adapted, executeOwn);
    try {
      return await plan.body({ ...toUserTransaction("postgres", client, execute), adapted });
    } finally {
      open = false;
      await queue;
    }
  };

  const cutShort = new CancelToken();
  // A statement may be running, and only closing the connection rolls back without waiting for it.
  cutShort.on((reason) => connection.destroy(reason));
  const { cancelToken, timeoutMs } = plan;
  const stopListening = cancelToken.on((reason) => cutShort.cancel(reason));
  const cancelTimer =
    timeoutMs === undefined ? undefined : clock.after(timeoutMs, () => cutShort.cancel(transactionTimeout(timeoutMs)));
  try {
    return await cutShort.race(body());
  } finally {
    open = false;
    for (const listener of endListeners) listener();
    stopListening();
    cancelTimer?.();
  }
}
