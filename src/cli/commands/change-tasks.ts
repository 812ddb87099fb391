import { Command } from "commander";
import type { Client } from "../../client/types.js";
import { ACTION_STATES } from "../../client/wording.js";
import { TASK_STATES, type TaskState } from "../../store/contract.js";
import { type Session, type StoreFlag, storeOption, withStore } from "../connection/store.js";
import { EXIT, usageError } from "../errors.js";
import { addFilterOptions, FILTER_NAMES, type FilterFlags, filterOf, hasFilter } from "../input/filter.js";
import { parseValue } from "../input/json-argument.js";
import { addTimingOptions, type TimingFlags } from "../input/timing.js";
import { type JsonFlag, jsonOption, note, report } from "../output/print.js";
import { plural, quoted } from "../output/text.js";

// The commands `retry`, `cancel`, `delete` and `reschedule`.

interface ChangeFlags extends StoreFlag, JsonFlag, FilterFlags {
  readonly all?: boolean;
}

interface RetryFlags extends ChangeFlags {
  readonly input?: string;
  readonly from?: string;
}

interface Change {
  readonly pastTense: string;
  one(client: Client, id: string): Promise<boolean>;
  /** Set if the tasks are chosen by a filter. */
  readonly many?: ((client: Client) => Promise<number>) | undefined;
}

interface Outcome {
  readonly changed: number;
  /** A task that does not exist has no state. */
  readonly unchanged: readonly { readonly id: string; readonly state: TaskState | null }[];
}

function bulkCommand(name: string, description: string, states: readonly TaskState[]): Command {
  return addFilterOptions(new Command(name).description(description).argument("[ids...]", "the tasks' ids"), states);
}

export const retryCommand = (): Command =>
  bulkCommand("retry", "resume dead or cancelled tasks at the step where they stopped", ACTION_STATES.retry)
    .option("--all", "every dead task")
    .option("--input <json>", "give one task this input in place of its own")
    .option("--from <step>", "run this step and all later ones again, also if the task is done")
    .addOption(storeOption())
    .addOption(jsonOption())
    .action((ids: string[], flags: RetryFlags) => {
      const many = bulkAction("retry", ids, flags);
      if (flags.input !== undefined && ids.length !== 1)
        throw usageError("--input is for one task. Give its id alone.");
      if (flags.from !== undefined && many) throw usageError("--from is for tasks that are named by their ids.");
      const options = { input: flags.input === undefined ? undefined : parseValue(flags.input), from: flags.from };
      return apply({ pastTense: "retried", many, one: (client, id) => client.retry(id, options) }, ids, flags);
    });

export const cancelCommand = (): Command =>
  bulkCommand("cancel", "cancel tasks that have not ended, and their children", ACTION_STATES.cancel)
    .option("--all", "every task that has not ended")
    .addOption(storeOption())
    .addOption(jsonOption())
    .action((ids: string[], flags: ChangeFlags) => {
      const many = bulkAction("cancel", ids, flags);
      return apply({ pastTense: "cancelled", many, one: (client, id) => client.cancel(id) }, ids, flags);
    });

export const deleteCommand = (): Command =>
  bulkCommand("delete", "delete tasks for good, with their descendants, steps and history", TASK_STATES)
    .addOption(storeOption())
    .addOption(jsonOption())
    .action((ids: string[], flags: ChangeFlags) => {
      const many = bulkAction("delete", ids, flags);
      return apply({ pastTense: "deleted", many, one: (client, id) => client.delete(id) }, ids, flags);
    });

export const rescheduleCommand = (): Command =>
  addTimingOptions(new Command("reschedule").description("give scheduled or waiting tasks another time or priority"))
    .argument("<ids...>", "the tasks' ids")
    .addOption(storeOption())
    .addOption(jsonOption())
    .action((ids: string[], flags: StoreFlag & JsonFlag & TimingFlags) => {
      const { at, delay, priority } = flags;
      if ((at ?? delay ?? priority) === undefined)
        throw usageError("Give --at, --delay or --priority. To run a task now, give --delay 0.");
      const one: Change["one"] = (client, id) => client.reschedule(id, { at, delay, priority });
      return apply({ pastTense: "rescheduled", one }, ids, flags);
    });

/** The call that changes the tasks which the flags choose, or undefined if ids choose them. */
function bulkAction(action: "retry" | "cancel" | "delete", ids: string[], flags: ChangeFlags): Change["many"] {
  const isBulk = flags.all === true || hasFilter(flags);
  if (isBulk === ids.length > 0) {
    const all = action === "delete" ? "" : ", --all";
    throw usageError(`Say which tasks to ${action}: either by their ids, or by any of ${FILTER_NAMES}${all}.`);
  }
  return isBulk ? (client) => client[`${action}Many`](filterOf(flags)) : undefined;
}

async function apply(change: Change, ids: string[], flags: StoreFlag & JsonFlag): Promise<void> {
  const { pastTense, many } = change;
  const outcome = await withStore(flags, async (session) =>
    many ? { changed: await many(session.client), unchanged: [] } : changeEach(session, change, ids),
  );
  report(flags, outcome, ({ changed }) => `${plural(changed, "task")} ${pastTense}.`);
  if (outcome.unchanged.length > 0) process.exitCode = EXIT.failed;
  for (const { id, state } of outcome.unchanged) {
    note(state ? `Task ${quoted(id)} is ${state}, so it cannot be ${pastTense}.` : `There is no task ${quoted(id)}.`);
  }
}

async function changeEach({ client }: Session, change: Change, ids: string[]): Promise<Outcome> {
  const distinct = [...new Set(ids)];
  const unchanged: Outcome["unchanged"][number][] = [];
  for (const [index, id] of distinct.entries()) {
    const isChanged = await change.one(client, id).catch((error: unknown) => {
      const changed = index - unchanged.length;
      if (changed > 0) note(`${plural(changed, "task")} ${change.pastTense}, before ${quoted(id)} failed.`);
      throw error;
    });
    if (!isChanged) unchanged.push({ id, state: (await client.get(id))?.state ?? null });
  }
  return { changed: distinct.length - unchanged.length, unchanged };
}
