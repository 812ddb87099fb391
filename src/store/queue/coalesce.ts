import type { NewTask } from "../contract.js";
import { LAST_KEY_CANCEL } from "../limits/key-cancels.js";
import { table } from "../sql/batch.js";
import { type Query, q } from "../sql/query.js";
import { reindexTags } from "../tags/tags.js";

// At most one task of a name waits under a coalescing key, and a later enqueue with that key is merged into it. A debounced
// enqueue differs only in what becomes of the task's time. A claim clears the key, so the next enqueue makes a new task.

/**
 * Whether `task` may join the statement that begins with `first`. One statement cannot update a row twice, so tasks with one
 * key are folded beforehand. That needs them to be timed alike, because only the store can compare a time with a delay.
 */
export function mayShareStatement(task: NewTask, first: NewTask, byKey: ReadonlyMap<string, NewTask>): boolean {
  if (task.coalesce === undefined || first.coalesce === undefined) return task.coalesce === first.coalesce;
  const earlier = byKey.get(task.coalesce) ?? task;
  return task.maxWaitMs === first.maxWaitMs && task.delayMs === earlier.delayMs && task.at === earlier.at;
}

/** One task for each key, which is what enqueueing them one after another would leave. */
export function foldByKey(tasks: readonly NewTask[]): NewTask[] {
  const folded = new Map<string | undefined, NewTask>();
  for (const task of tasks) {
    const { id, nonce, priority, tags } = folded.get(task.coalesce) ?? task;
    const kept = { id, nonce, priority: Math.max(priority, task.priority), tags: task.tags ?? tags };
    folded.set(task.coalesce, { ...task, ...kept });
  }
  return [...folded.values()];
}

const lesser = (a: Query, b: Query): Query => q`case when ${a} < ${b} then ${a} else ${b} end`;

const EARLIER_TIME = q`
  scheduled_at = ${lesser(q`excluded.scheduled_at`, q`t.scheduled_at`)}, run_at = ${lesser(q`excluded.run_at`, q`t.run_at`)},
  state = case when excluded.state = 'waiting' then 'waiting' else t.state end`;

function restartedWait(maxWaitMs: number): Query {
  const due = lesser(q`excluded.run_at`, q`t.created_at + ${maxWaitMs}`);
  return q`scheduled_at = ${due}, run_at = ${due}, state = case when ${due} > excluded.created_at then 'scheduled' else 'waiting' end`;
}

/**
 * The `on conflict` clause. The waiting task takes the latest input and the higher priority. Its tags describe its input, so
 * they are replaced too, unless the call brings none.
 */
export function mergeIntoWaiting(maxWaitMs: number | undefined): Query {
  return q`
    (name, coalesce_key) where coalesce_key is not null
    do update set input = excluded.input, version = excluded.version, key = excluded.key, meta = excluded.meta,
      trace_context = excluded.trace_context, rank = ${lesser(q`excluded.rank`, q`t.rank`)},
      ${maxWaitMs === undefined ? EARLIER_TIME : restartedWait(maxWaitMs)},
      tags = case when excluded.needs_tags is null then coalesce(excluded.tags, t.tags) else excluded.tags end,
      needs_tags = excluded.needs_tags, after_key_cancel = ${LAST_KEY_CANCEL}`;
}

/** Indexes the tags that a chunk has given to tasks which were waiting already. */
export function reindexMerged(name: string, chunk: readonly NewTask[]): Query[] {
  const tagged = chunk.flatMap(({ coalesce, tags }) => (coalesce !== undefined && tags ? { key: coalesce } : []));
  if (tagged.length === 0) return [];
  return reindexTags(q`
    select (select w.seq from watchbill.tasks w where w.name = ${name} and w.coalesce_key = r.key)
    from ${table(tagged, { key: "text" })} r`);
}
