import { AggregatorRegistry, Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Emitter } from "../base/emitter.js";
import { LEVELS } from "../resilience/degradation.js";
import { ABANDONED_MS, TASK_STATES } from "../store/contract.js";
import type { NodeEvents } from "../definitions/events.js";
import { isUncounted, type Queue } from "./statistics/queue-statistics.js";
import type { OwnHealth } from "./health/report.js";
import type { StoreStatus } from "./monitor.js";

// To bound cardinality, a label is a task name (at most `MAX_NAMES`), a space's name (at most `MAX_SPACES`) or a word from a
// fixed list, never an id or a key.

/** One metric as plain data, so that it can pass between processes. */
export interface Series {
  readonly name: string;
  readonly values: readonly { readonly labels: Labels; readonly value: number }[];
}

type Labels = Readonly<Partial<Record<string, string | number>>>;
type Reading = readonly [labels: Labels, value: number | undefined];

export const METRICS_TYPE = Registry.PROMETHEUS_CONTENT_TYPE;
const SECONDS = [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600];
const OUTCOMES = ["done", "failed", "dead", "suspended"] as const;

const seconds = (ms: number | null | undefined): number | undefined => (typeof ms === "number" ? ms / 1000 : undefined);

/** Builds gauges from current readings. An unknown reading is left out, so that it is not mistaken for zero. */
function gauges(rows: [name: string, help: string, readings: number | boolean | undefined | Reading[]][]) {
  const registry = new Registry();
  for (const [name, help, given] of rows) {
    const all: Reading[] = Array.isArray(given) ? given : [[{}, given === undefined ? undefined : Number(given)]];
    const readings = all.filter(([, value]) => value !== undefined);
    if (!readings[0]) continue;
    const labelNames = Object.keys(readings[0][0]);
    const gauge = new Gauge({ name: `watchbill_${name}`, help, labelNames, registers: [registry] });
    for (const [labels, value] of readings) gauge.set(labels, value as number);
  }
  return registry.getMetricsAsJSON();
}

/** Starts counting what a node does, and gives a function that reads its series. */
export function meterNode(
  events: Pick<Emitter<NodeEvents>, "on">,
  names: readonly string[],
  readHealth: () => Promise<OwnHealth>,
): () => Promise<Series[]> {
  const registry = new Registry();
  const named = (name: string, help: string, ...labelNames: string[]) => ({
    name: `watchbill_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const attempts = new Counter(named("attempts_total", "Attempts that ended on this node.", "task", "outcome"));
  const took = new Histogram({
    ...named("attempt_duration_seconds", "How long attempts ran.", "task"),
    buckets: SECONDS,
  });
  const waited = new Histogram({
    ...named("wait_seconds", "How long tasks were due before they started.", "task"),
    buckets: SECONDS,
  });
  const refused = new Counter(named("refused_writes_total", "Writes that came after their task had moved or ended."));
  const takeovers = new Counter(named("takeovers_total", "Times that this node freed another's tasks.", "grounds"));
  const moved = new Counter(named("taken_over_tasks_total", "Tasks that this node freed from others."));
  const evicted = new Counter(named("leases_lost_total", "Times that this node was evicted."));
  // A counter that first appears at 1 shows no increase.
  for (const task of names) for (const outcome of OUTCOMES) attempts.inc({ task, outcome }, 0);
  for (const grounds of ["gone", "silent", "expired", "blocked"]) takeovers.inc({ grounds }, 0);
  for (const outcome of OUTCOMES) {
    events.on(outcome, ({ name: task, durationMs }) => {
      attempts.inc({ task, outcome });
      took.observe({ task }, durationMs / 1000);
    });
  }
  events.on("started", ({ name: task, waitedMs }) => waited.observe({ task }, waitedMs / 1000));
  events.on("refused", () => refused.inc());
  events.on("evicted", () => evicted.inc());
  events.on("takeover", ({ grounds, tasks }) => {
    takeovers.inc({ grounds });
    moved.inc(tasks.length);
  });
  return async () => {
    const { store, peers, checks, ...node } = await readHealth();
    const now = await gauges([
      ["node_info", "Always 1.", [[{ version: node.version }, 1]]],
      ["node_live", "0 if this process needs restarting.", node.live],
      ["node_ready", "1 if this node holds a lease, reaches the store and is not draining.", node.ready],
      ["node_slots", "Handlers that this node may run at once.", node.slots],
      ["node_running", "Handlers that it is running.", node.running],
      ["node_loop_delay_seconds", "The event loop's worst delay in the last 10 s.", seconds(node.loopDelayMs)],
      ["node_beat_seconds", "How long the last heartbeat took to commit.", seconds(store.beatMs)],
      ["node_degradation_level", "From 0, normal, to 3, maintenance.", LEVELS.indexOf(node.degradation)],
      [
        "node_peers",
        "Other nodes, as gossip sees them.",
        Object.entries(peers).map(([status, count]) => [{ status }, count]),
      ],
      [
        "node_check_ok",
        "1 if one of your own checks passes.",
        Object.entries(checks).map(([check, { ok }]) => [{ check }, Number(ok)]),
      ],
    ]);
    return [...(await registry.getMetricsAsJSON()), ...now];
  };
}

export function labelled(series: readonly Series[], labels: Labels): Series[] {
  return series.map((metric) => ({
    ...metric,
    values: metric.values.map((value) => ({ ...value, labels: { ...value.labels, ...labels } })),
  }));
}

/** Renders a process's own series together with the store's metrics, which are the same from every process. */
export async function renderMetrics(own: readonly Series[], status: StoreStatus): Promise<string> {
  const { stats, vitals, spaces, problems } = status;
  const queues = stats?.queues ?? [];
  const byName = (read: (queue: Queue) => number | undefined): Reading[] =>
    queues.map((queue) => [{ task: queue.name }, read(queue)]);
  const byState = queues.flatMap((queue) =>
    TASK_STATES.map(
      (state): Reading => [{ task: queue.name, state }, isUncounted(queue, state) ? undefined : queue.counts[state]],
    ),
  );
  const bySpace = (count: "tuples" | "loans" | "waiters"): Reading[] =>
    (spaces?.spaces ?? []).map((space) => [{ space: space.name }, space[count]]);
  const snapshot = vitals?.connections && (vitals.oldestSnapshot ?? { transactionsBehind: 0 });
  const shared = await gauges([
    ["tasks", "Tasks in the store. Counts above 1,000 lag, and stop at 1,000,000.", byState],
    [
      "oldest_wait_seconds",
      "How long the oldest waiting task has been due.",
      byName(({ oldestWaitMs }) => seconds(oldestWaitMs)),
    ],
    ["max_waiting", "The backlog at which enqueues are refused.", byName(({ maxWaiting }) => maxWaiting)],
    ["serving_nodes", "Live nodes that have a handler for the name.", byName(({ servedBy }) => servedBy)],
    ["paused", "1 if the name is paused.", byName(({ paused }) => Number(paused))],
    ["space_tuples", "Tuples in a space, with those on loan.", bySpace("tuples")],
    ["space_loans", "Tuples that are on loan.", bySpace("loans")],
    ["space_waiters", "Tasks that are suspended until a tuple comes.", bySpace("waiters")],
    ["nodes", `Nodes that hold a lease, and sent a heartbeat in the last ${ABANDONED_MS / 1000} s.`, stats?.liveNodes],
    [
      "problem",
      "1 for each kind of problem found in the store or its queues.",
      problems.map(({ code }) => [{ code }, 1]),
    ],
    ["store_up", "1 if the store answered.", vitals !== undefined],
    ["store_response_seconds", "One round trip to the store.", seconds(vitals?.responseMs)],
    ["store_size_bytes", "The size of SQLite's file, or of Watchbill's tables in PostgreSQL.", vitals?.sizeBytes],
    ["store_wal_bytes", "The size of SQLite's write-ahead log.", vitals?.walBytes],
    ["store_free_bytes", "Free space on the disk of SQLite's file.", vitals?.freeBytes],
    ["store_snapshot_age_transactions", "How far the oldest snapshot holds vacuum back.", snapshot?.transactionsBehind],
    ["clock_skew_seconds", "How far this machine's clock is ahead of the store's.", seconds(vitals?.clockSkewMs)],
  ]);
  return AggregatorRegistry.aggregate([[...own, ...shared]]).metrics();
}
