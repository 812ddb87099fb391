import { addCascades, continueCascade } from "../admin/cascades.js";
import { listTasks } from "../admin/list.js";
import { TASK_STATES, type TagAssignment, type TaskType, type UntaggedTask, type UntaggedTasks } from "../contract.js";
import { type Announced, CHANGED } from "../hints.js";
import { inState } from "../monitoring/statistics.js";
import { lockTasks } from "../queue/fence.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, isKey } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { mergedTags, reindexTags, toStoredTags } from "./tags.js";

// Only a process that has a task's definition can apply its `tags` option. A task that was enqueued without the definition
// is marked with `needs_tags`, and a node adds its tags soon after. Tasks that are older than the option are marked in
// pieces, and then go the same way.

const AT_ONCE = { tasks: 500, bytes: 4_000_000 } as const;

const marked = (name: string | Query): Query =>
  q`from watchbill.tasks t where t.name ${isKey(q`${name}`)} and t.needs_tags is not null`;

/** A task of a later version is left to a node that understands its input. */
export function* readUntagged({ name, version }: TaskType): Operation<UntaggedTasks> {
  // A caller's open transaction may have locked a task by coalescing into it.
  const isFree = q`(t.coalesce_key is null or (select 1 from watchbill.tasks l where l.seq = t.seq for update skip locked) = 1)`;
  const [tasks, [older]] = yield* atomically([
    q<UntaggedTask>`
      select seq, mark, (select t.input from watchbill.tasks t where t.seq = sized.seq) as input from (
        select seq, mark, sum(bytes) over (order by seq) - bytes as bytes_before from (
          select seq, needs_tags as mark, octet_length(input) as bytes ${marked(name)} and t.version <= ${version} and ${isFree}
          order by t.name, t.seq limit ${AT_ONCE.tasks}) front) sized
      where bytes_before < ${AT_ONCE.bytes}`,
    readOlder(name),
  ]);
  return { tasks, hasOlderTasks: older !== undefined };
}

const HAS_OLDER_TASKS = q`has_tags = 1 and coalesce(untagged_before, 1) > 0`;

const readOlder = (name: string): Query<{ seq: number | null }> =>
  q`select untagged_before as seq from watchbill.task_types where name = ${name} and ${HAS_OLDER_TASKS}`;

/** Marks the next piece of the tasks that may be older than their name's `tags` option. */
export function* markOlderTasks(name: string): Operation<Announced<void>> {
  const [older] = yield* readOlder(name);
  if (!older) return { result: undefined, hints: [] };
  const beforeSeq = older.seq ?? undefined;
  const request = { name, beforeSeq, order: "newest", limit: AT_ONCE.tasks, after: undefined, values: [] } as const;
  const { tasks, next } = yield* listTasks(request);
  const seqs = tasks.map(({ seq }) => seq);
  yield* atomically([
    lockTasks(seqs),
    q`update watchbill.tasks set needs_tags = coalesce(needs_tags, 0) where seq ${isIn(seqs)}`,
    q`update watchbill.task_types set untagged_before = ${next?.seq ?? 0}
      where name = ${name} and has_tags = 1 and coalesce(untagged_before, -1) = ${beforeSeq ?? -1}`,
  ]);
  return { result: undefined, hints: [CHANGED] };
}

/** Adds tags to tasks whose inputs are still those that were read, and to their descendants. Returns true if none remain. */
export function* assignTags(assignments: readonly TagAssignment[], nonce: number): Operation<Announced<boolean>> {
  const rows = assignments.map(({ seq, mark, tags }) => ({ task: seq, mark, added: toStoredTags(tags) }));
  const seqs = assignments.map(({ seq }) => seq);
  yield* atomically([
    lockTasks(seqs),
    q`update watchbill.tasks as t set tags = ${mergedTags(q`t.tags`, q`r.added`)}, needs_tags = null
      from ${table(rows, { task: "int", mark: "int", added: "text" })} r
      where t.seq ${isKey(q`r.task`)} and t.needs_tags + 0 = r.mark`,
    ...reindexTags(seqs),
    addCascades("tagged", seqs, nonce, q`t.tags is not null`),
  ]);
  const { result, hints } = yield* continueCascade(nonce);
  return { result, hints: [CHANGED, ...hints] };
}

/** How far nodes have got with the names whose tasks below `beforeSeq` still lack tags. It is empty if there are none. */
export function* readTaggingProgress(beforeSeq: number): Operation<{ name: string; position: string }[]> {
  const first = q`${marked(q`k.name`)} and t.seq < ${beforeSeq} order by t.name, t.seq`;
  const hasTasks = TASK_STATES.map((state) => hasAny(q`${inState(state)} and name = k.name`)).reduce(
    (a, b) => q`${a} or ${b}`,
  );
  return yield* q<{ name: string; position: string }>`
    select name, coalesce(untagged_before, -1) || ' ' || coalesce((select t.seq ${first} limit 1), 0) as position
    from watchbill.task_types k where has_tags = 1 and ((${HAS_OLDER_TASKS} and (${hasTasks})) or ${hasAny(first)}) order by name`;
}
