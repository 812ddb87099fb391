import { decodeStored } from "../base/values.js";
import type { StepKind, StepStatus, TaskDetail, TaskRow, TaskState } from "../store/contract.js";
import type { ErrorData } from "../definitions/error-data.js";
import { type HistoryEntry, historyOf } from "./history.js";
import { type Awaiting, findAwaited, findObstacle, type Obstacle } from "./obstacle.js";

/** A task as `list` returns it. */
export interface TaskSummary<Input = unknown, Output = unknown> {
  readonly id: string;
  readonly name: string;
  readonly state: TaskState;
  /** The step that failed or is being waited for; otherwise the last that was recorded. */
  readonly step: string | undefined;
  readonly key: string | undefined;
  /** In alphabetical order. */
  readonly tags: string[];
  readonly priority: number;
  readonly version: number;
  readonly attempts: number;
  /** How many nodes crashed while running it since it last recorded a step. */
  readonly crashes: number;
  /** The node that holds it, or held it last. */
  readonly node: string | undefined;
  readonly parentId: string | undefined;
  readonly input: Input;
  /** Set once it is done. */
  readonly result: Output | undefined;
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

export interface TaskInfo extends TaskSummary {
  readonly blockedBy: Obstacle | undefined;
  /** The message, the space and pattern, or the shared limit that `blockedBy` refers to. */
  readonly waitingFor: Awaiting | undefined;
  /** Oldest first. It covers the last 50 claims. */
  readonly history: HistoryEntry[];
}

/** One recorded step of a task. */
export interface StepInfo {
  readonly name: string;
  readonly kind: StepKind;
  readonly status: StepStatus;
  /** What a step that is `done` recorded. For a spawn, that is its children's ids. */
  readonly result: unknown;
  /** Why a step is `failed` or `retrying`. */
  readonly error: ErrorData | undefined;
  /** How many of its tries failed, or for a join how many children. */
  readonly failures: number;
  /** The node that recorded it, and when. */
  readonly node: string;
  readonly at: Date;
  /** When the wait of a step that is `waiting` times out, or one that is `retrying` runs again. */
  readonly wakeAt: Date | undefined;
}

const date = (ms: number | null): Date | undefined => (ms === null ? undefined : new Date(ms));

export function toSummary(row: TaskRow): TaskSummary {
  const { id, name, state, priority, version, attempts, crashes } = row;
  const error = decodeStored(row.error) as ErrorData | undefined;
  return {
    id,
    name,
    state,
    step: (state === "dead" ? error?.step : undefined) ?? row.step ?? undefined,
    key: row.key ?? undefined,
    tags: (JSON.parse(row.tags ?? "[]") as string[]).sort(),
    priority,
    version,
    attempts,
    crashes,
    node: row.ranOn ?? undefined,
    parentId: row.parentId ?? undefined,
    input: decodeStored(row.input),
    result: decodeStored(row.result),
    error,
    meta: decodeStored(row.meta),
    progress: decodeStored(row.progress),
    createdAt: new Date(row.createdAt),
    runAt: date(row.runAt),
    startedAt: date(row.startedAt),
    endedAt: date(row.endedAt),
  };
}

export function toInfo(detail: TaskDetail): TaskInfo {
  return {
    ...toSummary(detail.task),
    blockedBy: findObstacle(detail),
    waitingFor: findAwaited(detail),
    history: historyOf(detail),
  };
}
