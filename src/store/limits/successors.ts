import type { SuccessorRequest } from "../contract.js";
import { holdsLease } from "../leases/leases.js";
import { CLAIM_COLUMNS, claimRow, IS_HELD } from "../queue/fence.js";
import { mayPrefetch, take, type TakenRow } from "../queue/take.js";
import { table } from "../sql/batch.js";
import { ADDRESS, hasAny, isIn } from "../sql/fragments.js";
import { byDialect, type Query, q } from "../sql/query.js";
import { hasOpenQueues, hasQueuesToOpen, isInKeyQueue, isOfKey } from "./key-queues.js";
import { hasOverride } from "./overrides.js";
import { isPaused } from "./pauses.js";
import { unkeyedTasks } from "./unkeyed.js";

// When a key runs one task at a time, the commit that ends one task can claim the next. That takes one round trip for each
// task in place of three, and touches no key queue. It is done only while no other key is waiting for its turn.
//
// It needs no lock on the name. No other claim ever sees the key idle, so none can choose a task of it.

/** Most names have no key that is paused or overridden, which one look-up shows for a whole batch. */
const hasKeyControls = (name: string): Query => q`(
  ${hasAny(q`from watchbill.pauses where name = ${name}`)}
  or ${hasAny(q`from watchbill.limit_overrides where scope = 'task' and name = ${name}`)})`;

/** Run it before the statement that ends the tasks' claims. */
export function takeSuccessors({ name, version, of }: SuccessorRequest, owner: string): Query<TakenRow> {
  const rows = of.map((task) => ({ ...claimRow(task), ofKey: task.key }));
  // The states sort as running, scheduled, waiting. So the first task is a waiting one only if no other holds the key.
  const first = q`
    select case when t.state = 'waiting' then t.${ADDRESS} end from watchbill.tasks t
    where ${isOfKey(name, q`r.of_key`)} and t.seq <> r.task order by t.name, t.state, t.seq limit 1`;
  const isOnlyTurn = q`not ${hasOpenQueues(name)} and not ${hasQueuesToOpen(name)} and not ${hasAny(unkeyedTasks(name))}`;
  const firsts = q`
    select (${first}) from ${table(rows, { ...CLAIM_COLUMNS, ofKey: "text" })} r
    where ${isOnlyTurn} and not ${isPaused(name)} and not ${hasOverride(name)} and ${holdsLease(owner)}
      and (not ${hasKeyControls(name)} or (not ${isPaused(name, q`r.of_key`)} and not ${hasOverride(name, q`r.of_key`)}))
      and ${IS_HELD}`;
  const unlocked = q`
    select ${ADDRESS} from watchbill.tasks t where ${ADDRESS} ${isIn(firsts)} and t.state || '' = 'waiting' and t.fence = 0
      and t.version <= ${version} and ${mayPrefetch(q`t`)} for update skip locked`;
  const taking = take(owner, q`${ADDRESS} ${isIn(unlocked)}`, { isPrefetched: q`1` });
  const marking = markKeysUnless({ name, of }, q`r.key in (select key from taken)`);
  return byDialect({
    sqlite: taking,
    postgres: q`with taken as (${taking}), marked as (${marking}) select * from taken`,
  });
}

/**
 * Marks the keys that have no successor, which on PostgreSQL `takeSuccessors` has done. Run it after the statement that
 * ends the tasks' claims.
 */
export function markIdleKeysDirty(request: SuccessorRequest): Query {
  const isRunning = hasAny(q`from watchbill.tasks t where ${isInKeyQueue(request.name, q`r.key`, "running")}`);
  return byDialect({ sqlite: markKeysUnless(request, isRunning) });
}

function markKeysUnless({ name, of }: Pick<SuccessorRequest, "name" | "of">, hasSuccessor: Query): Query {
  return q`
    insert into watchbill.dirty_keys (name, key)
    select ${name}, r.key from ${table(of, { key: "text" })} r where not (${hasSuccessor})`;
}
