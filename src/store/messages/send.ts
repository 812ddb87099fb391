import { MAX_UNREAD_MESSAGES, type NewMessage, type SendResult, type TaskState } from "../contract.js";
import { type Announced, CHANGED, type Hint, workHints } from "../hints.js";
import { lockTasks } from "../queue/fence.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { table } from "../sql/batch.js";
import { isIn, NOW, TRANSACTION_ID } from "../sql/fragments.js";
import { atomically, atomicallyByQuery } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { deliverMessages } from "../waits/message-waits.js";

// A send inserts its message, and then delivers it: it locks the task's row, and wakes the task if that waits for it.
// A caller's transaction may stay open for long, and a lock on the row would stall the task and whatever shares its
// commits. So there a send inserts a wake-up instead, and a node delivers the message after the commit.

/** How long an id is remembered after its message was read. A generated one need only outlast the repeats of its call. */
const KEEP_MS = { ownId: 7 * 86_400_000, generatedId: 600_000 } as const;

export interface Delivery {
  readonly taskId: string;
  readonly messages: readonly NewMessage[];
}

interface Receiver {
  readonly seq: number;
  readonly id: string;
  readonly name: string;
  readonly state: TaskState;
  readonly endedAt: number | null;
}

interface Addressed extends NewMessage {
  readonly task: number;
}

/** Sends messages to many tasks, and gives a result for each message. */
export function* sendMessages(deliveries: readonly Delivery[]): Operation<Announced<SendResult[][]>> {
  const found = yield* findReceivers(deliveries.map(({ taskId }) => taskId));
  const seqById = new Map(found.map(({ id, seq }) => [id, seq]));
  const addressed = deliveries.map(({ taskId, messages }) =>
    messages.map((message) => ({ ...message, task: seqById.get(taskId) ?? 0 })),
  );
  const known = addressed.flat().filter(({ task }) => task !== 0);
  if (known.length === 0) return { result: addressed.map((each) => each.map(() => "no-task")), hints: [] };

  const seqs = [...seqById.values()];
  const stored = readNonces(known);
  const receivers = q<Receiver>`select seq, id, name, state, ended_at from watchbill.tasks where seq ${isIn(seqs)}`;
  const rowsOf = yield* atomicallyByQuery([
    // The insert may wait for a caller's transaction that has used the same id, so it goes before the locks.
    insertMessages(known),
    lockTasks(seqs),
    ...deliverMessages(seqs),
    // A repeat may write nothing else.
    ...FORCE_WRITE,
    stored,
    receivers,
  ]);
  const nonces = new Map(rowsOf(stored).map(({ task, id, nonce }) => [`${task} ${id}`, nonce]));
  const bySeq = new Map(rowsOf(receivers).map((receiver) => [receiver.seq, receiver]));
  // Every waiting receiver is announced, and not only the woken: a claim may have skipped one while it was locked here.
  const hints: Hint[] = workHints(rowsOf(receivers).filter(({ state }) => state === "waiting"));
  if (rowsOf(receivers).some(({ state }) => state === "running")) hints.push({ kind: "message" });
  const resultOf = (message: Addressed): SendResult =>
    toResult(message, bySeq.get(message.task), nonces.get(`${message.task} ${message.id}`));
  return { result: addressed.map((each) => each.map(resultOf)), hints };
}

/** Sends one message in a caller's transaction, whose driver may give large integers as text. */
export function* sendMessageInside(taskId: string, message: NewMessage): Operation<Announced<SendResult>> {
  const [receiver] = yield* findReceivers([taskId]);
  if (!receiver) return { result: "no-task", hints: [] };
  const addressed = { ...message, task: Number(receiver.seq) };
  const [inserted] = yield* insertMessages([addressed], q`returning ${TRANSACTION_ID} as transaction_id`);
  if (inserted) {
    yield* q`insert into watchbill.wake_ups (due_at, receiver) values (${NOW}, ${addressed.task})`;
    return { result: "created", hints: [CHANGED], transactionId: inserted.transactionId ?? undefined };
  }
  const [[stored], [latest]] = yield* atomically([readNonces([addressed]), findReceivers([taskId]), ...FORCE_WRITE]);
  const nonce = stored?.nonce ?? null;
  return { result: toResult(message, latest, nonce === null ? null : Number(nonce)), hints: [] };
}

const findReceivers = (ids: readonly string[]): Query<Receiver> =>
  q`select seq, id, name, state, ended_at from watchbill.tasks where id ${isIn(ids)}`;

/** Inserts, in order, the messages whose ids are new and whose tasks have not ended and have room. */
function insertMessages(messages: readonly Addressed[], returning = q``): Query<{ transactionId: string | null }> {
  const counts = new Map<number, number>();
  const rows = messages.map(({ task, name, id, hasOwnId, nonce, value }, place) => {
    const ahead = counts.get(task) ?? 0;
    counts.set(task, ahead + 1);
    return { task, name, id, nonce, value, place, ahead, keepMs: hasOwnId ? KEEP_MS.ownId : KEEP_MS.generatedId };
  });
  const batch = table(rows, {
    task: "int",
    name: "text",
    id: "text",
    nonce: "int",
    value: "text",
    place: "int",
    ahead: "int",
    keepMs: "int",
  });
  // Null for a task that has ended. It is worked out for only the first of each task's messages.
  const unread = q`
    select (select count(*) from watchbill.messages m where m.task = t.seq and m.forget_at is null)
    from watchbill.tasks t where t.seq = b.task and t.ended_at + 0 is null`;
  return q`
    insert into watchbill.messages (task, sent_at, keep_ms, nonce, name, id, value)
    select r.task, ${NOW}, r.keep_ms, r.nonce, r.name, r.id, r.value from (
      select b.*, max(case when b.ahead = 0 then (${unread}) end) over (partition by b.task) as unread from ${batch} b) r
    where r.unread + r.ahead < ${MAX_UNREAD_MESSAGES} order by r.place on conflict (task, id) do nothing ${returning}`;
}

function readNonces(messages: readonly Addressed[]): Query<{ task: number; id: string; nonce: number | null }> {
  return q`
    select r.task, r.id, (select m.nonce from watchbill.messages m where m.task = r.task and m.id = r.id) as nonce
    from ${table(messages, { task: "int", id: "text" })} r`;
}

/** A message that is stored counts as sent even if its task has ended since, perhaps because of that very message. */
function toResult(message: NewMessage, receiver: Receiver | undefined, nonce: number | null | undefined): SendResult {
  if (!receiver) return "no-task";
  if (nonce !== null && nonce !== undefined) return nonce === message.nonce ? "created" : "duplicate";
  return receiver.endedAt === null ? "full" : "ended";
}
