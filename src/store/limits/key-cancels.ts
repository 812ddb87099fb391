import { hasTag, seqOf } from "../admin/filters.js";
import type { ListFilter } from "../contract.js";
import { namesIn } from "../monitoring/statistics.js";
import { table } from "../sql/batch.js";
import { advisoryLock, hasAny, isKey, NOW } from "../sql/fragments.js";
import { IS_PLAIN } from "../sql/indexes.js";
import { atomically } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";

// A task that is enqueued by name has no key until a node works it out. So a cancel by key also leaves a row here, and
// the node cancels the task when it turns out to have that key.

/** A task that is retried, or given a newer input, notes this, so that the cancels up to now pass it by. */
export const LAST_KEY_CANCEL = q`(select seq from watchbill.key_cancels order by seq desc limit 1)`;

const LAST_TASK = q`coalesce((select seq from watchbill.tasks order by seq desc limit 1), 0)`;

/** Both sides take this lock, so a task gets its key either before a cancel lists the key's tasks, or after its row is here. */
export const lockKeyCancels = (name: string): Query => advisoryLock(`key cancels ${name}`);

function hasUnkeyed(name: Query, lastTask: Query): Query {
  const rows = q`from watchbill.tasks t where t.name = ${name} and t.seq + 0 <= ${lastTask}`;
  return q`(${hasAny(q`${rows} and state = 'waiting' and ${IS_PLAIN}`)} or ${hasAny(q`${rows} and state = 'scheduled' and t.key is null`)})`;
}

export function* cancelUnkeyed(filter: ListFilter & { readonly key: string }, nonce: number): Operation<void> {
  const { name, key, state, tag, parent, since, until, beforeSeq } = filter;
  if (state !== undefined && state !== "waiting" && state !== "scheduled") return;
  const found =
    name === undefined ? yield* atomically([namesIn("waiting"), namesIn("scheduled")]) : [[{ value: name }]];
  const names = [...new Set(found.flat().map(({ value }) => value))].sort();
  if (names.length === 0) return;
  const batch = table(
    names.map((each) => ({ name: each })),
    { name: "text" },
  );
  const lastTask = beforeSeq === undefined ? LAST_TASK : q`${beforeSeq - 1}`;
  const parentSeq = parent === undefined ? null : q`coalesce(${seqOf(parent)}, 0)`;
  yield* atomically([
    ...names.map(lockKeyCancels),
    q`insert into watchbill.key_cancels (name, key, state, last_task, nonce, at, tag, parent, since, until)
      select r.name, ${key}, ${state}, ${lastTask}, ${nonce}, ${NOW}, ${tag}, ${parentSeq}, ${since}, ${until} from ${batch} r
      where coalesce((select k.has_key from watchbill.task_types k where k.name = r.name), 1) = 1
        and not ${hasAny(q`from watchbill.key_cancels c where c.name = r.name and c.key = ${key} and c.nonce = ${nonce}`)}
        and ${hasUnkeyed(q`r.name`, lastTask)}`,
  ]);
}

/** The nonce of a cancel by key that came before the task `t` was found to have `key`, or null. */
export function cancelOfKey(key: Query): Query {
  return q`(
    select c.nonce from watchbill.key_cancels c
    where c.name = t.name and c.key ${isKey(key)} and t.seq <= c.last_task and c.seq > coalesce(t.after_key_cancel, 0)
      and coalesce(c.state = case when t.scheduled_at > c.at then 'scheduled' else 'waiting' end, true)
      and (c.tag is null or ${hasTag(q`c.tag`)}) and (c.parent is null or c.parent = t.parent)
      and coalesce(t.created_at >= c.since, true) and coalesce(t.created_at < c.until, true)
    limit 1)`;
}

export const PRUNE_KEY_CANCELS = q`
  delete from watchbill.key_cancels as c where not ${hasUnkeyed(q`c.name`, q`c.last_task`)}`;
