import { groupBy } from "../../base/group-by.js";
import {
  type Ending,
  type EventRow,
  TASK_VALUES,
  type TaskDetail,
  type TaskIdentity,
  type TaskRow,
  type TaskValue,
} from "../contract.js";
import { findQueueObstacle } from "../limits/obstacles.js";
import { RECORDED_GROUNDS } from "../monitoring/frozen-nodes.js";
import { flag, hasAny, isIn } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { literal, type Operation, q, type Query } from "../sql/query.js";
import { AWAITS_RETRY } from "./controls.js";

/** The columns of a `TaskRow`, from the table `t`. Values that are not asked for are null. */
export function taskColumns(values: readonly TaskValue[]): Query {
  const loaded = TASK_VALUES.map((column) => (values.includes(column) ? column : `null as ${column}`));
  return q`
    seq, id, name, state, key, tags, -rank as priority, version, attempts, crashes, fence, ran_on, created_at,
    run_at, started_at, ended_at, ${literal(loaded.join(", "))},
    (select p.id from watchbill.tasks p where p.seq = t.parent) as parent_id,
    (select s.name from watchbill.steps s where s.task = t.seq and (s.status <> 'waiting' or t.state <> 'done')
      order by s.status = 'done', s.position desc limit 1) as step`;
}

/**
 * A failed step comes with its whole error, and a waiting one with what it waits for.
 * Of a step's result, only the first `previewLength` characters are loaded.
 */
export function* readTask(id: string, previewLength = 0): Operation<TaskDetail | undefined> {
  const seq = q`(select seq from watchbill.tasks where id = ${id})`;
  const preview = previewLength > 0 ? q`substr(value, 1, cast(${previewLength} as integer))` : null;
  const [[task], steps, events, controls] = yield* atomically([
    q<TaskRow>`select ${taskColumns(TASK_VALUES)} from watchbill.tasks t where id = ${id}`,
    q<TaskDetail["steps"][number]>`
      select name, kind, status, failures, position, wake_at, fence, at, node,
        case status when 'failed' then value when 'waiting' then value when 'done' then ${preview} end as value
      from watchbill.steps where task = ${seq} order by position`,
    q<EventRow>`
      select kind, fence, step, at, node, started_at, ${RECORDED_GROUNDS} as grounds, error from watchbill.events e where task = ${seq}`,
    q<
      TaskDetail["controls"][number]
    >`select kind, fence, at from watchbill.controls where task = ${seq} order by position`,
  ]);
  const obstacle = task?.state === "waiting" ? yield* findQueueObstacle(task) : undefined;
  return task && { task, steps, events, controls, obstacle };
}

export function* identifyTask(id: string, step: string | undefined): Operation<TaskIdentity | undefined> {
  const hasStep = hasAny(q`from watchbill.steps s where s.task = t.seq and s.name = ${step}`);
  const [task] =
    yield* q<TaskIdentity>`select seq, name, ${flag(hasStep)} as has_step from watchbill.tasks t where id = ${id}`;
  return task;
}

/** The state of each of the tasks that exists. */
export function* readStates(ids: readonly string[]): Operation<Pick<Ending, "id" | "state">[]> {
  return yield* q<Pick<Ending, "id" | "state">>`select id, state from watchbill.tasks where id ${isIn(ids)}`;
}

/** Answers many callers with one statement for each `maxBytes`. */
export function* readEndingsOfEach(
  requests: readonly { readonly ids: readonly string[]; readonly maxBytes: number | undefined }[],
): Operation<Ending[][]> {
  const groups = [...groupBy(requests, ({ maxBytes }) => maxBytes)];
  const rows = yield* atomically(
    groups.map(([maxBytes, group]) =>
      readEndings(
        group.flatMap(({ ids }) => ids),
        maxBytes,
      ),
    ),
  );
  const found = new Map(
    groups.map(([maxBytes], index) => [maxBytes, new Map(rows[index]?.map((row) => [row.id, row]))]),
  );
  return requests.map(({ ids, maxBytes }) => [...new Set(ids)].flatMap((id) => found.get(maxBytes)?.get(id) ?? []));
}

/** The state of each task that exists, with the result or error of those that have ended. */
function readEndings(ids: readonly string[], maxBytes = Number.MAX_SAFE_INTEGER): Query<Ending> {
  const bytes = q`coalesce(case state when 'done' then octet_length(result) when 'dead' then octet_length(error) end, 0)`;
  return q`
    select id, name, case when ${AWAITS_RETRY} then 'waiting' else state end as state, parent,
      case when not ${AWAITS_RETRY} then ended_at end as ended_at, ${bytes} as bytes,
      case when ${bytes} <= ${maxBytes} then case state when 'done' then result when 'dead' then error end end as value
    from watchbill.tasks t where id ${isIn(ids)}`;
}
