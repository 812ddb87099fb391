import type { EvictionRow, Fleet, NodeRow, TaskState } from "../../store/contract.js";
import type { ErrorData } from "../../definitions/error-data.js";
import type { HistoryEntry } from "../../client/history.js";
import type { Obstacle } from "../../client/obstacle.js";
import type { Queue } from "../../monitoring/statistics/queue-statistics.js";
import type { Problem } from "../../monitoring/diagnosis/problems.js";
import type { GossipMember } from "../../monitoring/gossip-members.js";

// What the dashboard's API answers. Times are the store's, in ms since 1970, and users' values arrive as text.

export interface ApiError {
  readonly message: string;
  readonly remedy: string;
}

/** The data that every page needs, for its sidebar and counts. */
export interface Summary {
  readonly now: number;
  readonly version: string;
  readonly store: { readonly dialect: string; readonly location: string; readonly sizeBytes: number };
  readonly nodes: number;
  readonly queues: readonly Queue[];
  readonly pauses: Fleet["pauses"];
  readonly problems: readonly Problem[];
}

export type { Charts, Measure } from "../../monitoring/statistics/chart-history.js";

export interface NodeView extends Omit<NodeRow, "serves" | "machine"> {
  readonly serves: readonly string[];
  readonly gossip: GossipMember | undefined;
}

export interface FleetView {
  readonly now: number;
  readonly nodes: readonly NodeView[];
  readonly singletons: Fleet["singletons"];
  readonly evictions: readonly EvictionRow[];
  /** The first schedules by id. */
  readonly schedules: readonly ScheduleView[];
  readonly hasMoreSchedules: boolean;
}

export interface ScheduleView {
  readonly id: string;
  readonly name: string;
  readonly pattern: string;
  readonly timeZone: string;
  readonly source: "code" | "runtime";
  readonly paused: boolean;
  readonly skipped: number;
  readonly error: string | undefined;
  readonly nextAt: number | null;
  readonly last:
    | {
        readonly id: string;
        readonly at: number;
        readonly state: TaskState | undefined;
        readonly endedAt: number | undefined;
        readonly deleted: boolean;
      }
    | undefined;
}

export interface TaskLine {
  readonly id: string;
  readonly name: string;
  readonly state: TaskState;
  readonly step: string | undefined;
  readonly key: string | undefined;
  readonly attempts: number;
  readonly error: string | undefined;
  readonly createdAt: number;
  readonly runAt: number | null;
  readonly startedAt: number | null;
  readonly endedAt: number | null;
}

export interface TaskLines {
  readonly tasks: readonly TaskLine[];
  readonly cursor: string | undefined;
}

export interface TimelineEntry extends Omit<HistoryEntry, "at"> {
  readonly at: number;
  /** What a step returned. */
  readonly value: string | undefined;
}

export interface TaskView extends Omit<TaskLine, "error"> {
  readonly priority: number;
  readonly version: number;
  readonly crashes: number;
  readonly node: string | undefined;
  readonly parentId: string | undefined;
  readonly blockedBy: Obstacle | undefined;
  readonly error: ErrorData | undefined;
  readonly values: Readonly<Record<"input" | "result" | "progress" | "meta", string | undefined>>;
  readonly timeline: readonly TimelineEntry[];
  /** How many earlier entries are left out. */
  readonly omitted: number;
  readonly children: readonly TaskLine[];
  readonly hasMoreChildren: boolean;
}

export interface SpaceList {
  readonly spaces: readonly { readonly name: string; readonly tuples: number; readonly capped: boolean }[];
}

export interface TupleList {
  readonly tuples: readonly {
    readonly seq: number;
    readonly text: string;
    readonly writtenAt: number;
    readonly expiresAt: number | null;
    readonly isOnLoan: boolean;
    readonly owner: string | null;
  }[];
  readonly hasMore: boolean;
}

/** The result of an action. A bulk action changes one batch per request; pass `cursor` to change the next. */
export interface Changed {
  readonly changed: number;
  readonly cursor?: string | undefined;
}
