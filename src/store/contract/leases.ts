import type { Backoff } from "../../resilience/backoff.js";
import type { UserFunction } from "../database.js";
import type { Limits } from "./tasks.js";

/** Nodes' leases, their eviction, and the singletons that they hold. */
export interface LeaseStore {
  /** Gives the fleet's gossip key. The first node to ask supplies the secret that it is derived from. */
  shareGossipKey(proposal: string): Promise<GossipKey>;
  readGossipKey(): Promise<GossipKey | undefined>;
  join(lease: NewLease, declarations: readonly Declaration[]): Promise<void>;
  /** Gives false once the node has been evicted. */
  heartbeat(id: string, heartbeat?: Heartbeat): Promise<boolean>;
  readLeases(): Promise<LeaseReading>;
  /** Marks a node as evicted. Gives false if the node has had a heartbeat since, or is evicted already. */
  markEvicted(eviction: Eviction): Promise<boolean>;
  /** Ends the transactions that an evicted node keeps open. */
  endTransactions(id: string): Promise<void>;
  freeEvicted(id: string): Promise<Freed>;
  /** For a node that was evicted and is alive: takes back the crash that was counted against its tasks. */
  uncountCrashes(id: string): Promise<void>;
  /** Brings each name's settings in line with the live leases. */
  mergeDeclarations(): Promise<void>;
  /** Gives the new term's fence, unless another node holds the singleton. */
  acquireSingleton(name: string, owner: string): Promise<number | undefined>;
  releaseSingleton(name: string, owner: string): Promise<void>;
  singletonTransaction<Value>(run: UserFunction<Value>, term: Term): Promise<Value>;
}

/** Why a node's work moved. A node gives its own lease up when it has `left`, or when its main thread is `blocked`. */
export type Grounds = "left" | "gone" | "silent" | "expired" | "blocked";

/** What the store must know of a task name to look after its rows without the handler's code. */
export interface Declaration {
  readonly name: string;
  readonly version: number;
  readonly maxWaiting: number;
  readonly keepDoneMs: number;
  readonly keepDeadMs: number;
  readonly hasOnDead: boolean;
  readonly hasCron: boolean;
  readonly hasKey: boolean;
  readonly hasTags?: boolean | undefined;
  /** With this and the next two fields, the store can time out an attempt that has blocked its node's event loop. */
  readonly timeoutMs: number;
  readonly retries: number;
  readonly backoff: Backoff;
}

export interface NewLease {
  readonly id: string;
  /** Names the process's database connections. It outlives a node id. */
  readonly tag: string;
  readonly host: string;
  readonly pid: number;
  /** Identifies the pid namespace: processes with the same value can look up each other's pids. */
  readonly machine: string | null;
  /** The process's start time, which distinguishes it from a later process that reuses its pid. */
  readonly born: string | null;
  readonly address: string | null;
  readonly pooled: boolean;
  readonly maxConnections?: number | undefined;
  readonly serves: readonly Served[];
}

/** A task name that a node has a handler for. */
export interface Served {
  readonly name: string;
  readonly version: number;
  readonly limits: Limits | undefined;
  readonly slots?: number | undefined;
}

export interface Lease extends Pick<NewLease, "id" | "pid" | "machine" | "born" | "address"> {
  readonly beat: number;
  /** How soon after its last heartbeat the node meant to send the next. */
  readonly heartbeatMs: number;
  readonly evicted: Grounds | null;
  /** Whether PostgreSQL has a connection from it. Null where that cannot be known. */
  readonly connected: boolean | null;
  /** False for a lease that came with a copy of the store, and for a live one until its first heartbeat after a failover. */
  readonly beatsHere: boolean;
  /** It has had a heartbeat lately, which reported no problem. */
  readonly isHealthy: boolean;
}

/** Something that keeps failing on a node, as its heartbeats report it. */
export interface NodeProblem {
  readonly message: string;
  readonly remedy: string;
}

export interface LeaseReading {
  readonly leases: readonly Lease[];
  /** Identifies the database connection that made this reading. */
  readonly observerSession: string | null;
  /** Changes when the database restarts, fails over or moves. Null if there are no leases. */
  readonly instance: string | null;
}

export interface Heartbeat {
  /** The gossip address, which changes when the gossip key does. */
  readonly address?: string | undefined;
  readonly problems?: readonly NodeProblem[];
  /** How soon the node will send its next heartbeat. Default: as it last said. */
  readonly nextInMs?: number;
  /** Whether the node's other connections may go through a pooler, which this heartbeat bypasses. */
  readonly hasDirectStore?: boolean;
}

export const RECENT_BEAT_MS = 3000;

/** A lease with no heartbeat for this long is abandoned: any live peer would have evicted its node by then. */
export const ABANDONED_MS = 12_000;

export interface GossipKey {
  readonly key: string;
  /** The database instance. The key needs reading again only when this changes. */
  readonly instance: string;
}

export interface Eviction {
  readonly id: string;
  /** The heartbeat counter as it was last seen. Only a node that gives up its own lease leaves this out. */
  readonly beat?: number;
  readonly grounds: Grounds;
  readonly by: string;
  /** The `seq` of the task that has blocked the event loop past its timeout, where that is known. */
  readonly blockedBy?: number | undefined;
}

export interface Freed {
  /** Undefined if the lease was already deleted. */
  readonly grounds?: Grounds;
  readonly tasks: readonly {
    readonly id: string;
    readonly name: string;
    readonly attempts: number;
    /** Set if the task died of the eviction. */
    readonly error: string | undefined;
  }[];
  /** True if the lease is gone. Otherwise some rows were locked, and somebody must call again. */
  readonly finished: boolean;
}

/** One node's time as the holder of a singleton. */
export interface Term {
  readonly name: string;
  readonly owner: string;
  readonly fence: number;
}
