import { Command, Option } from "commander";
import { WatchbillError } from "../../base/errors.js";
import { label } from "../../base/options.js";
import { encodeValue } from "../../base/values.js";
import type { Debounce } from "../../definitions/enqueue-options.js";
import { checkTags } from "../../definitions/tags.js";
import type { Enqueued } from "../../store/contract.js";
import { durationInMs } from "../input/flag-parsers.js";
import { addTimingOptions, type TimingFlags } from "../input/timing.js";
import { usageError } from "../errors.js";
import { readFleet, servedNames } from "../connection/fleet.js";
import { parseValue } from "../input/json-argument.js";
import { mapValues, readInputFile } from "../input/file.js";
import { type JsonFlag, jsonOption, note, report } from "../output/print.js";
import { Progress } from "../output/progress.js";
import { type StoreFlag, storeOption, withStore } from "../connection/store.js";
import { formatCount, nameSome, plural, quoted, safe } from "../output/text.js";

interface EnqueueFlags extends StoreFlag, JsonFlag, TimingFlags {
  readonly id?: string;
  readonly file?: string;
  readonly idField?: string;
  readonly tag?: string[];
  readonly key?: string;
  readonly debounce?: number;
  readonly debounceKey?: string;
  readonly maxWait?: number;
}

interface Item {
  readonly input: unknown;
  readonly id: string | undefined;
}

const SLOW_TO_WRITE = 20_000;

export function enqueueCommand(): Command {
  const command = new Command("enqueue")
    .description("add a task, or one for each value in a file")
    .argument("<name>", "the task's name")
    .argument("[json]", "its input")
    .option("--id <id>", "its id: while that task is kept, the same id adds no second one")
    .option("--file <path>", "JSON Lines or a JSON array, all or nothing; - is standard input")
    .option("--id-field <name>", "take each task's id from this field of its input");
  return addTimingOptions(command)
    .option("--tag <tag>", "a label by which to find it; may be repeated", (tag, tags?: string[]) => [
      ...(tags ?? []),
      tag,
    ])
    .option("--key <key>", "its key, so that no node has to work it out")
    .addOption(
      new Option(
        "--debounce <duration>",
        "merge it with a task that waits, and start after this long with no such call",
      )
        .argParser(durationInMs)
        .conflicts(["id", "idField", "delay", "at"]),
    )
    .option("--debounce-key <key>", "which calls are merged (default: --key)")
    .option("--max-wait <duration>", "how long debouncing may put it off (default: ten times --debounce)", durationInMs)
    .addOption(storeOption())
    .addOption(jsonOption())
    .action(enqueue);
}

async function enqueue(name: string, json: string | undefined, flags: EnqueueFlags): Promise<void> {
  const { file, id, idField, delay, at, priority, key } = flags;
  label("name", name);
  if (key !== undefined) label("--key", key);
  const [tags, debounce] = [flags.tag && checkTags("--tag", flags.tag), debounceOf(flags)];
  if (file !== undefined && json !== undefined)
    throw usageError("Give the input as an argument or in --file, not both.");
  if (id !== undefined && (file !== undefined || idField !== undefined))
    throw usageError("--id names a single task. With --file, use --id-field alone to take each id from its input.");
  if (json === "-") throw usageError("To read standard input, use --file -");

  const progress = new Progress();
  try {
    // Input is read before the store is opened, so that bad input does not create a store.
    const items =
      file === undefined
        ? [toItem(json === undefined ? undefined : parseValue(json), flags)]
        : await readItems(file, flags, progress);
    await withStore(
      flags,
      async ({ client, access }) => {
        const served = servedNames(await readFleet(access));
        if (items.length >= SLOW_TO_WRITE)
          progress.announce(`Writing ${plural(items.length, "task")} in one transaction…`);
        const enqueued = await client.enqueueMany(
          name,
          items.map((item) => ({ ...item, delay, at, priority, key, tags, debounce })),
        );
        progress.clear();
        if (file === undefined) reportOne(name, enqueued[0] as Enqueued, flags);
        else reportMany(name, enqueued, flags);
        if (!served.has(name) && enqueued.some(({ created }) => created) && !flags.json) note(unserved(name, served));
      },
      { create: true },
    );
  } finally {
    progress.clear();
  }
}

function debounceOf({ debounce: wait, debounceKey, maxWait, key }: EnqueueFlags): Debounce | undefined {
  if (wait === undefined) {
    if ((debounceKey ?? maxWait) !== undefined) throw usageError("--debounce-key and --max-wait need --debounce.");
    return undefined;
  }
  if ((debounceKey ?? key) === undefined)
    throw usageError("Say which calls to debounce together, by --debounce-key or --key.");
  return { key: debounceKey, wait, maxWait };
}

async function readItems(path: string, flags: EnqueueFlags, progress: Progress): Promise<Item[]> {
  let read = 0;
  return mapValues(await readInputFile(path), (input) => {
    progress.update("Reading values", ++read);
    return toItem(input, flags);
  });
}

function toItem(input: unknown, { id, idField }: EnqueueFlags): Item {
  // The library checks these too, but cannot tell the line.
  encodeValue(input, "The input");
  const chosen = idField === undefined ? id : idFrom(input, idField);
  return { input, id: chosen === undefined ? undefined : label("id", chosen) };
}

function idFrom(input: unknown, field: string): string {
  const id = typeof input === "object" ? (input as Record<string, unknown> | null)?.[field] : undefined;
  if (typeof id === "string" || typeof id === "number") return String(id);
  throw new WatchbillError("INVALID_INPUT", {
    message: `The input has no text or number in its field ${quoted(field)}.`,
    remedy: "Add one, or correct --id-field.",
  });
}

function reportOne(name: string, enqueued: Enqueued, flags: EnqueueFlags): void {
  const existing =
    flags.debounce === undefined ? "exists already, so nothing was added" : "was waiting, and now has this input";
  report(flags, enqueued, ({ id, created }) =>
    created ? `Enqueued ${safe(name)} as ${safe(id)}` : `Task ${safe(id)} ${existing}.`,
  );
}

function reportMany(name: string, enqueued: readonly Enqueued[], flags: EnqueueFlags): void {
  const created = enqueued.filter((task) => task.created).length;
  const duplicates = enqueued.length - created;
  const others = formatCount(duplicates);
  const fate =
    flags.debounce === undefined ? `Skipped ${others} whose id was taken` : `Merged ${others} into a waiting task`;
  const skipped = duplicates === 0 ? "" : ` ${fate}.`;
  const ids = enqueued.map(({ id }) => id);
  report(flags, { created, duplicates, ids }, () => `Enqueued ${plural(created, `${safe(name)} task`)}.${skipped}`);
}

function unserved(name: string, served: Set<string>): string {
  const remedy =
    served.size === 0 ? "Start one with: watchbill run <file>" : `They serve ${nameSome([...served].sort())}.`;
  return `No running node serves ${quoted(name)} yet. ${remedy}`;
}
