import { type Command, Option } from "commander";
import { durationInMs, instant, wholeNumberFrom } from "./flag-parsers.js";

export interface TimingFlags {
  readonly delay?: number;
  readonly at?: Date;
  readonly priority?: number;
}

const MAX_PRIORITY = 2 ** 31 - 1;

/** The options that say when a task runs. */
export function addTimingOptions(command: Command): Command {
  return command
    .option("--delay <duration>", "start no sooner than this, such as 90s or 3d", durationInMs)
    .addOption(
      new Option("--at <time>", "start no sooner than 2030-01-31T09:00Z").argParser(instant).conflicts("delay"),
    )
    .option("--priority <number>", "higher goes first; a new task has 0", wholeNumberFrom(-MAX_PRIORITY, MAX_PRIORITY));
}
