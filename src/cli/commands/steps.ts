import { Command } from "commander";
import { realClock } from "../../base/clock.js";
import { shorten } from "../../base/shorten.js";
import type { StepInfo } from "../../client/task-info.js";
import { type StoreFlag, storeOption, withStore } from "../connection/store.js";
import { wholeNumberFrom } from "../input/flag-parsers.js";
import { type JsonFlag, jsonOption, note, report } from "../output/print.js";
import { table } from "../output/table.js";
import { showError } from "../output/tasks.js";
import { relativeTime, safe, showValue } from "../output/text.js";

interface StepsFlags extends StoreFlag, JsonFlag {
  readonly limit: number;
  readonly cursor?: string;
}

const DETAIL_LENGTH = 80;

export function stepsCommand(): Command {
  return new Command("steps")
    .description("list one task's steps with their values, in the order in which they were recorded")
    .argument("<id>", "the task's id")
    .option("--limit <count>", "how many, up to 1000", wholeNumberFrom(1, 1000), 100)
    .option("--cursor <cursor>", "go on from where the last page ended")
    .addOption(storeOption())
    .addOption(jsonOption())
    .action(listSteps);
}

async function listSteps(id: string, flags: StepsFlags): Promise<void> {
  const { steps, cursor } = await withStore(flags, ({ client }) =>
    client.steps(id, { limit: flags.limit, cursor: flags.cursor }),
  );
  report(flags, { steps, cursor: cursor ?? null }, () => {
    if (steps.length === 0) return "The task has recorded no steps.";
    const now = realClock.wallNow();
    const rows = steps.map((step) => [
      safe(step.name),
      step.kind,
      step.status,
      relativeTime(step.at.getTime(), now),
      detailOf(step, now),
    ]);
    return table(["step", "kind", "status", "recorded", "detail"], rows);
  });
  if (cursor !== undefined && !flags.json) note(`For later steps, add --cursor ${cursor}`);
}

function detailOf({ result, error, wakeAt }: StepInfo, now: number): string {
  if (error) return showError(error, DETAIL_LENGTH);
  if (wakeAt) return `due ${relativeTime(wakeAt.getTime(), now)}`;
  return result === undefined ? "" : shorten(showValue(result), DETAIL_LENGTH);
}
