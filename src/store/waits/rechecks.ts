import type { Claim, Outcome } from "../contract.js";
import { type Announced, workHints } from "../hints.js";
import { CLAIM_COLUMNS, claimRow, IS_HELD } from "../queue/fence.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, NOW } from "../sql/fragments.js";
import { atomically, type Optional } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { wake } from "./wake.js";

// A node cannot see a handler's own promises, so it may suspend a task whose handler is still at work. It finds out when
// that copy of the handler goes on, and then wakes the task. If the node ends first, nobody would. So for as long as such
// work could last, the store checks now and then that the node still has its lease, and wakes the task once if not.
// The checks grow further apart, so they cost little, and a deploy's wake-ups are spread out as the suspensions were.

const FIRST_CHECK_MS = 1000;
/** The next check comes when the suspension is this many times as old. */
const GROWTH = 4;
/** A node with no heartbeat for this long may be about to lose its lease, so its checks stay close together. */
const SILENT_MS = 2000;

export function beginRechecks(outcomes: readonly Extract<Outcome, { kind: "suspended" }>[]): Optional {
  const rows = outcomes.flatMap(({ task, recheckForMs: forMs }) =>
    forMs === undefined ? [] : { ...claimRow(task), forMs },
  );
  return (
    rows.length > 0 &&
    q`insert into watchbill.rechecks (task, node, since, due_at, until)
      select r.task, r.holder, ${NOW}, ${NOW} + ${FIRST_CHECK_MS}, ${NOW} + r.for_ms
      from ${table(rows, { ...CLAIM_COLUMNS, forMs: "int" })} r where ${IS_HELD}`
  );
}

const NODE_HAS_LEASE = hasAny(q`from watchbill.nodes n where n.id = r.node and n.evicted is null`);

/** Whether the task `t` was suspended by a node that has since lost its lease. */
export const HAS_LOST_ITS_NODE = hasAny(q`from watchbill.rechecks r where r.task = t.seq and not ${NODE_HAS_LEASE}`);

/** Ends or postpones the due rechecks of tasks whose nodes still have their leases. Lock the tasks first. */
export function postponeRechecks(tasks: Query): Query[] {
  const due = q`r.task ${isIn(tasks)} and r.due_at + 0 <= ${NOW} and ${NODE_HAS_LEASE}`;
  const isSilent = q`(select n.heartbeat_at from watchbill.nodes n where n.id = r.node) < ${NOW} - ${SILENT_MS}`;
  const next = q`since + ${GROWTH} * (${NOW} - since)`;
  return [
    q`delete from watchbill.rechecks as r where ${due} and until <= ${NOW} and not ${isSilent}`,
    q`update watchbill.rechecks as r
      set due_at = case when ${isSilent} then ${NOW} + ${SILENT_MS} when ${next} < until then ${next} else until end
      where ${due}`,
  ];
}

/** Wakes a task that was suspended while its handler was still at work, and keeps that from happening again there. */
export function* resumeEarly({ seq, fence }: Claim, stepsBegun: number): Operation<Announced<void>> {
  const [, woken] = yield* atomically([
    q`update watchbill.tasks set busy_steps = ${stepsBegun} where seq = ${seq} and fence = ${fence}`,
    ...wake([seq], q`t.fence = ${fence}`),
  ]);
  return { result: undefined, hints: workHints(woken) };
}
