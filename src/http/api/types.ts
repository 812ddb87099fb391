import type { HistoryEntry } from "../../client/history.js";
import type { Obstacle } from "../../client/obstacle.js";
import type { Problem } from "../../monitoring/diagnosis/problems.js";
import type { GossipMember } from "../../monitoring/gossip-members.js";
import type { Queue } from "../../monitoring/statistics/queue-statistics.js";
import type {
  EvictionRow,
  Fleet,
  LeaseState,
  NodeRow,
  StepKind,
  StepStatus,
  TaskState,
  TupleRow,
  WaiterRow,
} from "../../store/contract.js";

// What the dashboard's API answers. Times are the store's, in ms since 1970, and users' values arrive as text.
// A list's `cursor` gives its next page. A page may be short, or empty, and still have one.

export type { ActivityMeasure, ActivityReport, ActivitySpan } from "../../monitoring/statistics/activity-report.js";
export type { Charts, Measure } from "../../monitoring/statistics/chart-history.js";
export type { LimitList, LimitUse, SpaceSize, SpaceSizes } from "../../store/contract.js";

export interface ApiError {
  readonly message: string;
  readonly remedy: string;
}

/** The result of an action. `id` is that of a task which it has made. */
export interface Changed {
  readonly changed: number;
  readonly id?: string;
}

/** The data that every page needs, for its sidebar and counts. */
export interface Summary {
  readonly now: number;
  readonly version: string;
  readonly store: { readonly dialect: string; readonly location: string; readonly sizeBytes: number };
  /** How many are live. */
  readonly nodes: number;
  readonly queues: readonly Queue[];
  readonly hasMoreNames: boolean;
  readonly pauses: Fleet["pauses"];
  readonly problems: readonly Problem[];
}

export interface NodeView extends Omit<NodeRow, "serves" | "machine"> {
  readonly lease: LeaseState;
  readonly serves: readonly string[];
  readonly gossip: GossipMember | undefined;
}

export interface FleetView {
  readonly now: number;
  readonly nodes: readonly NodeView[];
  /** One is not held if its owner's lease is stale. */
  readonly singletons: readonly (Fleet["singletons"][number] & { readonly isHeld: boolean })[];
  readonly evictions: readonly EvictionRow[];
}

export interface ScheduleView {
  readonly id: string;
  readonly name: string;
  readonly pattern: string;
  readonly timeZone: string;
  readonly source: "code" | "runtime";
  readonly paused: boolean;
  readonly skipped: number;
  /** It drops its ticks, because its last run has not ended. */
  readonly isSkipping: boolean;
  readonly error: string | undefined;
  readonly nextAt: number | null;
  readonly last:
    | { readonly id: string; readonly at: number; readonly state: TaskState | undefined; readonly deleted: boolean }
    | undefined;
}

export interface ScheduleList {
  readonly schedules: readonly ScheduleView[];
  readonly cursor: string | undefined;
}

/** A value as text. If it is cut, another request gives its `WholeValue`. */
export interface Excerpt {
  readonly text: string;
  readonly isCut: boolean;
}

export interface WholeValue {
  readonly text: string;
}

export interface TaskLine {
  readonly id: string;
  readonly name: string;
  readonly state: TaskState;
  /** The step at which it waits or has failed. */
  readonly step: string | undefined;
  readonly lastStep: string | undefined;
  readonly key: string | undefined;
  readonly attempts: number;
  readonly error: string | undefined;
  /** The time that nodes have held it. It is partial if the history no longer has its first claims. */
  readonly ran: { readonly ms: number; readonly isPartial: boolean } | undefined;
  readonly createdAt: number;
  readonly runAt: number | null;
  readonly startedAt: number | null;
  readonly endedAt: number | null;
}

export interface TaskLines {
  readonly tasks: readonly TaskLine[];
  readonly cursor: string | undefined;
}

export interface Children {
  readonly counts: Readonly<Record<TaskState, number>>;
  readonly total: number;
  /** Only the newest `total` were counted. */
  readonly isCapped: boolean;
  /** The state of `tasks`, which are a few of them. */
  readonly state: TaskState | undefined;
  readonly tasks: readonly TaskLine[];
}

export interface ErrorGroup {
  /** Serves as the `group` of a filter. */
  readonly id: string;
  readonly name: string;
  readonly step: string | undefined;
  /** The latest of its errors. `varies` says that others differ in their numbers or ids. */
  readonly error: string;
  readonly varies: boolean;
  readonly tasks: number;
  readonly firstAt: number;
  readonly lastAt: number;
}

/** The groups among one piece of the dead tasks. The page adds the pieces up. */
export interface ErrorGroups {
  readonly groups: readonly ErrorGroup[];
  readonly cursor: string | undefined;
}

/** One piece of the tasks for a bulk action. The next request takes `cursor` and `beforeSeq`. */
export interface Selection {
  readonly seqs: readonly number[];
  /** What these tasks died of, if the filter names an error group. */
  readonly group: ErrorGroup | undefined;
  readonly cursor: string | undefined;
  readonly beforeSeq: number;
  /** How many tasks one request of the action may name, and the nonce that each must have. */
  readonly batchSize: number;
  readonly nonce: number;
}

/** Up to `size` items of a list, from `offset` on. */
export interface Part<Item> {
  readonly items: readonly Item[];
  readonly offset: number;
  readonly size: number;
  readonly total: number;
}

export interface TimelineEntry extends Omit<HistoryEntry, "at" | "error"> {
  readonly at: number;
  readonly error: string | undefined;
}

export interface StepView {
  readonly name: string;
  readonly kind: StepKind;
  readonly status: StepStatus;
  readonly failures: number;
  readonly beganAt: number;
  /** Null while it goes on. */
  readonly endedAt: number | null;
  readonly wakeAt: number | null;
  readonly result: Excerpt | undefined;
  readonly error: string | undefined;
}

export interface ErrorView {
  readonly name: string;
  readonly message: string;
  readonly code: string | undefined;
  readonly stack: string | undefined;
  readonly step: string | undefined;
  /** Its other fields, such as `status`. */
  readonly fields: readonly (readonly [name: string, value: string])[];
  readonly cause: ErrorView | undefined;
}

/** A pattern is spelt as in the CLI. One that was too large to store is left out. */
export type Awaited = { readonly message: string } | { readonly space: string; readonly pattern: string | undefined };

export interface Wait {
  readonly step: string;
  readonly awaited: Awaited;
  readonly timeoutAt: number | null;
}

export interface TaskView extends Omit<TaskLine, "error"> {
  readonly priority: number;
  readonly version: number;
  readonly crashes: number;
  readonly node: string | undefined;
  readonly parentId: string | undefined;
  readonly tags: readonly string[];
  readonly blockedBy: Obstacle | undefined;
  /** The shared limit that holds it back. */
  readonly limit: string | undefined;
  readonly waits: readonly Wait[];
  readonly error: ErrorView | undefined;
  readonly values: Readonly<Record<"input" | "result" | "progress" | "meta", Excerpt | undefined>>;
  readonly timeline: Part<TimelineEntry>;
  readonly steps: Part<StepView>;
}

export interface StreamPiece {
  /** A null text says that the step runs again, so that its chunks of this round no longer count. */
  readonly chunks: readonly { readonly step: string; readonly round: number; readonly text: string | null }[];
  /** The `after` of the next request. */
  readonly position: number;
  readonly hasMore: boolean;
}

export interface TupleView extends Omit<TupleRow, "body" | "bytes" | "isOnLoan"> {
  readonly value: Excerpt;
  readonly isOnLoan: boolean;
}

export interface TupleList {
  readonly tuples: readonly TupleView[];
  readonly hasMore: boolean;
}

export interface WaiterView extends Omit<WaiterRow, "awaited" | "takes"> {
  readonly awaited: Awaited | undefined;
  readonly takes: boolean;
}

export interface WaiterList {
  readonly waiters: readonly WaiterView[];
  readonly cursor: string | undefined;
}
