import type { Claim, FoundMessage, StepRecord } from "../contract.js";
import { CLAIM_COLUMNS, claimRow, IS_HELD } from "../queue/fence.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, isKey, joinFirstRows, NOW } from "../sql/fragments.js";
import { atomically, type Optional } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";

// Only the holder of a task's claim reads its messages. It finds the oldest, checks it against the schema, and records it
// as a step's value. The commit of that record marks the message as read, so it is received exactly once.

/** How long a message that does not fit its schema is kept, for an operator to look at. */
const KEEP_REJECTED_MS = 7 * 86_400_000;
/** A round reads at most this many messages, so forgetting as many at the end of each keeps up. */
const FORGET_AT_ONCE = 10_000;

export interface Mailbox {
  readonly task: number;
  readonly name: string;
}

/** The oldest unread message of each name and task. */
export function* findMessages(mailboxes: readonly Mailbox[]): Operation<(FoundMessage | undefined)[]> {
  const keyOf = ({ task, name }: Mailbox): string => `${task} ${name}`;
  const distinct = [...new Map(mailboxes.map((each) => [keyOf(each), each])).values()];
  const oldest = q`
    where t.task = r.task and t.name ${isKey(q`r.name`)} and t.forget_at is null order by t.name, t.seq limit 1`;
  const rows = yield* q<FoundMessage & Mailbox>`
    select m.task, m.name, m.seq, m.sent_at, m.value from ${table(distinct, { task: "int", name: "text" })} r
    ${joinFirstRows("watchbill.messages", "m", oldest)} where m.seq is not null`;
  const found = new Map(rows.map((row) => [keyOf(row), row]));
  return mailboxes.map((each) => found.get(keyOf(each)));
}

/** Whether the step record `r` names no message, or one that is still unread. */
export const MAY_RECEIVE = q`
  (r.message is null or (select m.forget_at is null from watchbill.messages m where m.seq = r.message))`;

/** Marks the messages of these records as read, where an earlier statement has stored the record. */
export function markAsRead(records: readonly StepRecord[]): Query {
  const rows = records.map(({ task, name, position, message }) => ({ ...claimRow(task), name, position, message }));
  const isRecorded = hasAny(q`
    from watchbill.steps s where s.task = r.task and s.name = r.name and s.fence = r.held and s.position = r.position`);
  const received = q`
    select r.message from ${table(rows, { ...CLAIM_COLUMNS, name: "text", position: "int", message: "int" })} r where ${isRecorded}`;
  return q`
    update watchbill.messages set value = null, forget_at = ${NOW} + keep_ms where seq ${isIn(received)} and forget_at + 0 is null`;
}

/** Sets a message aside. It gives up its id, so that the sender can correct it. Gives false if the claim is stale. */
export function* rejectMessage(claim: Claim, message: number): Operation<boolean> {
  const held = q`select r.task from ${table([claimRow(claim)], CLAIM_COLUMNS)} r where ${IS_HELD}`;
  const [tasks] = yield* atomically([
    held,
    q`update watchbill.messages set id = null, forget_at = ${NOW} + ${KEEP_REJECTED_MS}
      where seq = ${message} and forget_at + 0 is null and (${held}) is not null`,
    forgetMessages([claim.seq]),
  ]);
  return tasks.length > 0;
}

/** Deletes the tasks' messages that have been kept long enough after they were read. */
export function forgetMessages(tasks: readonly number[]): Optional {
  const old = q`
    select seq from watchbill.messages where task ${isIn(tasks)} and forget_at <= ${NOW}
    order by task, forget_at limit ${FORGET_AT_ONCE}`;
  return q`delete from watchbill.messages where seq ${isIn(old)}`;
}
