import { Command, Option } from "commander";
import type { ScheduleInfo } from "../../client/schedules/types.js";
import { readFleet, servedNames } from "../connection/fleet.js";
import { type StoreFlag, storeOption, withStore } from "../connection/store.js";
import { Failure } from "../errors.js";
import { wholeNumberFrom } from "../input/flag-parsers.js";
import { parseValue } from "../input/json-argument.js";
import { type JsonFlag, jsonOption, note, report } from "../output/print.js";
import { table } from "../output/table.js";
import { paint, quoted, safe } from "../output/text.js";

type Flags = StoreFlag & JsonFlag;

interface ListFlags extends Flags {
  readonly name?: string;
  readonly failing?: boolean;
  readonly limit: number;
  readonly cursor?: string;
}

interface SetFlags extends Flags, Partial<Pick<ScheduleInfo, "timeZone" | "overlap" | "missed">> {
  readonly cron: string;
  readonly tag?: string[];
}

export function schedulesCommand(): Command {
  return new Command("schedules")
    .description("list and change schedules")
    .addCommand(withCommonOptions(listCommand()), { isDefault: true })
    .addCommand(withCommonOptions(setCommand()))
    .addCommand(onOne("delete", "delete a schedule; the runs that it has made go on").action(remove))
    .addCommand(onOne("pause", "make no more runs until it is resumed").action(setPaused("pause")))
    .addCommand(onOne("resume", "undo a pause").action(setPaused("resume")))
    .addCommand(onOne("trigger", "make a run now").action(trigger));
}

const withCommonOptions = (command: Command): Command => command.addOption(storeOption()).addOption(jsonOption());

const onOne = (name: string, description: string): Command =>
  withCommonOptions(new Command(name).description(description).argument("<id>", "the schedule's id"));

function listCommand(): Command {
  return new Command("list")
    .description("list schedules by id, with their times in their own zones")
    .option("--name <name>", "only those of this task")
    .option("--failing", "only those whose last tick failed")
    .option("--limit <count>", "how many to show", wholeNumberFrom(1, 1000), 100)
    .option("--cursor <id>", "go on after this id")
    .action(list);
}

function setCommand(): Command {
  return new Command("set")
    .description("create a schedule, or replace all of its settings")
    .argument("<id>", "the schedule's id")
    .argument("<name>", "the task's name")
    .argument("[json]", "the input of each run")
    .requiredOption("--cron <pattern>", 'five fields, or six with seconds first, such as "0 7 * * 1-5"')
    .option("--time-zone <zone>", "an IANA name, such as Europe/Oslo (default: UTC)")
    .addOption(
      new Option("--overlap <rule>", "a tick while the last run has not ended (default: skip)").choices([
        "skip",
        "allow",
      ]),
    )
    .addOption(
      new Option("--missed <rule>", "which missed ticks still run (default: latest)").choices([
        "skip",
        "latest",
        "all",
      ]),
    )
    .option("--tag <tag>", "a tag for each run; may be repeated", (tag, tags?: string[]) => [...(tags ?? []), tag])
    .action(set);
}

async function list(flags: ListFlags): Promise<void> {
  const { name, failing = false, limit, cursor } = flags;
  const options = { ...(name !== undefined && { name }), failing, limit, cursor };
  const page = await withStore(flags, ({ client }) => client.schedules.list(options));
  report(flags, page, ({ schedules }) =>
    schedules.length === 0 ? "There are no such schedules." : describe(schedules),
  );
  if (page.cursor !== undefined && !flags.json) note(`There are more. Go on with: --cursor ${quoted(page.cursor)}`);
}

function describe(schedules: readonly ScheduleInfo[]): string {
  const rows = schedules.map(({ id, name, cron, timeZone, paused, nextAt, lastRun, skipped }) => [
    safe(id),
    safe(name),
    safe(cron),
    safe(timeZone),
    paused ? paint("yellow", "paused") : nextAt && timeIn(timeZone, nextAt),
    lastRun && `${timeIn(timeZone, lastRun.at)} ${lastRun.state ?? "deleted"}`,
    skipped,
  ]);
  const errors = schedules.flatMap(({ id, error }) =>
    error === undefined ? [] : paint("red", `The last tick of ${quoted(id)} failed: ${safe(error)}`),
  );
  return [table(["id", "name", "pattern", "zone", "next", "last run", "skipped"], rows), ...errors].join("\n");
}

/** Such as `2030-01-31 07:00:00`, which is how Swedish writes a time. A zone that this machine does not know gives UTC. */
function timeIn(timeZone: string, at: Date): string {
  try {
    return at.toLocaleString("sv-SE", { timeZone });
  } catch {
    return at.toISOString();
  }
}

async function set(id: string, name: string, json: string | undefined, flags: SetFlags): Promise<void> {
  const { cron, timeZone = "UTC", overlap = "skip", missed = "latest", tag: tags = [] } = flags;
  const input = json === undefined ? undefined : parseValue(json);
  // The pattern is checked before the store is opened, so that a bad one does not create a store.
  (await import("../../definitions/cron/calendar.js")).Calendar.of({ pattern: cron.trim(), timeZone });
  await withStore(
    flags,
    async ({ client, access }) => {
      const schedule = await client.schedules.set(id, name, { cron, timeZone, overlap, missed, tags, input });
      report(flags, schedule, ({ nextAt }) => {
        const next = nextAt ? `Its next tick is at ${timeIn(timeZone, nextAt)} (${safe(timeZone)}).` : "It is paused.";
        return `Set ${quoted(id)}. ${next}`;
      });
      if (!flags.json && !servedNames(await readFleet(access)).has(name))
        note(`No running node serves ${quoted(name)} yet, and the schedule ticks only while one does.`);
    },
    { create: true },
  );
}

async function remove(id: string, flags: Flags): Promise<void> {
  const deleted = await withStore(flags, ({ client }) => client.schedules.delete(id));
  if (!deleted) throw new Failure(`There is no schedule with the id ${quoted(id)}.`);
  report(flags, { id, deleted }, () => `Deleted ${quoted(id)}.`);
}

const setPaused = (method: "pause" | "resume") => async (id: string, flags: Flags) => {
  await withStore(flags, ({ client }) => client.schedules[method](id));
  const paused = method === "pause";
  report(flags, { id, paused }, () => `${paused ? "Paused" : "Resumed"} ${quoted(id)}.`);
};

async function trigger(id: string, flags: Flags): Promise<void> {
  report(flags, await withStore(flags, ({ client }) => client.schedules.trigger(id)), (run) =>
    run.created ? `Enqueued ${safe(run.id)}` : `Its last run, ${safe(run.id)}, has not ended, so nothing was added.`,
  );
}
