import { type Command, InvalidArgumentError, Option } from "commander";
import type { TaskState } from "../../store/contract.js";
import { pastInstant } from "./flag-parsers.js";

export interface FilterFlags {
  readonly name?: string;
  readonly state?: TaskState;
  readonly key?: string;
  readonly tag?: string;
  readonly parent?: string;
  readonly since?: Date;
  readonly until?: Date;
}

const FILTER_FLAGS = ["name", "state", "key", "tag", "parent", "since", "until"] as const;

/** For messages: `--name, --state, …`. */
export const FILTER_NAMES = FILTER_FLAGS.map((flag) => `--${flag}`).join(", ");

/** Commander would keep the last value alone, and the command would act on other tasks than were meant. */
function once(value: string, previous: string | undefined): string {
  if (previous !== undefined) throw new InvalidArgumentError("Give this option only once.");
  return value;
}

export function addFilterOptions(command: Command, states: readonly TaskState[]): Command {
  return command
    .option("--name <name>", "tasks of this name", once)
    .addOption(new Option("--state <state>", "tasks in this state").choices(states))
    .option("--key <key>", "tasks of this key", once)
    .option("--tag <tag>", "tasks with this tag", once)
    .option("--parent <id>", "the children of this task", once)
    .option("--since <time>", "tasks enqueued since 2030-01-31T09:00Z, or since 2h ago if given as 2h", pastInstant)
    .option("--until <time>", "tasks enqueued before this time", pastInstant);
}

/** The conditions that were given, and no others. */
export const filterOf = (flags: FilterFlags): FilterFlags =>
  Object.fromEntries(FILTER_FLAGS.flatMap((flag) => (flags[flag] === undefined ? [] : [[flag, flags[flag]]])));

export const hasFilter = (flags: FilterFlags): boolean => Object.keys(filterOf(flags)).length > 0;
