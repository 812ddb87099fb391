import { decodeValue } from "../base/values.js";
import { CRASHES_TO_SUSPECT, type EventKind, type Grounds, type TaskState } from "../store/contract.js";
import { FOR_EVER } from "../store/operations/control.js";
import type { Obstacles, TaskDetail, TaskRow } from "../store/operations/inspect.js";
import { StartLog } from "../store/operations/start-log.js";
import type { ErrorData } from "./errors.js";

/** A task as `list` gives it. */
export interface TaskSummary {
  readonly id: string;
  readonly name: string;
  readonly state: TaskState;
  /** The step that failed or is being waited for; otherwise the last that was recorded. */
  readonly step: string | undefined;
  readonly key: string | undefined;
  readonly priority: number;
  readonly version: number;
  readonly attempts: number;
  /** Nodes that crashed while running it, since it last recorded a step. */
  readonly crashes: number;
  /** The node that holds it, or held it last. */
  readonly node: string | undefined;
  readonly parentId: string | undefined;
  readonly input: unknown;
  readonly result: unknown;
  /** Why it died, or why its last attempt failed. */
  readonly error: ErrorData | undefined;
  readonly meta: unknown;
  readonly progress: unknown;
  readonly createdAt: Date;
  /** When it is or was last due. */
  readonly runAt: Date | undefined;
  readonly startedAt: Date | undefined;
  readonly endedAt: Date | undefined;
}

/** Why a task that has not ended is not running. */
export type Obstacle =
  | "delay"
  | "backoff"
  | "sleep"
  | "tuple"
  | "children"
  | "paused"
  | "key-paused"
  | "retry-after"
  | "unserved"
  | "version"
  | "concurrency"
  | "key-concurrency"
  | "throttle"
  | "key-throttle"
  | "suspect"
  | "slots";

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

export interface TaskInfo extends TaskSummary {
  readonly blockedBy: Obstacle | undefined;
  /** Oldest first. It covers the last 50 claims. */
  readonly history: HistoryEntry[];
}

const decode = (text: string | null): unknown => (text === null ? undefined : decodeValue(text));
const date = (ms: number | null): Date | undefined => (ms === null ? undefined : new Date(ms));

export function toSummary(row: TaskRow): TaskSummary {
  const { id, name, state, priority, version, attempts, crashes } = row;
  const error = decode(row.error) as ErrorData | undefined;
  return {
    id,
    name,
    state,
    step: (state === "dead" ? error?.step : undefined) ?? row.step ?? undefined,
    key: row.key ?? undefined,
    priority,
    version,
    attempts,
    crashes,
    node: row.ranOn ?? undefined,
    parentId: row.parentId ?? undefined,
    input: decode(row.input),
    result: decode(row.result),
    error,
    meta: decode(row.meta),
    progress: decode(row.progress),
    createdAt: new Date(row.createdAt),
    runAt: date(row.runAt),
    startedAt: date(row.startedAt),
    endedAt: date(row.endedAt),
  };
}

export function toInfo(detail: TaskDetail): TaskInfo {
  return { ...toSummary(detail.task), blockedBy: obstacleTo(detail), history: historyOf(detail) };
}

const WAITS_FOR: Record<string, Obstacle> = { sleep: "sleep", waitFor: "tuple", join: "children" };

function obstacleTo({ task, steps, events, obstacles }: TaskDetail): Obstacle | undefined {
  const exit = events.find(({ fence, kind }) => fence === task.fence && kind !== "refused");
  if (task.state === "scheduled")
    return task.fence === 0 ? "delay" : exit?.kind === "postponed" ? "retry-after" : "backoff";
  if (task.state === "suspended") return WAITS_FOR[steps.find(({ name }) => name === exit?.step)?.kind ?? ""];
  return obstacles && whyWaiting(task, obstacles);
}

function whyWaiting(task: TaskRow, { now, served, ...found }: Obstacles): Obstacle {
  if (found.namePausedUntil !== null) return "paused";
  if ((found.keyPausedUntil ?? 0) > now) return found.keyPausedUntil === FOR_EVER ? "key-paused" : "retry-after";
  const server = served.find(({ version }) => version >= task.version);
  if (!server) return served.length === 0 ? "unserved" : "version";
  const { limits } = server;
  if (found.runningOfName >= (limits?.concurrency ?? Infinity)) return "concurrency";
  if (found.busyOfKey >= (limits?.concurrencyPerKey ?? Infinity)) return "key-concurrency";
  if (new StartLog(found.nameStarts, limits?.throttle, now).room === 0) return "throttle";
  if (new StartLog(found.keyStarts, limits?.throttlePerKey, now).room === 0) return "key-throttle";
  return task.crashes >= CRASHES_TO_SUSPECT ? "suspect" : "slots";
}

/** Within one claim and one millisecond, things can only have happened in this order. */
const ORDER = [
  "enqueued",
  "started",
  "step",
  "step-failed",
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
function historyOf({ task, steps, events }: TaskDetail): HistoryEntry[] {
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
    if (status === "failed") add(at, "step-failed", fence, { node, step, error: decode(value) });
  }
  for (const { at, kind, fence, node, step, grounds, error } of events)
    add(at, kind, fence, { node, step, grounds, error: decode(error) });
  const { state, endedAt, fence } = task;
  if (
    (state === "done" || state === "cancelled") &&
    !events.some((event) => event.kind === state && event.at >= (endedAt as number))
  ) {
    add(endedAt as number, state, fence, { node: state === "done" ? task.ranOn : null });
  }
  const place = (entry: HistoryEntry): number => ORDER.indexOf(entry.kind);
  return entries.sort((a, b) => a.at.getTime() - b.at.getTime() || a.fence - b.fence || place(a) - place(b));
}
