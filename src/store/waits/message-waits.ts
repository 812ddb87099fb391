import { table } from "../sql/batch.js";
import { hasAny, isIn } from "../sql/fragments.js";
import { q } from "../sql/query.js";
import { wake } from "./wake.js";

// A task's row is the lock for its message waits. A task that suspends and a message that is delivered both take it, and
// then look for the other. Whichever comes second sees what the first did, so no wake-up is lost.

const HAS_ITS_MESSAGE = hasAny(q`
  from watchbill.waits w where w.task = t.seq and w.message is not null and ${hasAny(q`
    from watchbill.messages m where m.task = w.task and m.name = w.message and m.forget_at is null`)}`);

/** Wakes those of the tasks that wait for a message which has come. Lock the tasks in an earlier statement. */
export function wakeReceivers(seqs: readonly number[]): ReturnType<typeof wake> {
  return wake(seqs, HAS_ITS_MESSAGE);
}

/** The same after a send. A task that was deleted before the send committed has left its new messages behind. */
export function deliverMessages(seqs: readonly number[]): ReturnType<typeof wake> {
  if (seqs.length === 0) return [false];
  const deleted = q`
    select r.task from ${table(
      seqs.map((task) => ({ task })),
      { task: "int" },
    )} r
    where not ${hasAny(q`from watchbill.tasks t where t.seq = r.task`)}`;
  return [...wakeReceivers(seqs), q`delete from watchbill.messages where task ${isIn(deleted)} and forget_at is null`];
}
