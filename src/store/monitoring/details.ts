import type { RunTime, TaskRow } from "../contract.js";
import { isIn, NOW } from "../sql/fragments.js";
import { type Operation, q } from "../sql/query.js";

// Small reads by key, for what the dashboard shows of single tasks and tuples.

/** How long each task has been held by nodes, over the claims that its history covers. */
export function* readRunTimes(seqs: readonly number[]): Operation<RunTime[]> {
  // A claim may have several events. One that is still held, or that ended as done, has none for its end.
  return yield* q<RunTime>`
    select seq, cast(sum(ms) as bigint) as run_ms from (
      select seq, max(ms) as ms from (
        select task as seq, fence, at - started_at as ms from watchbill.events where task ${isIn(seqs)} and started_at is not null
        union all select seq, fence, coalesce(ended_at, ${NOW}) - started_at from watchbill.tasks
        where seq ${isIn(seqs)} and state || '' in ('done', 'running') and started_at is not null) ends
      group by seq, fence) claims
    group by seq`;
}

export function* identifyTasks(seqs: readonly number[]): Operation<Pick<TaskRow, "seq" | "id" | "state">[]> {
  return yield* q<
    Pick<TaskRow, "seq" | "id" | "state">
  >`select seq, id, state from watchbill.tasks where seq ${isIn(seqs)}`;
}

export function* readStepValue(id: string, step: string): Operation<string | null | undefined> {
  const [row] = yield* q<{ value: string | null }>`
    select value from watchbill.steps where task = (select seq from watchbill.tasks where id = ${id}) and name = ${step}`;
  return row?.value;
}

export function* readTupleBody(seq: number): Operation<string | undefined> {
  const [row] = yield* q<{ body: string }>`select body from watchbill.tuples where seq = ${seq}`;
  return row?.body;
}
