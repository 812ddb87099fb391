import { checkOptions, invalidOption, label } from "../base/options.js";
import { definitionOf, isTask } from "../definitions/definition.js";
import { isLimit, type Limit, type LimitOptions, toAllowance } from "../definitions/limit.js";
import type { TaskRef } from "../definitions/task-ref.js";
import type { StoreAccess } from "../store/access.js";
import type { LimitTarget } from "../store/contract.js";

export interface LimitOverride extends LimitOptions {
  /** Applies the override to one key of a task, in place of its `concurrencyPerKey` and `throttlePerKey`. */
  key?: string;
}

export interface LimitControls {
  /**
   * Overrides the limits of a task, of one of its keys, or of a shared limit. It takes effect within a second, outlasts
   * deploys, and replaces any earlier override of the same thing. An option that is left out keeps the code's value.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * await client.setLimit("sync", { key: "customer-17", throttle: { max: 5, per: "1s" } });
   * ```
   */
  setLimit(target: TaskRef | Limit | string, override: LimitOverride): Promise<void>;
  /**
   * Removes what `setLimit` stored, so that the limits in the code hold again.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * await client.clearLimit("sync", { key: "customer-17" });
   * ```
   */
  clearLimit(target: TaskRef | Limit | string, options?: Pick<LimitOverride, "key">): Promise<void>;
}

export function createLimitControls(access: StoreAccess): LimitControls {
  const { store } = access;
  return {
    async setLimit(target, override) {
      checkOptions("setLimit", override, { key: "value", concurrency: "value", throttle: "value" });
      const [checked, allowance] = [toTarget(target, override.key), toAllowance(override)];
      await access.write(() => store.setOverride(checked, allowance));
    },
    async clearLimit(target, options = {}) {
      checkOptions("clearLimit", options, { key: "value" });
      const checked = toTarget(target, options.key);
      await access.write(() => store.setOverride(checked, undefined));
    },
  };
}

/** A bare name is a task's. */
function toTarget(target: TaskRef | Limit | string, key: string | undefined): LimitTarget {
  if (isLimit(target)) {
    if (key !== undefined) throw invalidOption("key", key, "a task in place of the shared limit, which has no keys");
    return { scope: "limit", name: target.name };
  }
  if (typeof target !== "string" && !isTask(target))
    throw invalidOption("target", target, "a task, its name, or what `limit()` returned");
  const name = typeof target === "string" ? label("name", target) : definitionOf(target).name;
  return { scope: "task", name, key: key === undefined ? undefined : label("key", key) };
}
