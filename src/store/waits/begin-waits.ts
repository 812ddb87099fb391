import type { Outcome, TupleKeys } from "../contract.js";
import { CLAIM_COLUMNS, claimRow, IS_HELD } from "../queue/fence.js";
import { countUpToCommon, searchKeysOf, toStoredKeys } from "../space/tuple-index.js";
import { table } from "../sql/batch.js";
import { NOW } from "../sql/fragments.js";
import type { Optional } from "../sql/operation.js";
import { q } from "../sql/query.js";
import { toStoredChildren } from "./joins.js";
import { beginRechecks } from "./rechecks.js";

type Suspended = Extract<Outcome, { kind: "suspended" }>;

/** Records what suspending tasks wait for. Run it before the statement that ends their claims. */
export function beginWaits(outcomes: readonly Suspended[]): Optional[] {
  return [beginJoins(outcomes), beginMessageWaits(outcomes), ...beginTupleWaits(outcomes), beginRechecks(outcomes)];
}

function beginJoins(outcomes: readonly Suspended[]): Optional {
  const rows = outcomes.flatMap(({ task, targets }) =>
    targets.flatMap((target) =>
      "children" in target ? { ...claimRow(task), step: target.step, children: toStoredChildren(target.children) } : [],
    ),
  );
  return (
    rows.length > 0 &&
    q`insert into watchbill.waits (task, step, children)
      select r.task, r.step, r.children from ${table(rows, { ...CLAIM_COLUMNS, step: "text", children: "text" })} r
      where ${IS_HELD}`
  );
}

function beginMessageWaits(outcomes: readonly Suspended[]): Optional {
  const rows = outcomes.flatMap(({ task, targets }) =>
    targets.flatMap((target) => ("message" in target ? { ...claimRow(task), ...target } : [])),
  );
  return (
    rows.length > 0 &&
    q`insert into watchbill.waits (task, step, message)
      select r.task, r.step, r.message from ${table(rows, { ...CLAIM_COLUMNS, step: "text", message: "text" })} r
      where ${IS_HELD}`
  );
}

/** Each wait is indexed under one key of its pattern, its anchor: the key that the fewest other waits have. */
function beginTupleWaits(outcomes: readonly Suspended[]): Optional[] {
  const waits = outcomes.flatMap(({ task, targets }) =>
    targets.flatMap((target) => ("pattern" in target ? { task, ...target } : [])),
  );
  if (waits.length === 0) return [];
  const inBatch = countKeys(waits.map(({ pattern }) => pattern));
  const candidates = waits.flatMap(({ task, step, pattern, takes, rejected }) =>
    searchKeysOf(pattern).map((anchor, place) => ({
      ...claimRow(task),
      step,
      pattern: toStoredKeys(pattern),
      takes,
      rejected: rejected.length > 0 ? JSON.stringify(rejected) : null,
      anchor,
      place,
      inBatch: inBatch.get(anchor),
    })),
  );
  const batch = table(candidates, {
    ...CLAIM_COLUMNS,
    step: "text",
    pattern: "text",
    takes: "int",
    rejected: "text",
    anchor: "text",
    place: "int",
    inBatch: "int",
  });
  const stored = countUpToCommon(q`from watchbill.waits w where w.anchor = c.anchor`);
  const tasks = [...new Set(waits.map(({ task }) => task))].map(claimRow);
  return [
    q`insert into watchbill.waits (task, step, anchor, pattern, takes, rejected)
      select r.task, r.step, r.anchor, r.pattern, r.takes, r.rejected from (
        select c.*, row_number() over (partition by c.task, c.held, c.step order by c.in_batch + ${stored}, c.place desc) as choice
        from ${batch} c) r
      where r.choice = 1 and ${IS_HELD}`,
    // A matching tuple may have come since the task last looked.
    q`insert into watchbill.wake_ups (due_at, task) select ${NOW}, r.task from ${table(tasks, CLAIM_COLUMNS)} r`,
  ];
}

function countKeys(patterns: readonly TupleKeys[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const key of patterns.flat()) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}
