import { decodeStored } from "../../base/values.js";
import { type HistoryEntry, historyOf } from "../../client/history.js";
import { findObstacle, findOpenWaits } from "../../client/obstacle.js";
import type { ErrorData } from "../../definitions/error-data.js";
import { hasEnded, type StepKind, type StepRow, type TaskDetail } from "../../store/contract.js";
import type { Part, StepView, TaskLine, TaskView } from "./types.js";
import { blockExcerpt, errorLine, lineExcerpt, toAwaited, toErrorView } from "./values.js";

/** A step's result is loaded this far. One that fits is decoded, and a longer one is shown as it is stored. */
export const STEP_PREVIEW_LENGTH = 1024;
const PAGE = { timeline: 200, steps: 100, waits: 20 } as const;
/** Steps of these kinds run within one claim. The others may span a suspension. */
const RUNS_IN_CLAIM: readonly StepKind[] = ["step", "transaction", "write", "now"];

/** Where the pages of the timeline and of the steps begin. By default each shows its end. */
export interface Offsets {
  readonly timeline: number | undefined;
  readonly steps: number | undefined;
}

export function toTaskView(detail: TaskDetail, line: TaskLine, offsets: Offsets): TaskView {
  const { task, steps } = detail;
  const history = historyOf(detail);
  const error = decodeStored(task.error) as ErrorData | undefined;
  const shown = (value: string | null) => (isNothing(value) ? undefined : blockExcerpt(value as string));
  return {
    ...line,
    priority: task.priority,
    version: task.version,
    crashes: task.crashes,
    node: task.ranOn ?? undefined,
    parentId: task.parentId ?? undefined,
    tags: (JSON.parse(task.tags ?? "[]") as string[]).sort(),
    blockedBy: findObstacle(detail),
    limit: detail.obstacle?.limit,
    waits: findOpenWaits(detail)
      .slice(0, PAGE.waits)
      .map(({ name, value, wakeAt }) => ({ step: name, awaited: toAwaited(value), timeoutAt: wakeAt })),
    error: error && toErrorView(error),
    values: {
      input: blockExcerpt(task.input as string),
      result: shown(task.result),
      progress: shown(task.progress),
      meta: shown(task.meta),
    },
    timeline: pageOf(history, offsets.timeline, PAGE.timeline, ({ at, error, ...entry }) => ({
      ...entry,
      at: at.getTime(),
      error: error && errorLine(error),
    })),
    steps: pageOf(steps, offsets.steps, PAGE.steps, stepViewer(detail, history)),
  };
}

const isNothing = (encoded: string | null): boolean => encoded === null || encoded === '{"$wb":"undefined"}';

function pageOf<Item, View>(
  items: readonly Item[],
  wanted: number | undefined,
  size: number,
  toView: (item: Item) => View,
): Part<View> {
  const lastPage = Math.max(0, items.length - size);
  const offset = Math.min(wanted ?? lastPage, lastPage);
  return { items: items.slice(offset, offset + size).map(toView), offset, size, total: items.length };
}

/** The store has only the time at which each step was recorded. A step is taken to have begun at the record before it. */
function stepViewer({ task, steps }: TaskDetail, history: readonly HistoryEntry[]): (step: StepRow) => StepView {
  const claimStarts = new Map(history.filter(({ kind }) => kind === "started").map(({ fence, at }) => [fence, +at]));
  const [firstStart = task.createdAt] = claimStarts.values();
  const inOrder = steps.toSorted((a, b) => a.at - b.at);
  const recordedBefore = new Map(inOrder.map((step, index) => [step, inOrder[index - 1]?.at ?? firstStart]));
  return (step) => {
    const { name, kind, status, failures, value, at, fence, wakeAt } = step;
    const isOpen = status === "waiting" || status === "retrying";
    const earliest = RUNS_IN_CLAIM.includes(kind) ? (claimStarts.get(fence) ?? 0) : 0;
    const beganAt = status === "waiting" ? at : Math.min(at, Math.max(recordedBefore.get(step) ?? at, earliest));
    const error = status === "failed" ? (decodeStored(value) as ErrorData | undefined) : undefined;
    const result = status === "done" && !isNothing(value) ? value : null;
    return {
      name,
      kind,
      status,
      failures,
      beganAt,
      endedAt: isOpen ? task.endedAt : at,
      wakeAt: isOpen && !hasEnded(task) ? wakeAt : null,
      result: result === null ? undefined : lineExcerpt(result, result.length < STEP_PREVIEW_LENGTH),
      error: error && errorLine(error),
    };
  };
}
