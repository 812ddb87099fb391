import type { ActivityStore } from "./activity.js";
import { ABANDONED_MS, type Grounds, type NodeProblem, type Served } from "./leases.js";
import type { ScheduleRow } from "./schedules.js";
import type { Allowance, LimitTarget, TaskState } from "./tasks.js";
import type { PoolName } from "../database.js";

/** What the dashboard, health checks and `doctor` read. */
export interface MonitoringStore extends ActivityStore {
  countTasks(request: CountRequest): Promise<CountRow[]>;
  readTaskNames(): Promise<{ now: number; names: string[] }>;
  readQueueActivity(names: readonly string[], window: RateWindow): Promise<QueueActivity[]>;
  readFleet(): Promise<Fleet>;
  /** Records that a process was killed because it had frozen. Call it soon afterwards. */
  noteFrozen(host: string, pid: number): Promise<void>;
  readLimits(): Promise<LimitList>;
  measureSpaces(): Promise<SpaceSizes>;
  /** The latest waits below `beforeSeq`: for a tuple of one space, or without `space` for any tuple or message. */
  listWaiters(space: string | undefined, beforeSeq: number, limit: number): Promise<WaiterList>;
  /** A task that has never started is left out. */
  readRunTimes(seqs: readonly number[]): Promise<RunTime[]>;
  identifyTasks(seqs: readonly number[]): Promise<{ seq: number; id: string; state: TaskState }[]>;
  /** These two give undefined if there is no such row. */
  readStepValue(id: string, step: string): Promise<string | null | undefined>;
  readTupleBody(seq: number): Promise<string | undefined>;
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
export const MAX_SPACES = 100;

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

/** Deaths are few, so their rate is taken over a whole minute. Four in ten seconds are not 24 a minute. */
export const deathWindow = (window: RateWindow): RateWindow => ({ ...window, after: window.until - 60_000 });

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

/** Why a node's work moved, as it is shown afterwards. A node that is `frozen` was gone because `watchbill run` killed it. */
export type RecordedGrounds = Grounds | "frozen";

export interface EvictionRow {
  readonly node: string;
  readonly at: number;
  readonly grounds: RecordedGrounds;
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

export type LeaseState = "live" | "stale" | "evicted";

/** A stale lease has had no heartbeat for so long that any live peer would have evicted it. */
export const leaseState = (node: NodeRow, fleet: Fleet): LeaseState =>
  node.evicted !== null ? "evicted" : isLive(node, fleet) ? "live" : "stale";

export interface LimitUse extends LimitTarget {
  /** What the code says. For a key, that is its name's `perKey`. */
  readonly declared: Allowance;
  readonly override: Allowance | undefined;
  /** For a task name, what each of its keys may use. */
  readonly perKey: Allowance | undefined;
  /** The names under it that live nodes serve. */
  readonly tasks: readonly string[];
  /** A batch counts as one. */
  readonly running: number;
  /** The starts within the throttle's window, if there is a throttle. */
  readonly started: number | undefined;
}

export interface LimitList {
  readonly limits: readonly LimitUse[];
  /** Whether some overrides are left out. */
  readonly hasMore: boolean;
}

export interface SpaceSize {
  readonly name: string;
  readonly tuples: number;
  readonly loans: number;
  /** The tasks that are suspended until a tuple comes. */
  readonly waiters: number;
  /** The counts that stopped at a cap, and so are lower bounds. */
  readonly capped: readonly ("tuples" | "loans" | "waiters")[];
}

export interface SpaceSizes {
  readonly spaces: readonly SpaceSize[];
  readonly hasMore: boolean;
}

export interface WaiterRow {
  readonly seq: number;
  readonly id: string;
  readonly name: string;
  readonly step: string;
  readonly takes: number;
  /** The value of the waiting step. Null for a wait that began before format 2. */
  readonly awaited: string | null;
  readonly since: number;
  readonly timeoutAt: number | null;
}

export interface WaiterList {
  readonly waiters: readonly WaiterRow[];
  /** The `beforeSeq` of the next page. A page may be short, or empty, and still have a next. */
  readonly next: number | undefined;
}

export interface RunTime {
  readonly seq: number;
  readonly runMs: number;
}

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
