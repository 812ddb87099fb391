import { decodeValue } from "../../base/values.js";
import { hasEnded, type TaskState } from "../contract.js";
import { isIn, NOW, type Operation, type Query, q, together } from "../query.js";
import { addToHistory, announceWork, type NewEvent, notify, nudge, signal, TOKEN_WRITE } from "./notices.js";
import { endWaits } from "./waits.js";

// A cancel or a retry leaves its nonce on the tasks that it changes. Repeated after a lost reply, it counts those again,
// and leaves them alone: a retried task may have run and died once more by then.

interface Target {
  readonly seq: number;
  readonly fence: number;
  readonly name: string;
  readonly key: string | null;
  readonly parent: number | null;
  readonly state: TaskState;
  readonly owner: string | null;
  readonly startedAt: number | null;
  readonly error: string | null;
  readonly controlNonce: number | null;
}

function lock(which: Query): Query<Target> {
  return q`
    select seq, fence, name, key, parent, state, owner, started_at, error, control_nonce
    from watchbill.tasks where ${which} for update`;
}

const seqsOf = (tasks: readonly Target[]): number[] => tasks.map(({ seq }) => seq);

/** Cancels the tasks that have not ended, and their descendants. Gives how many of `ids` that was. */
export function* cancel(ids: readonly string[], nonce: number): Operation<number> {
  const cancelled = yield* lock(q`id ${isIn(ids)} and (ended_at is null or control_nonce = ${nonce})`);
  let generation = cancelled.filter(({ controlNonce }) => controlNonce !== nonce);
  if (generation.length === 0) yield* together(TOKEN_WRITE);
  while (generation.length > 0) {
    const tasks = generation.filter((task) => !hasEnded(task));
    const events = tasks
      .filter(({ state }) => state === "running")
      .map(({ seq, fence, owner, startedAt }): NewEvent => ({ seq, fence, kind: "cancelled", node: owner, startedAt }));
    const children = tasks.filter(({ parent }) => parent !== null);
    // A spawn locks its parent's row too, so the children that are read here are all there will ever be.
    [generation] = yield* together([
      lock(q`parent ${isIn(seqsOf(generation))} and detached = 0`),
      tasks.length > 0 &&
        q`update watchbill.tasks
          set state = 'cancelled', owner = null, ended_at = ${NOW}, coalesce_key = null, control_nonce = ${nonce}
          where seq ${isIn(seqsOf(tasks))}`,
      endWaits(tasks),
      nudge(tasks),
      signal("ended", children),
      ...addToHistory(events),
      notify({ kind: "cancel" }),
    ]);
  }
  return cancelled.length;
}

/** Gives dead or cancelled tasks a fresh start from where they stopped. Gives how many of `ids` that was. */
export function* retry(ids: readonly string[], nonce: number): Operation<number> {
  const retried = (yield* lock(q`id ${isIn(ids)}`)).filter(
    ({ state, controlNonce }) => state === "dead" || state === "cancelled" || controlNonce === nonce,
  );
  const tasks = retried.filter(({ controlNonce }) => controlNonce !== nonce);
  // Locking the rows was a write, so this commit waits for a standby with no token write.
  if (tasks.length === 0) return retried.length;
  yield* together([
    q`update watchbill.tasks
      set state = case when scheduled_at > ${NOW} then 'scheduled' else 'waiting' end,
        run_at = case when scheduled_at > ${NOW} then scheduled_at else ${NOW} end,
        ended_at = null, error = null, failures = 0, crashes = 0, resuming = 0, control_nonce = ${nonce}
      where seq ${isIn(seqsOf(tasks))}`,
    // A failure that the handler caught and went on from stays as it is, or the steps after it would make no sense.
    ...tasks
      .filter(({ fence }) => fence > 0)
      .map(({ seq, error }) => {
        const fatal = error === null ? undefined : (decodeValue(error) as { step?: string }).step;
        const lastDone = q`select max(d.position) from watchbill.steps d where d.task = ${seq} and d.status = 'done'`;
        return q`
          delete from watchbill.steps where task = ${seq} and (status = 'retrying'
            or (status = 'failed' and (name = ${fatal ?? ""} or position > coalesce((${lastDone}), -1))))`;
      }),
    ...addToHistory(tasks.map(({ seq, fence }) => ({ seq, fence, kind: "retried" }))),
    ...announceWork(tasks),
  ]);
  return retried.length;
}

/** A pause by hand, as against one that a `RetryAfterError` set, lasts until then. */
export const FOR_EVER = Number.MAX_SAFE_INTEGER;

export function* pause(name: string, key: string | undefined): Operation<void> {
  yield* q`
    insert into watchbill.pauses (name, key, until) values (${name}, ${key ?? ""}, ${FOR_EVER})
    on conflict (name, key) do update set until = excluded.until`;
}

export function* resume(name: string, key: string | undefined): Operation<void> {
  yield* together([
    q`delete from watchbill.pauses where name = ${name} and key = ${key ?? ""}`,
    ...announceWork([{ name, key }]),
    ...TOKEN_WRITE,
  ]);
}
