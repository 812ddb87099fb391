import { decodeStored } from "../base/values.js";
import type { EventKind, Grounds } from "../store/contract.js";
import type { TaskDetail } from "../store/operations/inspect.js";
import type { ErrorData } from "./errors.js";

export interface HistoryEntry {
  readonly at: Date;
  readonly kind: "enqueued" | "started" | "step" | "step-failed" | EventKind;
  /** The claim that it belongs to. */
  readonly fence: number;
  readonly node?: string;
  readonly step?: string;
  /** Why the node lost the task. */
  readonly grounds?: Grounds;
  readonly error?: ErrorData;
}

/** Within one claim and one millisecond, things can only have happened in this order. */
const ORDER = [
  "enqueued",
  "started",
  "step",
  "taken-over",
  "failed",
  "suspended",
  "postponed",
  "handed-back",
  "dead",
  "done",
  "cancelled",
  "retried",
  "refused",
];

/** An uneventful task has no rows of history, so its entries are worked out from the task's own row. */
export function historyOf({ task, steps, events }: TaskDetail): HistoryEntry[] {
  const entries: HistoryEntry[] = [];
  const add = (at: number, kind: HistoryEntry["kind"], fence: number, facts: object = {}): void => {
    const known = Object.entries(facts).filter(([, value]) => value !== null && value !== undefined && value !== "");
    entries.push({ at: new Date(at), kind, fence, ...Object.fromEntries(known) });
  };
  add(task.createdAt, "enqueued", 0);
  const starts = new Map(
    [{ ...task, node: task.ranOn }, ...events].filter((row) => row.startedAt !== null).map((row) => [row.fence, row]),
  );
  for (const { startedAt, fence, node } of starts.values()) add(startedAt as number, "started", fence, { node });
  for (const { name: step, status, value, at, node, fence } of steps) {
    if (status === "done") add(at, "step", fence, { node, step });
    if (status === "failed") add(at, "step-failed", fence, { node, step, error: decodeStored(value) });
  }
  for (const { at, kind, fence, node, step, grounds, error } of events)
    add(at, kind, fence, { node, step, grounds, error: decodeStored(error) });
  const { state, endedAt, fence } = task;
  if (
    (state === "done" || state === "cancelled") &&
    !events.some((event) => event.kind === state && event.at >= (endedAt as number))
  ) {
    add(endedAt as number, state, fence, { node: state === "done" ? task.ranOn : null });
  }
  // Steps share one place, failed or not, and so keep the order of their positions.
  const place = ({ kind }: HistoryEntry): number => ORDER.indexOf(kind === "step-failed" ? "step" : kind);
  return entries.sort((a, b) => a.at.getTime() - b.at.getTime() || a.fence - b.fence || place(a) - place(b));
}
