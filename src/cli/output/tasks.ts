// A task's state, error and history as terminal text.
import { shorten } from "../../base/shorten.js";
import type { TaskState } from "../../store/contract.js";
import type { ErrorData } from "../../definitions/error-data.js";
import type { HistoryEntry } from "../../client/history.js";
import { GROUNDS, HISTORY } from "../../client/wording.js";
import { paint, quoted, type Style, safe } from "./text.js";

const STATE_STYLES: Record<TaskState, Style> = {
  scheduled: "blue",
  waiting: "yellow",
  running: "cyan",
  suspended: "magenta",
  done: "green",
  dead: "red",
  cancelled: "dim",
};

export const showState = (state: TaskState): string => paint(STATE_STYLES[state], state);

export const showError = ({ name, message }: ErrorData, maxLength: number): string =>
  shorten(safe(`${name}: ${message}`), maxLength);

export function describeEntry({ kind, node, step, grounds, error }: HistoryEntry): string {
  if (kind === "done" || kind === "cancelled") return showState(kind);
  const { label, severity, beforeNode, actsOnStep, explanation } = HISTORY[kind];
  const who = beforeNode ? ` ${beforeNode} ${safe(node ?? "a node")}` : "";
  const where = step === undefined ? "" : `${actsOnStep ? "" : " at"} step ${quoted(step)}`;
  const why = error ? showError(error, 120) : grounds && GROUNDS[grounds];
  const text = `${label}${who}${where}${why ? `: ${why}` : explanation ? `. ${explanation}` : ""}`;
  return severity ? paint(severity === "bad" ? "red" : "yellow", text) : text;
}
