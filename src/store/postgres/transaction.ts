import type { Clock } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import { Halt } from "../../base/halt.js";
import { ignore } from "../../base/ignore.js";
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
  plan.halt.throwIfHalted();
  try {
    return await session.run(plan.seal(await runBody(plan, parts)));
  } catch (error) {
    plan.halt.throwIfHalted();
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
  let queue: Promise<unknown> | undefined;
  const execute = async (text: string, values: unknown[]): Promise<Row[]> => {
    if (!open) throw transactionClosed();
    refuseTransactionControl(text);
    const rows = queue ? queue.then(() => session.query(text, values)) : session.query(text, values);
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

  const cutShort = new Halt();
  // A statement may be running, and only closing the connection rolls back without waiting for it.
  cutShort.on((reason) => connection.destroy(reason));
  const { halt, timeoutMs } = plan;
  const stopListening = halt.on((reason) => cutShort.halt(reason));
  const cancelTimer =
    timeoutMs === undefined ? undefined : clock.after(timeoutMs, () => cutShort.halt(transactionTimeout(timeoutMs)));
  try {
    return await cutShort.race(body());
  } finally {
    open = false;
    stopListening();
    cancelTimer?.();
  }
}
