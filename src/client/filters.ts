import { choice, instant, invalidOption, label, type OptionRules } from "../base/options.js";
import { definitionOf } from "../definitions/definition.js";
import type { TaskRef } from "../definitions/task-ref.js";
import { type ListFilter, TASK_STATES } from "../store/contract.js";
import type { Filter } from "./types.js";

export const FILTERS: OptionRules<Filter> = {
  name: "value",
  state: "value",
  key: "value",
  tag: "value",
  parent: "value",
  since: "value",
  until: "value",
};

export const nameOf = (task: TaskRef | string): string =>
  typeof task === "string" ? label("name", task) : definitionOf(task).name;

export function toStoreFilter({ name, state, key, tag, parent, since, until }: Filter): ListFilter {
  const filter = {
    name: name === undefined ? undefined : nameOf(name),
    state: state === undefined ? undefined : choice("state", state, TASK_STATES),
    key: key === undefined ? undefined : label("key", key),
    tag: tag === undefined ? undefined : label("tag", tag),
    parent: parent === undefined ? undefined : label("parent", parent),
    since: since === undefined ? undefined : instant("since", since),
    until: until === undefined ? undefined : instant("until", until),
  };
  if ((filter.since ?? -Infinity) > (filter.until ?? Infinity))
    throw invalidOption("until", until, "a time after `since`");
  return filter;
}
