import { WatchbillError } from "../../base/errors.js";
import { type EnqueueRequest, MAX_TAGS } from "../contract.js";
import { table } from "../sql/batch.js";
import { isIn, isKey, itemsOf } from "../sql/fragments.js";
import { byDialect, type Operation, type Query, q } from "../sql/query.js";

// A task's tags are a JSON array in its row, and the table `tags` indexes them. A trigger fills that table when a task is
// inserted, by whatever route. Updates call `reindexTags`, because a trigger on updates would slow every claim.

export const toStoredTags = (tags: readonly string[] | undefined): string | undefined =>
  tags?.length ? JSON.stringify(tags) : undefined;

/** The union of two stored lists of tags, either of which may be null. */
export function mergedTags(first: Query, second: Query): Query {
  const union = q`from (select value from ${itemsOf(first, "a")} union select value from ${itemsOf(second, "b")}) merged`;
  return byDialect({
    sqlite: q`(select nullif(json_group_array(value), '[]') ${union})`,
    postgres: q`(select json_agg(value)::text ${union})`,
  });
}

/**
 * Brings the index in line with the rows of these tasks. Lock them first. The insert skips a tag that is there, because another
 * call in the same transaction may have added it since the delete.
 */
export function reindexTags(seqs: readonly number[] | Query): Query[] {
  return [
    q`delete from watchbill.tags where task ${isIn(seqs)}`,
    q`insert into watchbill.tags (tag, task)
      select item.value, t.seq from watchbill.tasks t, ${itemsOf(q`t.tags`, "item")} where t.seq ${isIn(seqs)}
      on conflict do nothing`,
  ];
}

/** Adds to each task the tags of its `origin`. Lock them first. */
export function inheritTags(tasks: readonly { readonly seq: number; readonly origin: number }[]): Query[] {
  const rows = tasks.map(({ seq, origin }) => ({ task: seq, origin }));
  const inherited = q`(select p.tags from watchbill.tasks p where p.seq = r.origin)`;
  return [
    q`update watchbill.tasks as t set tags = ${mergedTags(q`t.tags`, inherited)}
      from ${table(rows, { task: "int", origin: "int" })} r where t.seq ${isKey(q`r.task`)}`,
    ...reindexTags(tasks.map(({ seq }) => seq)),
  ];
}

/** Whether nodes have declared a `tags` option for this name. */
export const hasTagsOption = (name: string | Query): Query =>
  q`(select k.has_tags from watchbill.task_types k where k.name = ${name}) = 1`;

/**
 * The tags that a new child inherits. If a node has yet to add some to the parent, its row is locked. The child then either
 * gets them here, or is in place when that node passes them down.
 */
export function tagsOfParent(seq: number | Query): Query {
  const parent = q`from watchbill.tasks p where p.seq = ${seq}`;
  return q`(select case when p.needs_tags is null then p.tags else (select p.tags ${parent} for update) end ${parent})`;
}

/** Throws if a child's own tags and those of its parent are too many together. Dropping some would hide it from an erasure. */
export function* checkInheritedTags({ name, parent, tasks }: EnqueueRequest): Operation<void> {
  if (!parent || !tasks.some(({ tags }) => tags?.length)) return;
  const [row] = yield* q<{ tags: string | null }>`select tags from watchbill.tasks where seq = ${parent.seq}`;
  const inherited = JSON.parse(row?.tags ?? "[]") as string[];
  if (tasks.every(({ tags = [] }) => new Set([...inherited, ...tags]).size <= MAX_TAGS)) return;
  throw new WatchbillError("INVALID_OPTION", {
    message: `A child named ${JSON.stringify(name)} would have more than ${MAX_TAGS} tags, with the ${inherited.length} that it inherits.`,
    remedy: "Give the child or its parent fewer tags.",
    details: { option: "tags" },
  });
}
