import type { NewInput, Repair } from "../contract.js";
import { hasTagsOption, mergedTags, reindexTags, toStoredTags } from "../tags/tags.js";
import { addControls, type Change, isChosenBy, type Target } from "./controls.js";
import { CHANGED } from "../hints.js";
import { markTasksKeysDirty } from "../limits/dirty-keys.js";
import { LAST_KEY_CANCEL } from "../limits/key-cancels.js";
import { lockTasks } from "../queue/fence.js";
import { trimHistory } from "../queue/history.js";
import { hasAny, isIn, itemsOf, NOW } from "../sql/fragments.js";
import { q, type Query } from "../sql/query.js";

const HAS_ENDED = q`t.ended_at + 0 is not null`;

/** Whether the task `t` can be retried in this way. */
export function mayRetry(repair?: Repair): Query {
  if (repair?.from === undefined) return q`t.state || '' in ('dead', 'cancelled')`;
  return q`${HAS_ENDED} and ${hasAny(q`from watchbill.steps s where s.task = t.seq and s.name = ${repair.from}`)}`;
}

/** Gives those of the tasks `t` that match `condition`, and may be retried, a fresh start from where they stopped. */
export function retryTasks(targets: readonly Target[], nonce: number, condition: Query, repair?: Repair): Change {
  const seqs = targets.map(({ seq }) => seq);
  const chosen = q`t.seq ${isIn(seqs)} and ${HAS_ENDED} and ${isChosenBy(nonce)}`;
  const readied = q<{ name: string; seq: number }>`
    update watchbill.tasks as t
    set state = case when scheduled_at > ${NOW} then 'scheduled' else 'waiting' end,
      run_at = case when scheduled_at > ${NOW} then scheduled_at else ${NOW} end,
      retried_fence = case when state = 'dead' then fence else retried_fence end,
      ended_at = null, result = null, error = null, failures = 0, crashes = 0, resuming = 0, pinned = 0, after_key_cancel = ${LAST_KEY_CANCEL}
    where ${chosen} returning name, seq`;
  const queries = [
    ...addControls("retried", seqs, nonce, q`${mayRetry(repair)} and ${condition}`),
    ...(repair?.from === undefined ? [] : forgetStepsFrom(repair.seq, repair.from, chosen)),
    ...(repair?.input ? replaceInput(repair.seq, repair.input, nonce, chosen) : []),
    forgetFailures(chosen),
    markTasksKeysDirty(seqs, chosen),
    readied,
  ];
  return { lock: lockTasks(seqs), queries, readied, hints: [CHANGED] };
}

/** The key follows the input. Tags are only added, because the task's steps and children may still hold the old input's data. */
function replaceInput(seq: number, { stored, derived }: NewInput, nonce: number, chosen: Query): Query[] {
  const hasKeyOption = q`(select k.has_key from watchbill.task_types k where k.name = t.name) = 1`;
  const keyAndTags = derived
    ? q`key = coalesce(${derived.key}, t.key), tags = ${mergedTags(q`t.tags`, q`${toStoredTags(derived.tags) ?? "[]"}`)}, needs_tags = null`
    : q`key = case when ${hasKeyOption} then null else t.key end, needs_tags = case when ${hasTagsOption(q`t.name`)} then ${nonce} end`;
  return [q`update watchbill.tasks as t set input = ${stored}, ${keyAndTags} where ${chosen}`, ...reindexTags([seq])];
}

/** Forgets a step and all that were recorded after it. The new round gives them other idempotency keys when they run again. */
function forgetStepsFrom(seq: number, from: string, chosen: Query): Query[] {
  const forgotten = q`s.task = ${seq} and ${hasAny(q`from watchbill.tasks t where ${chosen}`)}
    and s.position >= (select f.position from watchbill.steps f where f.task = ${seq} and f.name = ${from})`;
  const spawned = q`
    select child.value from (select s.value from watchbill.steps s
      where ${forgotten} and s.kind = 'spawn' and s.status = 'done' limit ${Number.MAX_SAFE_INTEGER}) spawns, ${itemsOf(q`spawns.value`, "child")}`;
  return [
    // The history has no row for a task's being done, and reads that from the task's own row, which is about to change.
    q`insert into watchbill.events (task, fence, kind, step, at, node, started_at)
      select t.seq, t.fence, 'done', '', t.ended_at, t.ran_on, t.started_at from watchbill.tasks t
      where ${chosen} and t.state || '' = 'done' on conflict do nothing`,
    trimHistory(chosen),
    // A forgotten spawn makes new children. Those that were cancelled with the task must then not come back with it too.
    q`update watchbill.tasks set detached = 1 where id ${isIn(spawned)} and parent + 0 = ${seq} and state || '' = 'cancelled'`,
    q`delete from watchbill.steps as s where ${forgotten}`,
    q`update watchbill.tasks as t set round = round + 1, busy_steps = null where ${chosen}`,
  ];
}

/**
 * Gives steps that are backing off fresh retries. If the task died of a step's own error, and no step has succeeded
 * since or is still waiting, the failures after its last success run again. In any other case a failure may have been
 * compensated or have won a race, and the handler's next run decides.
 */
function forgetFailures(chosen: Query): Query {
  const steps = q`from watchbill.steps s where s.task = t.seq`;
  const lastSuccess = q`coalesce((select max(s.position) ${steps} and s.status = 'done' and s.failures = 0), -1)`;
  const lastFatal = q`(select max(s.position) ${steps} and s.status = 'failed' and s.value = t.error)`;
  // For each task, the position after which its failures run again, or null.
  const runAgainAfter = q`(
    select case when ${lastFatal} > ${lastSuccess} and not ${hasAny(q`${steps} and s.status = 'waiting'`)} then ${lastSuccess} end
    from watchbill.tasks t where t.seq = old.task)`;
  return q`
    delete from watchbill.steps as old
    where task ${isIn(q`select t.seq from watchbill.tasks t where ${chosen} and t.fence > 0`)} and (status = 'retrying'
      or ((status = 'failed' or (status = 'done' and failures > 0)) and position > ${runAgainAfter}))`;
}
