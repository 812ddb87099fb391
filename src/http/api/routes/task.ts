import { WatchbillError } from "../../../base/errors.js";
import { choice, label } from "../../../base/options.js";
import { decodeValue } from "../../../base/values.js";
import { notFound } from "../../../client/not-found.js";
import type { StreamEntry, TaskDetail } from "../../../store/contract.js";
import type { DashboardSource } from "../../source.js";
import { readNumber } from "../params.js";
import type { Router } from "../router.js";
import { toLines } from "../task-lines.js";
import { STEP_PREVIEW_LENGTH, toTaskView } from "../task-view.js";
import type { StreamPiece, TaskLine, TaskView, WholeValue } from "../types.js";
import { showOnOneLine, showWhole } from "../values.js";

const FIELDS = ["input", "result", "progress", "meta"] as const;

/** What the page of one task reads. */
export function taskRoutes(router: Router, { monitor }: DashboardSource): void {
  const { store } = monitor.access;

  async function readTask(id: string | undefined, previewLength?: number): Promise<TaskDetail> {
    const detail = await store.readTask(label("id", id), previewLength);
    if (detail) return detail;
    throw notFound(id as string);
  }

  router.poll("/task", async ({ id, timeline, steps }): Promise<TaskView> => {
    const offsets = { timeline: readNumber("timeline", timeline), steps: readNumber("steps", steps) };
    const detail = await readTask(id, STEP_PREVIEW_LENGTH);
    const [line] = await toLines(store, [detail.task]);
    return toTaskView(detail, line as TaskLine, offsets);
  });

  router.read("/value", async ({ id, field }): Promise<WholeValue> => {
    const value = (await readTask(id)).task[choice("field", field, FIELDS)];
    return { text: value === null ? "undefined" : showWhole(value) };
  });

  router.read("/editable-input", async ({ id }): Promise<WholeValue> => {
    const { input } = (await readTask(id)).task;
    return { text: JSON.stringify(JSON.parse(input as string), null, 2) };
  });

  router.read("/step-value", async ({ id, step }): Promise<WholeValue> => {
    const value = await store.readStepValue(label("id", id), label("step", step));
    if (value !== undefined) return { text: value === null ? "undefined" : showWhole(value) };
    throw new WatchbillError("NOT_FOUND", {
      message: `Task ${JSON.stringify(id)} has no step ${JSON.stringify(step)}.`,
      remedy: "The task may have been deleted, retried from an earlier step, or continued as new.",
    });
  });

  // The page polls, because a stream of events would hold one of a browser's six connections, and a proxy may buffer it.
  router.read("/stream", async ({ id, after }): Promise<StreamPiece> => {
    const position = readNumber("after", after) ?? 0;
    const task = await store.findStream(label("id", id));
    const [page] = task === undefined ? [] : await store.readStreams([{ task, after: position }]);
    if (!page) throw notFound(id as string);
    const chunks = page.entries.map(toChunk);
    return { chunks, position: page.entries.at(-1)?.position ?? position, hasMore: page.hasMore };
  });
}

/** Strings are shown end to end, as the tokens of an answer are. Any other value gets a line of its own. */
function toChunk({ step, round, value }: StreamEntry): StreamPiece["chunks"][number] {
  if (value === null) return { step, round, text: null };
  const decoded = decodeValue(value);
  return { step, round, text: typeof decoded === "string" ? decoded : `${showOnOneLine(decoded)}\n` };
}
