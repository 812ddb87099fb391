import type { ErrorGroup } from "../api/types.js";

/** Joins what two pieces of a search have found of one error. */
export function mergeGroups(later: ErrorGroup | undefined, earlier: ErrorGroup): ErrorGroup {
  if (!later) return earlier;
  const varies = later.varies || earlier.varies || later.error !== earlier.error;
  return { ...later, varies, tasks: later.tasks + earlier.tasks, firstAt: earlier.firstAt };
}

export const describeGroup = ({ step, error, varies }: ErrorGroup): [term: string, value: string][] => [
  ["Step", step ?? "none"],
  ["Error", varies ? `${error}, and the like` : error],
];
