import type { Hint } from "../hints.js";
import type { Optional } from "../sql/operation.js";
import { hasAny, isIn, NOW } from "../sql/fragments.js";
import { type Operation, type Query, q } from "../sql/query.js";

// Each cancel, retry and reschedule leaves a row in `controls`, with the nonce of its call, for every task that it changes. Repeated
// after a lost reply, the call counts those tasks again and leaves them alone: by then a retried task may have died once
// more, or been cancelled by somebody else.

export type ControlKind = "cancelled" | "retried";

export interface Target {
  readonly seq: number;
  readonly parent: number | null;
}

/** How many of a task's latest controls are kept. */
const CONTROLS_KEPT = 100;

const latest = (column: Query, task = q`t.seq`): Query =>
  q`(select ${column} from watchbill.controls c where c.task = ${task} order by c.position desc limit 1)`;

/** The nonce of the latest control of the task `t`. */
export const LATEST_NONCE = latest(q`c.nonce`);

/** Whether the task `t` is cancelled, and a retry of its parent is on its way to it. Such a task does not count as ended. */
export const AWAITS_RETRY = q`(t.state || '' = 'cancelled' and t.detached = 0 and ${hasAny(q`
  from watchbill.cascades p where p.task = t.parent and p.kind = 'retried' and p.after_child < t.seq and p.undoes = ${LATEST_NONCE}`)})`;

export const wasChangedBy = (nonce: number): Query =>
  hasAny(q`from watchbill.controls c where c.task = t.seq and c.nonce = ${nonce}`);

/** Whether this call left the latest control of the task `t`, and the task has not been claimed since. */
export const isChosenBy = (nonce: number): Query => latest(q`c.nonce = ${nonce} and c.fence = t.fence`);

/** Adds a control for each task `t` that matches `condition`, unless this call has changed it before. Lock the tasks first. */
export function addControls(
  kind: ControlKind | "rescheduled",
  seqs: readonly number[],
  nonce: number,
  condition: Query,
): Query[] {
  return [
    q`insert into watchbill.controls (task, position, kind, nonce, fence, at)
      select t.seq, coalesce(${latest(q`c.position`)}, 0) + 1, ${kind}, ${nonce}, t.fence, ${NOW}
      from watchbill.tasks t where t.seq ${isIn(seqs)} and ${condition} and not ${wasChangedBy(nonce)}`,
    q`delete from watchbill.controls as old
      where task ${isIn(seqs)} and position <= ${latest(q`c.position`, q`old.task`)} - ${CONTROLS_KEPT}`,
  ];
}

export function countChanged(seqs: readonly number[], nonce: number): Query<{ tasks: number }> {
  return q`select count(*) as tasks from watchbill.tasks t where t.seq ${isIn(seqs)} and ${wasChangedBy(nonce)}`;
}

export function* findTargets(ids: readonly string[]): Operation<Target[]> {
  return yield* q<Target>`select seq, parent from watchbill.tasks where id ${isIn(ids)}`;
}

/** The statements of a cancel or a retry, for one round trip. */
export interface Change {
  /** Goes first. */
  readonly lock: Query;
  readonly queries: readonly Optional[];
  /** The one of `queries` that returns the tasks which it made ready. */
  readonly readied: Optional<{ readonly name: string; readonly seq: number }>;
  readonly hints: readonly Hint[];
}
