import { Command } from "commander";
import { realClock } from "../../base/clock.js";
import { shorten } from "../../base/shorten.js";
import { TASK_STATES } from "../../store/contract.js";
import type { TaskSummary } from "../../client/task-info.js";
import { wholeNumberFrom } from "../input/flag-parsers.js";
import { addFilterOptions, type FilterFlags, filterOf, hasFilter } from "../input/filter.js";
import { type JsonFlag, jsonOption, note, report } from "../output/print.js";
import { type Session, type StoreFlag, storeOption, withStore } from "../connection/store.js";
import { table } from "../output/table.js";
import { quoted, relativeTime, safe, showValue } from "../output/text.js";
import { showError, showState } from "../output/tasks.js";

interface ListFlags extends StoreFlag, JsonFlag, FilterFlags {
  readonly limit: number;
  readonly cursor?: string;
}

const DETAIL_LENGTH = 48;

export function listCommand(): Command {
  return addFilterOptions(new Command("list").description("list tasks, newest first"), TASK_STATES)
    .option("--limit <count>", "how many, up to 1000", wholeNumberFrom(1, 1000), 25)
    .option("--cursor <cursor>", "go on from where the last page ended")
    .addOption(storeOption())
    .addOption(jsonOption())
    .action(list);
}

async function list(flags: ListFlags): Promise<void> {
  const page = await withStore(flags, (session) => readPage(session, flags));
  report(flags, { tasks: page.tasks, cursor: page.cursor ?? null }, ({ tasks }) => {
    if (tasks.length === 0) return hasFilter(flags) ? "No task matches." : "There are no tasks.";
    const now = realClock.wallNow();
    const rows = tasks.map((task) => [
      safe(task.id),
      safe(task.name),
      showState(task.state),
      task.attempts,
      relativeTime(task.createdAt.getTime(), now),
      detailOf(task, now),
    ]);
    return table(["id", "name", "state", "attempts", "enqueued", "detail"], rows);
  });
  if (page.cursor !== undefined && !flags.json) note(`For older tasks, add --cursor ${page.cursor}`);
}

async function readPage({ client, access }: Session, flags: ListFlags) {
  const { limit, cursor } = flags;
  if (flags.json) return client.list({ ...filterOf(flags), limit, cursor });
  // The table shows no inputs, and those of a page may come to a gigabyte.
  const { readCursor } = await import("../../client/client.js");
  const { toStoreFilter } = await import("../../client/filters.js");
  const { toSummary } = await import("../../client/task-info.js");
  const page = { ...toStoreFilter(filterOf(flags)), limit, after: readCursor(cursor) };
  const { tasks, next } = await access.calls.briefly(() =>
    access.store.listTasks({ ...page, order: "newest", values: ["result", "error"] }),
  );
  return { tasks: tasks.map(toSummary), cursor: next && String(next.seq) };
}

/** The "detail" column: the most useful fact about a task in its state. */
function detailOf({ state, error, result, runAt, step, node }: TaskSummary, now: number): string {
  if (state === "done") return result === undefined ? "" : shorten(showValue(result), DETAIL_LENGTH);
  if (state === "running") return `on ${safe(node ?? "")}`;
  if (state === "suspended" && step !== undefined) return `at ${shorten(quoted(step), DETAIL_LENGTH)}`;
  if (error) return showError(error, DETAIL_LENGTH);
  return state === "scheduled" && runAt ? `due ${relativeTime(runAt.getTime(), now)}` : "";
}
