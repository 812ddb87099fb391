import type { Clock } from "../../base/clock.js";
import { deferred } from "../../base/deferred.js";
import { hasCode } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import { onAbort } from "../../resilience/on-abort.js";
import type { TransactionPlan } from "../database.js";
import type { Row } from "../query.js";
import { refuseTransactionControl } from "../statements.js";
import { lend, toUserTransaction, transactionClosed, transactionTimeout } from "../user-transaction.js";
import { type Connection, USERS_IDLE_MS } from "./connection.js";
import { findPassing, sqlState, toStoreError } from "./errors.js";
import { DURABLE, type Session, type SessionRules, setLocally } from "./session.js";

// The function may have taken a role that cannot see our tables. The seal needs no other pinning of its plan.
const PREFACE = `select set_config('role', null, true), ${DURABLE}, ${setLocally({ enable_seqscan: "off" })}`;

const idleMsOf = ({ timeoutMs = USERS_IDLE_MS }: { timeoutMs: number | undefined }): number =>
  Math.min(2 ** 31 - 1, Math.ceil(timeoutMs));

export function rulesForUser(
  plan: { timeoutMs: number | undefined },
  connection: Connection,
  name: string,
  deadlineMs: number,
): SessionRules {
  const settings = [
    ...(connection.pooled ? [`application_name = '${name}'`, ...connection.backstops] : []),
    ...(plan.timeoutMs === undefined ? [] : [`idle_in_transaction_session_timeout = ${idleMsOf(plan)}`]),
  ];
  // `set` takes no snapshot, as `set_config` would, so the function can still choose its isolation level.
  const opening = ["begin", ...settings.map((setting) => `set local ${setting}`)];
  return { opening, preface: PREFACE, keepsPlans: true, deadlineMs };
}

export interface TransactionParts {
  readonly session: Session;
  readonly connection: Connection;
  readonly clock: Clock;
  readonly location: string;
}

/** `begin` travels with the function's first statement and `commit` with the seal, so one statement takes two round trips. */
export async function runTransaction<Value, Result>(
  plan: TransactionPlan<Value, Result>,
  parts: TransactionParts,
): Promise<Result> {
  const { session, connection, location } = parts;
  plan.signal.throwIfAborted();
  try {
    return await session.run(plan.seal(await runBody(plan, parts)));
  } catch (error) {
    plan.signal.throwIfAborted();
    const { broken } = connection;
    if (sqlState(broken) === "25P03" || hasCode(broken, "TIMEOUT")) throw transactionTimeout(idleMsOf(plan));
    const trouble = broken ?? findPassing(error);
    throw trouble ? toStoreError(location, trouble) : error;
  }
}

async function runBody<Value>(
  plan: TransactionPlan<Value, unknown>,
  { session, connection, clock }: TransactionParts,
): Promise<Value> {
  let open = true;
  // The driver takes one query at a time.
  let queue: Promise<unknown> = Promise.resolve();
  const execute = async (text: string, values: unknown[]): Promise<Row[]> => {
    if (!open) throw transactionClosed();
    refuseTransactionControl(text);
    const rows = queue.then(() => session.query(text, values));
    queue = rows.catch(ignore);
    return rows;
  };
  const beginIfOpen = (): boolean => {
    if (open) session.begin();
    return open;
  };
  const body = async (): Promise<Value> => {
    try {
      return await plan.body(toUserTransaction("postgres", lend(connection.client, beginIfOpen), execute));
    } finally {
      open = false;
      await queue;
    }
  };

  const outcome = deferred<Value>();
  const cutShort = (reason: unknown): void => {
    // A statement may be running, and only closing the connection rolls back without waiting for it.
    connection.destroy(reason as Error);
    outcome.reject(reason);
  };
  const { signal, timeoutMs } = plan;
  const stopListening = onAbort(signal, () => cutShort(signal.reason));
  const cancelTimer =
    timeoutMs === undefined ? undefined : clock.after(timeoutMs, () => cutShort(transactionTimeout(timeoutMs)));
  body().then(outcome.resolve, outcome.reject);
  try {
    return await outcome.promise;
  } finally {
    open = false;
    stopListening();
    cancelTimer?.();
  }
}
