import type { Params } from "./api.js";
import { moment } from "./format.js";

/** The conditions by which tasks are listed, in the order in which they are named. */
export const CONDITIONS = {
  state: "State",
  name: "Name",
  key: "Key",
  tag: "Tag",
  parent: "Parent",
  since: "Enqueued from",
  until: "Enqueued before",
} as const;

export type Condition = keyof typeof CONDITIONS;

export const isTime = (condition: Condition): boolean => condition === "since" || condition === "until";

export const filterOf = (params: Params): Params =>
  Object.fromEntries(Object.keys(CONDITIONS).map((condition) => [condition, params[condition]]));

export const isFiltered = (filter: Params): boolean => Object.values(filter).some(Boolean);

export function describeFilter(filter: Params): [term: string, value: string][] {
  return (Object.keys(CONDITIONS) as Condition[]).flatMap((condition): [string, string][] => {
    const value = filter[condition];
    return value ? [[CONDITIONS[condition], isTime(condition) ? moment(Number(value)) : value]] : [];
  });
}
