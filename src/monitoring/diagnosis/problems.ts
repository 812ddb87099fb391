import { formatDuration } from "../../base/duration.js";
import { type ConnectionRoom, type Fleet, isLive, leaseState, type Snapshot } from "../../store/contract.js";
import { DEFAULT_CONNECTIONS, poolSizes } from "../../store/settings/pool-sizes.js";
import type { Queue } from "../statistics/queue-statistics.js";
import { type BacklogAlarm, describeAlarm } from "../statistics/backlog-growth.js";
import type { StoreVitals } from "../statistics/store-vitals.js";
import { isSkippingTicks } from "./skipped-ticks.js";

// The rules that detect problems. Health, the dashboard and the doctor all use them, so that they agree.

export interface Problem {
  readonly code:
    | "store"
    | "access"
    | "failing"
    | "node"
    | "wedged"
    | "lease"
    | "stale"
    | "connections"
    | "snapshot"
    | "clock"
    | "wal"
    | "disk"
    | "backlog"
    | "unserved"
    | "schedule"
    | "gossip"
    | "degradation"
    | "check";
  readonly message: string;
  readonly remedy: string;
}

const MIB = 1024 * 1024;
const OLD_SNAPSHOT = { ageMs: 300_000, transactions: 50_000 } as const;
const SKEW_MS = 1000;
/** Four times the size to which the write-ahead log is truncated. */
const LARGE_WAL_BYTES = 256 * MIB;
const LOW_DISK_BYTES = 256 * MIB;
/** Long enough for a deploy to bring a handler. */
export const UNSERVED_MS = 60_000;

/** What a busy node opens for its own work, and the same when its handlers are all in transactions. */
export function nodeConnections(maxConnections: number | null): { steady: number; peak: number } {
  const peak = maxConnections ?? DEFAULT_CONNECTIONS;
  return { steady: peak - (poolSizes("node", peak).handler ?? 0), peak };
}

export const formatBytes = (bytes: number): string =>
  bytes < 1024 * MIB ? `${(bytes / MIB).toFixed(1)} MiB` : `${(bytes / 1024 / MIB).toFixed(1)} GiB`;

export function tooFewConnections(room: ConnectionRoom | undefined, load: "steady" | "peak"): Problem | undefined {
  if (!room) return undefined;
  const { nodes, limit, others } = room;
  const needed = nodes.reduce<number>((sum, max) => sum + nodeConnections(max)[load], 0);
  if (needed <= limit - others) return undefined;
  return {
    code: "connections",
    message: `${nodes.length === 1 ? "One node" : `${nodes.length} nodes`} may open ${needed} connections, but PostgreSQL allows ${limit}, of which others hold ${others}. A node that cannot connect for its heartbeat loses its tasks.`,
    remedy:
      "Lower `store.maxConnections`, raise `max_connections` or the role's limit, run fewer nodes with more slots, or put a pooler in front.",
  };
}

const RELEASE: Record<Snapshot["kind"], (id: string) => [holder: string, remedy: string]> = {
  session: (pid) => [
    `The session with pid ${pid}`,
    `End its transaction, or run \`select pg_terminate_backend(${pid})\`.`,
  ],
  standby: (pid) => [
    `The standby served by pid ${pid}`,
    "End its long query, or turn `hot_standby_feedback` off there.",
  ],
  slot: (name) => [`The replication slot ${JSON.stringify(name)}`, "Let its standby catch up, or drop the slot."],
  prepared: (name) => [`The prepared transaction ${JSON.stringify(name)}`, "Commit it, or roll it back."],
};

export function oldSnapshot({ oldestSnapshot }: StoreVitals): Problem | undefined {
  if (!oldestSnapshot) return undefined;
  const { kind, id, application, ageMs, transactionsBehind } = oldestSnapshot;
  if ((ageMs ?? 0) < OLD_SNAPSHOT.ageMs && transactionsBehind < OLD_SNAPSHOT.transactions) return undefined;
  const [holder, remedy] = RELEASE[kind](id);
  const named = application === null ? holder : `${holder} (${JSON.stringify(application)})`;
  const age = `${transactionsBehind} transactions${ageMs === null ? "" : ` and ${formatDuration(ageMs)}`}`;
  return {
    code: "snapshot",
    message: `${named} holds a snapshot that is ${age} old. Until it lets go, vacuum cannot clear finished tasks away, and claims slow down.`,
    remedy,
  };
}

export function clockSkew({ clockSkewMs }: StoreVitals): Problem | undefined {
  if (Math.abs(clockSkewMs) < SKEW_MS) return undefined;
  return {
    code: "clock",
    message: `This machine's clock is ${formatDuration(Math.abs(clockSkewMs))} ${clockSkewMs > 0 ? "ahead of" : "behind"} the store's. Delays and leases do not depend on it, but log lines and any \`at\` worked out here do.`,
    remedy: "Synchronise both machines with NTP.",
  };
}

export function largeWal({ walBytes = 0 }: StoreVitals): Problem | undefined {
  if (walBytes < LARGE_WAL_BYTES) return undefined;
  return {
    code: "wal",
    message: `SQLite's write-ahead log has grown to ${formatBytes(walBytes)}. It cannot shrink while a reader keeps a transaction open.`,
    remedy: "Close the shell, backup or report that is reading the file. The log shrinks with the next writes.",
  };
}

export function lowDisk({ freeBytes = Infinity }: StoreVitals): Problem | undefined {
  if (freeBytes >= LOW_DISK_BYTES) return undefined;
  return {
    code: "disk",
    message: `The store's disk has ${formatBytes(freeBytes)} free.`,
    remedy: "Free some space, or shorten the tasks' `keep`.",
  };
}

export function storeProblems(vitals: StoreVitals): Problem[] {
  const connections = tooFewConnections(vitals.connections, "steady");
  return [connections, ...[oldSnapshot, clockSkew, largeWal, lowDisk].map((check) => check(vitals))].filter(
    (problem) => problem !== undefined,
  );
}

const NAMES_SHOWN = 5;

function nameSome(names: readonly string[]): string {
  const shown = names.slice(0, NAMES_SHOWN).map((name) => JSON.stringify(name));
  return shown.join(", ") + (names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "");
}

export function unserved(queues: readonly Queue[], forMs: number): Problem | undefined {
  const names = queues
    .filter(({ servedBy, counts, oldestWaitMs }) => servedBy === 0 && counts.waiting > 0 && oldestWaitMs >= forMs)
    .map(({ name }) => name);
  if (names.length === 0) return undefined;
  return {
    code: "unserved",
    message: `Tasks are waiting that no live node serves: ${nameSome(names)}.`,
    remedy: "Start a node that has their handler, check the spelling of the name, or cancel them.",
  };
}

/** A schedule whose last tick failed, or else those that a failing run blocks, or else those that no node serves. */
export function scheduleProblem(fleet: Fleet): Problem | undefined {
  const [failing, ...others] = fleet.failingSchedules;
  if (failing) {
    const more = others.length === 0 ? "" : " Other schedules have failed too.";
    return {
      code: "schedule",
      message: `The last tick of the schedule ${JSON.stringify(failing.id)} failed: ${failing.error}${more}`,
      remedy:
        "`watchbill schedules list --failing` shows them all. Remove the cause, and then trigger the schedule or wait for its next tick.",
    };
  }
  const blocked = fleet.schedules.filter((row) => row.lastState === "scheduled" && isSkippingTicks(row));
  if (blocked.length > 0) {
    return {
      code: "schedule",
      message: `Schedules are dropping their ticks, because their last run has failed and waits for its next try: ${nameSome(blocked.map(({ id }) => id))}.`,
      remedy: "Remove the cause of that run's error, or cancel the run.",
    };
  }
  const live = fleet.nodes.filter((node) => isLive(node, fleet));
  const served = new Set(live.flatMap(({ serves }) => serves.map(({ name }) => name)));
  const names = fleet.firstTicks
    .filter(({ name, dueAt }) => !served.has(name) && dueAt !== null && fleet.now - dueAt >= UNSERVED_MS)
    .map(({ name }) => name);
  if (names.length === 0) return undefined;
  return {
    code: "schedule",
    message: `Schedules are overdue, because no live node serves their task: ${nameSome(names)}.`,
    remedy: "Start a node that has the handler, check the spelling of the name, or delete the schedules.",
  };
}

/** Nodes that have stopped, and whose work no peer has taken over. */
export function staleNodes(fleet: Fleet): Problem | undefined {
  const [first, ...others] = fleet.nodes.filter((node) => leaseState(node, fleet) === "stale");
  if (!first) return undefined;
  const tasks = others.reduce((sum, { running }) => sum + running, first.running);
  const more = others.length === 0 ? "" : ` Other nodes that have stopped: ${others.length}.`;
  const held = tasks === 0 ? "" : ` Tasks that count as running, though nothing runs them: ${tasks}.`;
  return {
    code: "stale",
    message: `${first.id} (pid ${first.pid} on ${first.host}) has sent no heartbeat for ${formatDuration(fleet.now - first.beatAt)}, and no node has taken its work over.${more}${held}`,
    remedy: "Start a node: only a live one can take the work over.",
  };
}

/** The first problem that a live node's heartbeats report. */
export function failingNodes(fleet: Fleet, exceptId?: string): Problem | undefined {
  const [first, ...others] = fleet.nodes.filter(
    (node) => node.id !== exceptId && node.problems.length > 0 && isLive(node, fleet),
  );
  const problem = first?.problems[0];
  if (!problem) return undefined;
  const more = others.length === 0 ? "" : ` Other nodes with problems: ${others.length}.`;
  return {
    code: "node",
    message: `${first.id} (pid ${first.pid} on ${first.host}) reports: ${problem.message}${more}`,
    remedy: problem.remedy,
  };
}

export function growingBacklog(alarm: BacklogAlarm): Problem {
  return {
    code: "backlog",
    message: describeAlarm(alarm),
    remedy: "Add nodes or slots, look for a pause or a limit that holds it back, or enqueue less.",
  };
}

/** A store error as a problem. The remedy is removed from the error's message, which ends with it. */
export function storeFailure(error: unknown): Problem {
  const { message, remedy = "Check that the store is running and reachable." } = error as Error & { remedy?: string };
  return { code: "store", message: message.replace(remedy, "").trim(), remedy };
}
