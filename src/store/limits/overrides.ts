import type { Allowance, LimitTarget, Throttle } from "../contract.js";
import { type Announced, CHANGED } from "../hints.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { atomically } from "../sql/operation.js";
import { literal, type Operation, type Query, q } from "../sql/query.js";
import { markKeysDirty } from "./dirty-keys.js";

// Claims read the overrides that `setLimit` stores, so no node needs to be told of one. Setting and clearing are confirmed
// writes, because one that arrived after its caller had given up would undo a later one.

/** The stored override as JSON, or null. */
export function overrideOf(scope: LimitTarget["scope"], name: string | Query, key: string | Query = ""): Query {
  return q`(
    select o.allowance from watchbill.limit_overrides o
    where o.scope = ${literal(`'${scope}'`)} and o.name = ${name} and o.key = ${key})`;
}

export const hasOverride = (name: string | Query, key?: string | Query): Query =>
  q`${overrideOf("task", name, key)} is not null`;

/** Whether a claim has read the override that is stored now. Its node may have been frozen since. */
export const isAsRead = (override: Query, read: Query | string | null): Query =>
  q`coalesce(${override}, '') = ${read ?? ""}`;

/** The limits that hold: each is the override's if it has one, and otherwise the code's. */
export function allowanceOf(declared: Allowance, override: string | null, isPadded = false): Allowance {
  const { concurrency = declared.concurrency, throttle = declared.throttle }: Allowance = JSON.parse(override ?? "{}");
  return { concurrency, throttle: throttle && isPadded ? padded(throttle) : throttle };
}

/**
 * Lengthens a throttle's window slightly. The store counts a start at the claim, but the throttled service sees it some
 * milliseconds later, and could otherwise find too many in one window.
 */
const padded = ({ max, perMs }: Throttle): Throttle => ({ max, perMs: perMs + Math.min(50, Math.ceil(perMs / 20)) });

/** With no `allowance`, it removes the override. */
export function* setOverride(target: LimitTarget, allowance: Allowance | undefined): Operation<Announced<void>> {
  const { scope, name, key = "" } = target;
  const write = allowance
    ? q`insert into watchbill.limit_overrides (scope, name, key, allowance)
        values (${scope}, ${name}, ${key}, ${JSON.stringify(allowance)})
        on conflict (scope, name, key) do update set allowance = excluded.allowance`
    : q`delete from watchbill.limit_overrides where scope = ${scope} and name = ${name} and key = ${key}`;
  yield* atomically([write, markKeysDirty([{ name, key }]), ...FORCE_WRITE], "confirmed");
  return { result: undefined, hints: [CHANGED, { kind: scope === "task" ? "work" : "limit", name }] };
}
