import type { Level } from "../../resilience/degradation.js";
import type { SpaceSize } from "../../store/contract.js";
import { total } from "../statistics/queue-statistics.js";
import type { StoreStatus } from "../monitor.js";
import type { Problem } from "../diagnosis/problems.js";
import { storeWarnings, type Warning } from "../diagnosis/warnings.js";

export interface Probe {
  /** False only if restarting this process would help. */
  readonly live: boolean;
  /** It holds a lease, reaches the store, and is not draining. */
  readonly ready: boolean;
}

/** Fails by throwing, by returning false, or by taking over 2 s. */
export type HealthCheck = (context: { readonly signal: AbortSignal }) => unknown;

/** The part of health that comes from the store. Its figures are undefined while the store does not answer. */
export interface FleetHealth {
  readonly warnings: readonly Warning[];
  /** `capped` says that more are waiting than were counted. */
  readonly backlog: { readonly waiting: number; readonly capped: boolean; readonly oldestWaitMs: number } | undefined;
  readonly throughput: { readonly donePerSecond: number; readonly deadPerSecond: number } | undefined;
  /** Up to 100 tuple spaces. `capped` names the counts that are lower bounds. */
  readonly spaces: readonly SpaceSize[] | undefined;
  readonly store: {
    readonly responseMs: number | undefined;
    /** On PostgreSQL, of Watchbill's own tables. */
    readonly sizeBytes: number | undefined;
    /** `walBytes` and `freeBytes` are known only for SQLite. */
    readonly walBytes: number | undefined;
    readonly freeBytes: number | undefined;
    /** How far this machine's clock is ahead of the store's. */
    readonly clockSkewMs: number | undefined;
  };
}

/** What a node knows of itself without asking the store. */
export interface OwnHealth extends Probe {
  readonly problems: readonly Problem[];
  readonly id: string;
  readonly version: string;
  readonly draining: boolean;
  readonly running: number;
  readonly slots: number;
  /** The worst of the last 10 s. */
  readonly loopDelayMs: number;
  /** Attempts on this node that threw in the last minute. */
  readonly failuresPerMinute: number;
  readonly store: {
    readonly available: boolean;
    /** The share of the last minute in which this node's heartbeats failed. */
    readonly errorRate: number;
    /** How long its last heartbeat took to commit. */
    readonly beatMs: number | undefined;
  };
  readonly peers: { readonly alive: number; readonly suspect: number; readonly dead: number };
  readonly degradation: Level;
  readonly checks: Readonly<Record<string, { readonly ok: boolean; readonly tookMs: number; readonly error?: string }>>;
}

export type Health = OwnHealth &
  FleetHealth & {
    /** `down` is not ready. `degraded` is ready, with problems. */
    readonly status: "ok" | "degraded" | "down";
  };

export const statusOf = (ready: boolean, problems: readonly unknown[]): Health["status"] =>
  ready ? (problems.length > 0 ? "degraded" : "ok") : "down";

export function fleetHealth({ stats, vitals, spaces }: StoreStatus): FleetHealth {
  const { responseMs, sizeBytes, walBytes, freeBytes, clockSkewMs } = vitals ?? {};
  const queues = stats?.queues;
  return {
    warnings: vitals ? storeWarnings(vitals) : [],
    backlog: queues && {
      waiting: total(queues, ({ counts }) => counts.waiting),
      capped: queues.some(({ capped }) => capped.includes("waiting")),
      oldestWaitMs: Math.max(0, ...queues.map(({ oldestWaitMs }) => oldestWaitMs)),
    },
    throughput: queues && {
      donePerSecond: total(queues, ({ donePerSecond }) => donePerSecond),
      deadPerSecond: total(queues, ({ deadPerSecond }) => deadPerSecond),
    },
    spaces: spaces?.spaces,
    store: { responseMs, sizeBytes, walBytes, freeBytes, clockSkewMs },
  };
}
