import { ABANDONED_MS, type Grounds, type NodeProblem, type Served } from "./leases.js";
import type { ScheduleRow } from "./schedules.js";
import type { TaskState } from "./tasks.js";
import type { PoolName } from "../database.js";

/** What the dashboard, health checks and `doctor` read. */
export interface MonitoringStore {
  countTasks(request: CountRequest): Promise<CountRow[]>;
  readTaskNames(): Promise<{ now: number; names: string[] }>;
  readQueueActivity(names: readonly string[], window: RateWindow): Promise<QueueActivity[]>;
  readFleet(): Promise<Fleet>;
  readClock(): Promise<number>;
  /** Throws unless the pool can reach the store with the rights that it needs. */
  checkAccess(pool: PoolName): Promise<void>;
  readVitals(): Promise<Vitals>;
  readServerSettings(): Promise<ServerSettings | undefined>;
}

/** Running tasks are indexed by their owner. There are no more of them than the fleet has slots. */
export type IndexedState = Exclude<TaskState, "running">;

export const INDEXED_STATES = ["scheduled", "waiting", "suspended", "done", "dead", "cancelled"] as const;

export const MAX_NAMES = 500;

/** Without a `cap` the count is exact, and reads an index entry for every task. */
export type CountRequest = { readonly states?: readonly TaskState[] } & (
  | { readonly names?: readonly string[] | undefined; readonly cap?: undefined }
  | { readonly names: readonly string[]; readonly cap: number }
);

export interface CountRow {
  readonly name: string;
  readonly state: TaskState;
  readonly tasks: number;
  /** Known only for an exact count of waiting tasks. */
  readonly oldestDueAt: number | null;
}

/** A period in which to count the tasks that ended. Counting goes backwards from `until`, and stops at `cap`. */
export interface RateWindow {
  readonly after: number;
  readonly until: number;
  readonly cap: number;
}

export interface EndedTasks {
  readonly tasks: number;
  /** When the earliest of those counted ended. */
  readonly firstAt: number | null;
}

export interface QueueActivity {
  readonly name: string;
  readonly maxWaiting: number;
  readonly oldestDueAt: number | null;
  readonly ended: Readonly<Record<"done" | "dead", EndedTasks>>;
}

export interface NodeRow {
  readonly id: string;
  readonly host: string;
  readonly pid: number;
  readonly machine: string | null;
  readonly address: string | null;
  readonly beat: number;
  readonly beatAt: number;
  readonly joinedAt: number;
  readonly evicted: Grounds | null;
  readonly running: number;
  readonly serves: readonly Served[];
  readonly problems: readonly NodeProblem[];
}

export interface EvictionRow {
  readonly node: string;
  readonly at: number;
  readonly grounds: Grounds;
  readonly evictedBy: string;
  readonly host: string;
  readonly pid: number;
  readonly lastBeatAt: number;
}

export interface Fleet {
  readonly now: number;
  readonly nodes: readonly NodeRow[];
  /** The latest first. */
  readonly evictions: readonly EvictionRow[];
  readonly singletons: readonly { name: string; owner: string | null; fence: number; since: number }[];
  /** The first schedules by id, without their inputs. */
  readonly schedules: readonly Omit<ScheduleRow, "input">[];
  readonly hasMoreSchedules: boolean;
  /** The first few schedules whose last tick failed, and that are not paused. */
  readonly failingSchedules: readonly { id: string; error: string }[];
  /** For each name that is not paused and has a schedule which was set at run time, when its first one is due. */
  readonly firstTicks: readonly { name: string; dueAt: number | null }[];
  /** `key` is null if the whole name is paused, and `until` is null for a manual pause. */
  readonly pauses: readonly { name: string; key: string | null; until: number | null }[];
}

/** Checks the heartbeat's age too, because the last node to crash has no peer left to evict it. */
export const isLive = ({ evicted, beatAt }: NodeRow, { now }: Fleet): boolean =>
  evicted === null && now - beatAt < ABANDONED_MS;

/** The holder of an old snapshot, which keeps vacuum from removing the queue's dead rows. */
export interface Snapshot {
  readonly kind: "session" | "standby" | "slot" | "prepared";
  /** A pid, or the name of a slot or of a prepared transaction. */
  readonly id: string;
  readonly application: string | null;
  /** Hidden for another role's session. */
  readonly ageMs: number | null;
  readonly transactionsBehind: number;
}

export interface ConnectionRoom {
  /** The tightest of the server's, the database's and the role's. */
  readonly limit: number;
  /** Connections that count against that limit and do not belong to this store's nodes. */
  readonly others: number;
  /** The `maxConnections` of each live node that no pooler stands in front of. Null stands for the default. */
  readonly nodes: readonly (number | null)[];
}

export interface Vitals {
  readonly sizeBytes: number;
  readonly oldestSnapshot: Snapshot | undefined;
  readonly connections: ConnectionRoom | undefined;
}

export interface ServerSettings {
  readonly version: string;
  readonly fsync: string;
  readonly fullPageWrites: string;
  readonly autovacuum: string;
  readonly synchronousCommit: string;
  readonly synchronousStandbyNames: string;
  readonly standbys: number;
  /** Neon's server keeps nothing on its own disk: a commit waits for a quorum of Neon's storage nodes. */
  readonly isNeon: number;
}
