import { Command, InvalidArgumentError, Option } from "commander";
import { formatDuration } from "../../base/duration.js";
import { label } from "../../base/options.js";
import type { Allowance, LimitList, LimitTarget, Throttle } from "../../store/contract.js";
import { type Session, type StoreFlag, storeOption, withStore } from "../connection/store.js";
import { usageError } from "../errors.js";
import { durationInMs, wholeNumberFrom } from "../input/flag-parsers.js";
import { type JsonFlag, jsonOption, note, report } from "../output/print.js";
import { table } from "../output/table.js";
import { quoted, safe } from "../output/text.js";

interface LimitFlags extends StoreFlag, JsonFlag, Allowance {
  readonly key?: string;
  readonly shared?: boolean;
}

const count = wholeNumberFrom(1, 2 ** 31 - 1);

export function limitsCommand(): Command {
  return new Command("limits")
    .description("list limits with their use, and override them")
    .addCommand(subcommand("list", "list each limit, its override, and how much of it is in use").action(list), {
      isDefault: true,
    })
    .addCommand(
      targeted("set", "override a limit until it is cleared; this replaces any earlier override")
        .option("--concurrency <count>", "how many may run at once", count)
        .option("--throttle <rate>", "how many may start in a window, such as 100/1m", parseThrottle)
        .action(set),
    )
    .addCommand(targeted("clear", "remove an override, so that the code's limits hold again").action(clear));
}

const subcommand = (name: string, description: string): Command =>
  new Command(name).description(description).addOption(storeOption()).addOption(jsonOption());

const targeted = (name: string, description: string): Command =>
  subcommand(name, description)
    .argument("<name>", "a task's name, or with --shared that of a shared limit")
    .option("--key <key>", "only this key of the task")
    .addOption(new Option("--shared", "the name is that of a limit()").conflicts("key"));

function parseThrottle(text: string): Throttle {
  const [, max, per] = /^(\d+)\/(.+)$/.exec(text) ?? [];
  const perMs = per === undefined ? 0 : Math.ceil(durationInMs(per));
  if (max !== undefined && perMs > 0) return { max: count(max), perMs };
  throw new InvalidArgumentError("Give a count and a duration, such as 100/1m.");
}

const readLimits = ({ access }: Session): Promise<LimitList> => access.calls.briefly(() => access.store.readLimits());

function targetOf(name: string, { key, shared }: LimitFlags): LimitTarget {
  return {
    scope: shared ? "limit" : "task",
    name: label("name", name),
    key: key === undefined ? key : label("key", key),
  };
}

function subjectOf({ scope, name, key }: LimitTarget): string {
  if (scope === "limit") return `the shared limit ${quoted(name)}`;
  return key === undefined ? quoted(name) : `key ${quoted(key)} of ${quoted(name)}`;
}

function describe({ concurrency, throttle }: Allowance = {}): string | undefined {
  const parts = [
    concurrency && `${concurrency} at once`,
    throttle && `${throttle.max}/${formatDuration(throttle.perMs)}`,
  ];
  return parts.filter(Boolean).join(", ") || undefined;
}

async function list(flags: LimitFlags): Promise<void> {
  const found = await withStore(flags, readLimits);
  const rows = found.limits.map(({ scope, name, key, declared, perKey, override, running, started }) => [
    safe(name) + (scope === "limit" ? " (shared)" : ""),
    key && safe(key),
    describe(declared),
    describe(perKey),
    describe(override),
    running,
    started,
  ]);
  const headings = ["name", "key", "in the code", "for each key", "override", "running", "started in window"];
  report(flags, found, () =>
    rows.length > 0 ? table(headings, rows) : "No running node declares a limit, and there is no override.",
  );
  if (found.hasMore) note("There are more overrides than these.");
}

async function set(name: string, flags: LimitFlags): Promise<void> {
  const { concurrency, throttle } = flags;
  if ((concurrency ?? throttle) === undefined) throw usageError("Give --concurrency, --throttle, or both.");
  const [target, allowance] = [targetOf(name, flags), { concurrency, throttle }];
  await withStore(flags, async (session) => {
    await session.access.write(() => session.access.store.setOverride(target, allowance));
    report(flags, { ...target, override: allowance }, () => `Limited ${subjectOf(target)} to ${describe(allowance)}.`);
    const { limits } = await readLimits(session);
    if (limits.some((each) => each.scope === target.scope && each.name === name && each.tasks.length === 0))
      note(
        `No running node has ${target.scope === "task" ? "a task" : "a shared limit"} named ${quoted(name)}. Is it spelt right?`,
      );
  });
}

async function clear(name: string, flags: LimitFlags): Promise<void> {
  const target = targetOf(name, flags);
  await withStore(flags, ({ access }) => access.write(() => access.store.setOverride(target, undefined)));
  report(flags, { ...target, override: null }, () => `There is now no override for ${subjectOf(target)}.`);
}
