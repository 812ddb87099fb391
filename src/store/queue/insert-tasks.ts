import type { EnqueueRequest, NewTask } from "../contract.js";
import { table } from "../sql/batch.js";
import { NOW } from "../sql/fragments.js";
import { type Query, q } from "../sql/query.js";
import { hasTagsOption, mergedTags, tagsOfParent, toStoredTags } from "../tags/tags.js";
import { foldByKey, mayShareStatement, mergeIntoWaiting } from "./coalesce.js";

/** A caller's driver may give large integers as text. */
export interface InsertedRow {
  readonly id: string;
  readonly seq: number | string;
  readonly coalesceKey?: string;
  readonly transactionId?: string;
}

const CHUNK_TASKS = 5000;
const CHUNK_CHARACTERS = 4_000_000;

/** Splits tasks, in order, into what one statement may insert. */
export function chunksOf(tasks: readonly NewTask[]): NewTask[][] {
  const chunks: NewTask[][] = [];
  const byCoalesceKey = new Map<string, NewTask>();
  let open: NewTask[] | undefined;
  let characters = 0;
  for (const task of tasks) {
    if (!open || !mayShareStatement(task, open[0] as NewTask, byCoalesceKey)) {
      chunks.push((open = []));
      byCoalesceKey.clear();
      characters = 0;
    }
    open.push(task);
    if (task.coalesce !== undefined) byCoalesceKey.set(task.coalesce, task);
    characters += task.input.length + (task.meta?.length ?? 0) + (task.tags?.join().length ?? 0);
    if (open.length === CHUNK_TASKS || characters >= CHUNK_CHARACTERS) open = undefined;
  }
  return chunks;
}

export const isTimed = (task: NewTask): boolean => task.delayMs !== undefined || task.at !== undefined;

/** The version that tasks get when their enqueuer has no definition: the one that nodes last declared. */
export const declaredVersion = (name: string | Query): Query =>
  q`coalesce((select k.version from watchbill.task_types k where k.name = ${name}), 1)`;

/**
 * Inserts one chunk if `condition` holds, and returns the rows that it wrote. For a coalescing task that is the task which
 * has its input.
 */
export function insertTasks(
  request: EnqueueRequest,
  chunk: readonly NewTask[],
  condition = q`true`,
  alsoReturning = q``,
): Query<InsertedRow> {
  const { name, version, parent, hasDefinition } = request;
  const origin = {
    name: q`${name}`,
    version: version === undefined ? declaredVersion(name) : q`${version}`,
    parent: parent && q`${parent.seq}`,
    detached: q`${parent?.detached ?? false}`,
    lacksDefinition: hasDefinition ? undefined : q`true`,
    columns: {},
  };
  return insert(chunk, origin, condition, alsoReturning);
}

/** Inserts the tasks of several requests, none of which coalesces. `condition` sees each task's name as `r.name`. */
export function insertTasksOfEach(requests: readonly EnqueueRequest[], condition: Query): Query<InsertedRow> {
  const rows = requests.flatMap(({ name, version, parent, hasDefinition, tasks }) =>
    tasks.map((task) => ({
      name,
      version,
      parent: parent?.seq,
      detached: parent?.detached ?? false,
      hasDefinition,
      ...task,
    })),
  );
  const origin = {
    name: q`r.name`,
    version: q`coalesce(r.version, ${declaredVersion(q`r.name`)})`,
    parent: requests.some(({ parent }) => parent) ? q`r.parent` : undefined,
    detached: q`r.detached`,
    lacksDefinition: q`coalesce(r.has_definition, 0) = 0`,
    columns: { name: "text", version: "int", parent: "int", detached: "int", hasDefinition: "int" } as const,
  };
  return insert(rows, origin, condition, q``);
}

/** What a request says of all its tasks, as values or as further `columns` of the batch `r`. */
interface Origin {
  readonly name: Query;
  readonly version: Query;
  readonly parent: Query | undefined;
  readonly detached: Query;
  readonly lacksDefinition: Query | undefined;
  readonly columns: object;
}

function insert(chunk: readonly NewTask[], origin: Origin, condition: Query, alsoReturning: Query): Query<InsertedRow> {
  const { name, parent, lacksDefinition } = origin;
  const coalesces = chunk[0]?.coalesce !== undefined;
  const tasks = coalesces ? foldByKey(chunk) : chunk;
  const timed = tasks.some(isTimed);
  const annotated = tasks.some((task) => (task.key ?? task.meta ?? task.trace) !== undefined);
  const tagged = tasks.some((task) => task.tags !== undefined);
  const rows: readonly (NewTask & { storedTags?: string | undefined; coalesceKey?: string | undefined })[] =
    tagged || coalesces
      ? tasks.map((task) => ({ ...task, storedTags: toStoredTags(task.tags), coalesceKey: task.coalesce }))
      : tasks;
  // Most batches use none of the optional columns, and need not pay for sending them.
  const batch = table(rows, {
    id: "text",
    nonce: "int",
    priority: "int",
    input: "text",
    ...origin.columns,
    ...(timed && { delayMs: "int", at: "int" }),
    ...(annotated && { key: "text", meta: "text", trace: "text" }),
    ...(tagged && { storedTags: "text" }),
    ...(coalesces && { coalesceKey: "text" }),
  });
  // The clock is read once, because on PostgreSQL each reading may give another time.
  const due = timed ? q`coalesce(r.at, clock.now + coalesce(r.delay_ms, 0))` : q`clock.now`;
  const state = timed
    ? q`case when r.at > clock.now or r.delay_ms > 0 then 'scheduled' else 'waiting' end`
    : q`'waiting'`;
  const [own, inherited] = [tagged ? q`r.stored_tags` : undefined, parent && tagsOfParent(parent)];
  const tags = own && inherited ? mergedTags(own, inherited) : (own ?? inherited);
  const needsTags = lacksDefinition && q`case when ${lacksDefinition} and ${hasTagsOption(name)} then r.nonce end`;
  const onConflict = coalesces
    ? q`${mergeIntoWaiting(chunk[0]?.maxWaitMs)} returning id, seq, coalesce_key`
    : q`(id) do nothing returning id, seq`;
  return q`
    insert into watchbill.tasks as t (id, nonce, rank, input, key, meta, trace_context, name, version, state,
      created_at, scheduled_at, run_at, coalesce_key, parent, detached, tags, needs_tags)
    select r.id, r.nonce, -r.priority, r.input, ${annotated ? q`r.key, r.meta, r.trace` : q`null, null, null`}, ${name},
      ${origin.version}, ${state}, clock.now, ${due}, ${due},
      ${coalesces ? q`r.coalesce_key` : null}, ${parent}, ${origin.detached}, ${tags}, ${needsTags}
    from ${batch} r, (select ${NOW} as now) clock where ${condition}
    on conflict ${onConflict} ${alsoReturning}`;
}
