import type { Claim } from "../contract.js";
import { isIn, isKey } from "../sql/fragments.js";
import { byDialect, type Query, q } from "../sql/query.js";

// Every write by a worker names its claim, and takes effect only if the task's row still shows that claim.

/** A claim's columns in a batch. They differ from those of `tasks`, because SQLite's `returning` cannot qualify a name. */
export const CLAIM_COLUMNS = { task: "int", holder: "text", held: "int" } as const;
export const claimRow = ({ seq, owner, fence }: Claim) => ({ task: seq, holder: owner, held: fence });

/** Joins a batch `r` of claims to the tasks `t` that they still hold. */
export const JOIN_HELD = q`t.seq ${isKey(q`r.task`)} and t.owner = r.holder and t.fence = r.held`;

/** The fence of the claim `r`, or null if the claim is stale. It locks the task's row, so the answer holds until the commit. */
export const HELD_FENCE = q`
  (select t.fence from watchbill.tasks t where t.seq = r.task and t.owner = r.holder and t.fence = r.held for update)`;
export const IS_HELD = q`${HELD_FENCE} is not null`;

/** Locks tasks in the order of their `seq`, so that two transactions which both begin with this cannot deadlock. */
export function lockTasks(seqs: readonly number[]): Query {
  return byDialect({
    postgres: q`select count(*) from (select 1 from watchbill.tasks where seq ${isIn(seqs)} order by seq for update) locked`,
  });
}
