import { decodeStored } from "../base/values.js";
import type { EventKind, RecordedGrounds, TaskDetail } from "../store/contract.js";
import type { ErrorData } from "../definitions/error-data.js";

export interface HistoryEntry {
  readonly at: Date;
  readonly kind: "enqueued" | "started" | "step" | "step-failed" | EventKind;
  /** The fence of the claim that the entry belongs to. */
  readonly fence: number;
  readonly node?: string;
  readonly step?: string;
  /** Why the node lost the task. */
  readonly grounds?: RecordedGrounds;
  readonly error?: ErrorData;
}

/** Breaks ties in time: within one claim and one millisecond, events can only have happened in this order. */
const ORDER = [
  "enqueued",
  "started",
  "tuple-rejected",
  "message-rejected",
  "step",
  "dropped",
  "taken-over",
  "failed",
  "suspended",
  "postponed",
  "reset",
  "continued",
  "handed-back",
  "dead",
  "done",
  "cancelled",
  "refused",
];

/** These kinds sort as another kind does, so such entries keep the order in which they were stored. */
const SORTS_AS: Partial<Record<HistoryEntry["kind"], string>> = {
  "step-failed": "step",
  retried: "cancelled",
  rescheduled: "cancelled",
};

/**
 * Builds a task's history. The store keeps no event rows for an ordinary run, so those entries come from the task's own
 * row.
 */
export function historyOf({ task, steps, events, controls }: TaskDetail): HistoryEntry[] {
  const entries: HistoryEntry[] = [];
  const add = (at: number, kind: HistoryEntry["kind"], fence: number, fields: object = {}): void => {
    const known = Object.entries(fields).filter(([, value]) => value !== null && value !== undefined && value !== "");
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
  // Cancelling a running task stores both a control row and an event. Merge them, and take the node from the event.
  const nodesAtCancel = new Map<number, string | null>();
  for (const { at, kind, fence, node, step, grounds, error } of events) {
    if (kind === "cancelled" && controls.some((each) => each.kind === kind && each.fence === fence))
      nodesAtCancel.set(fence, node);
    else add(at, kind, fence, { node, step, grounds, error: decodeStored(error) });
  }
  for (const { at, kind, fence } of controls) {
    add(at, kind, fence, { node: kind === "cancelled" ? nodesAtCancel.get(fence) : null });
    nodesAtCancel.delete(fence);
  }
  if (task.state === "done") add(task.endedAt as number, "done", task.fence, { node: task.ranOn });
  const place = ({ kind }: HistoryEntry): number => ORDER.indexOf(SORTS_AS[kind] ?? kind);
  return entries.sort((a, b) => a.at.getTime() - b.at.getTime() || a.fence - b.fence || place(a) - place(b));
}
