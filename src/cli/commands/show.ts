import { Command } from "commander";
import { realClock } from "../../base/clock.js";
import { label } from "../../base/options.js";
import { shorten } from "../../base/shorten.js";
import type { ErrorData } from "../../definitions/error-data.js";
import { type TaskInfo, toInfo } from "../../client/task-info.js";
import { Failure } from "../errors.js";
import { type JsonFlag, jsonOption, report, toJson } from "../output/print.js";
import { isFrame, usersStack } from "../output/stack.js";
import { type StoreFlag, storeOption, withStore } from "../connection/store.js";
import { columns } from "../output/table.js";
import { formatCount, heading, paint, quoted, relativeTime, safe, safeLines, showValue } from "../output/text.js";
import { formatPattern } from "../../definitions/tuple-text.js";
import { type Awaiting, decodeAwaited, findOpenWaits, type Obstacle } from "../../client/obstacle.js";
import { OBSTACLES } from "../../client/wording.js";
import { describeEntry, showState } from "../output/tasks.js";

const VALUE_LENGTH = 2000;
const WAIT_LINES = 20;
const HISTORY_LINES = 200;
const COMMAND_HINTS: Partial<Record<Obstacle, string>> = {
  paused: "; see `watchbill resume`",
  "key-paused": "; see `watchbill resume --key`",
};

export function showCommand(): Command {
  return new Command("show")
    .description("show one task: its values, why it is not running, and its history")
    .argument("<id>", "the task's id")
    .addOption(storeOption())
    .addOption(jsonOption())
    .action(async (id: string, flags: StoreFlag & JsonFlag) => {
      const detail = await withStore(flags, ({ access }) =>
        access.calls.briefly(() => access.store.readTask(label("id", id))),
      );
      if (!detail)
        throw new Failure(`There is no task ${quoted(id)}. One that has ended is kept only for its \`keep\` time.`);
      const task = toInfo(detail);
      const waits = findOpenWaits(detail).map(({ value }) => decodeAwaited(value));
      report(flags, task, () => [factsOf(task, waits), errorOf(task), historyOf(task)].filter(Boolean).join("\n\n"));
    });
}

function factsOf(task: TaskInfo, waits: readonly Awaiting[]): string {
  const { state, blockedBy, waitingFor, runAt } = task;
  const text = (value: string | undefined) => value && safe(value);
  const stored = (value: unknown) => (value === undefined ? undefined : shorten(showValue(value), VALUE_LENGTH));
  const isTimed = runAt && (state === "scheduled" || state === "suspended");
  const facts = {
    id: text(task.id),
    name: text(task.name),
    state: showState(state) + (blockedBy ? `: ${OBSTACLES[blockedBy]}${COMMAND_HINTS[blockedBy] ?? ""}` : ""),
    due: isTimed && `${relativeTime(runAt.getTime(), realClock.wallNow())}, at ${timestamp(runAt)}`,
    "waits for": (waitingFor && "limit" in waitingFor ? [waitingFor] : waits.slice(0, WAIT_LINES)).map(describeAwaited),
    "": waits.length > WAIT_LINES && `and ${formatCount(waits.length - WAIT_LINES)} more`,
    // A step is recorded when it ends or waits, so the store does not know which one a running task is in.
    [state === "running" || state === "waiting" ? "last step" : "step"]: text(task.step),
    node: text(task.node),
    key: text(task.key),
    tags: task.tags.map(quoted).join(", "),
    parent: text(task.parentId),
    priority: task.priority !== 0 && String(task.priority),
    version: task.version !== 1 && String(task.version),
    attempts: String(task.attempts),
    crashes: task.crashes > 0 && String(task.crashes),
    input: stored(task.input),
    meta: stored(task.meta),
    progress: stored(task.progress),
    result: stored(task.result),
  };
  const rows = Object.entries(facts).flatMap(([name, value]) =>
    [value || []].flat().map((line) => [paint("dim", name), line]),
  );
  return columns(rows);
}

function describeAwaited(awaited: Awaiting): string {
  if ("limit" in awaited) return `the shared limit ${quoted(awaited.limit)}`;
  if ("message" in awaited) return `the message ${quoted(awaited.message)}`;
  const { space, pattern } = awaited;
  return `${pattern ? safe(formatPattern(pattern, (value) => toJson(value))) : "a tuple"} in the space ${quoted(space)}`;
}

function errorOf({ error }: TaskInfo): string | undefined {
  if (!error) return undefined;
  const chain: string[] = [];
  for (let link: ErrorData | undefined = error; link; link = link.cause) {
    const frames = usersStack(link.stack ?? "").filter(isFrame);
    chain.push(
      safeLines(
        [`${link.name}: ${link.message}${link.code === undefined ? "" : ` (${link.code})`}`, ...frames].join("\n"),
      ),
    );
  }
  const where = error.step === undefined ? "" : ` in step ${quoted(error.step)}`;
  return `${heading(`Error${where}`)}\n${chain.join("\nCaused by ")}`;
}

function historyOf({ history }: TaskInfo): string {
  const omitted = history.length - HISTORY_LINES;
  return [
    heading("History"),
    ...(omitted > 0 ? [`(--json has ${formatCount(omitted)} earlier entries)`] : []),
    ...history.slice(-HISTORY_LINES).map((entry) => `${paint("dim", timestamp(entry.at))}  ${describeEntry(entry)}`),
  ].join("\n");
}

const timestamp = (at: Date): string => at.toISOString().replace("T", " ");
