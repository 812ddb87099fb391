import { Command } from "commander";
import { formatDuration } from "../../base/duration.js";
import { leaseState, TASK_STATES } from "../../store/contract.js";
import { readFleet, servedNames, unfinished } from "../connection/fleet.js";
import { type JsonFlag, jsonOption, report } from "../output/print.js";
import { type Session, type StoreFlag, storeOption, withStore } from "../connection/store.js";
import { type Cell, table } from "../output/table.js";
import { heading, nameSome, paint, relativeTime, safe } from "../output/text.js";
import { GROUNDS } from "../../client/wording.js";

type Status = Awaited<ReturnType<typeof readStatus>>;

const EVICTIONS_SHOWN = 5;
const SCHEDULES_SHOWN = 20;

export function statusCommand(): Command {
  return new Command("status")
    .description("count tasks by name, and show nodes, pauses, singletons and schedules")
    .addOption(storeOption())
    .addOption(jsonOption())
    .action(async (flags: StoreFlag & JsonFlag) => report(flags, await withStore(flags, readStatus), describe));
}

async function readStatus({ access }: Session) {
  const { sumCounts } = await import("../../client/client.js");
  const { toScheduleSummary } = await import("../../client/schedules/schedule-info.js");
  const [fleet, rows] = await Promise.all([readFleet(access), access.calls.briefly(() => access.store.countTasks({}))]);
  const date = (ms: number | null): Date | null => (ms === null ? null : new Date(ms));
  const served = servedNames(fleet);
  const rowsByName = new Map([...served].map((name) => [name, [] as typeof rows]));
  for (const row of rows) rowsByName.set(row.name, [...(rowsByName.get(row.name) ?? []), row]);
  const tasks = [...rowsByName.keys()].sort().map((name) => ({ name, ...sumCounts(rowsByName.get(name) ?? []) }));
  const open = tasks.filter((counts) => unfinished(counts) > 0);
  return {
    store: access.store.location,
    now: new Date(fleet.now),
    counts: sumCounts(rows),
    tasks,
    unserved: open.map(({ name }) => name).filter((name) => !served.has(name)),
    nodes: fleet.nodes.map((node) => ({
      id: node.id,
      host: node.host,
      pid: node.pid,
      lease: leaseState(node, fleet),
      running: node.running,
      serves: node.serves.map(({ name }) => name),
      joinedAt: new Date(node.joinedAt),
      beatAt: new Date(node.beatAt),
    })),
    pauses: fleet.pauses.map(({ name, key, until }) => ({ name, key, until: date(until) })),
    singletons: fleet.singletons.map(({ name, owner, fence, since }) => ({
      name,
      node: owner,
      isHeld: fleet.nodes.some((node) => node.id === owner && leaseState(node, fleet) === "live"),
      fence,
      since: new Date(since),
    })),
    schedules: fleet.schedules
      .map(toScheduleSummary)
      .map(({ cron, ...schedule }) => ({ ...schedule, pattern: cron, lastTask: schedule.lastRun?.id ?? null })),
    hasMoreSchedules: fleet.hasMoreSchedules,
    evictions: fleet.evictions
      .filter(({ grounds }) => grounds !== "left")
      .map(({ node, host, pid, grounds, at }) => ({ node, host, pid, grounds, at: new Date(at) })),
  };
}

function describe(status: Status): string {
  const now = status.now.getTime();
  const when = (at: Date): string => relativeTime(at.getTime(), now);
  const age = (at: Date): string => formatDuration(Math.max(0, now - at.getTime()));
  const section = (title: string, headings: string[], rows: Cell[][]): string | false =>
    rows.length > 0 && `${heading(title)}\n${table(headings, rows)}`;

  const tasks = status.tasks.map((counts) => [
    safe(counts.name),
    ...TASK_STATES.map((state) => counts[state]),
    counts.oldestDueAt && age(counts.oldestDueAt),
  ]);
  const nodes = status.nodes.map(({ id, host, pid, lease, running, joinedAt, beatAt, serves }) => [
    safe(id),
    `${safe(host)}:${pid}`,
    running,
    age(joinedAt),
    lease === "live" ? when(beatAt) : paint("red", `${when(beatAt)} (${lease})`),
    nameSome(serves, 3),
  ]);
  const pauses = status.pauses.map(({ name, key, until }) => [
    safe(name),
    key === null ? "(all)" : safe(key),
    until ? `${when(until)}, after a RetryAfterError` : "when resumed",
  ]);
  const singletons = status.singletons.map(({ name, node, isHeld, fence, since }) =>
    node === null || !isHeld
      ? [safe(name), paint("yellow", "none"), fence, undefined]
      : [safe(name), safe(node), fence, when(since)],
  );
  const schedules = status.schedules
    .slice(0, SCHEDULES_SHOWN)
    .map(({ id, name, pattern, timeZone, paused, nextAt }) => [
      safe(id),
      safe(name),
      safe(pattern),
      safe(timeZone),
      paused ? "paused" : nextAt && when(nextAt),
    ]);
  const evictions = status.evictions
    .slice(0, EVICTIONS_SHOWN)
    .map(({ node, host, pid, at, grounds }) => [safe(node), `${safe(host)}:${pid}`, when(at), GROUNDS[grounds]]);

  return [
    `${heading("Store")} ${safe(status.store)}`,
    section("Tasks", ["name", ...TASK_STATES, "longest wait"], tasks) || "There are no tasks.",
    status.unserved.length > 0 && paint("yellow", `No running node serves: ${nameSome(status.unserved, 20)}`),
    section("Nodes", ["node", "process", "running", "up", "last beat", "serves"], nodes) ||
      "No node is running. Start one with: watchbill run <file>",
    section("Paused", ["name", "key", "ends"], pauses),
    section("Singletons", ["name", "node", "fence", "started"], singletons),
    section("Schedules", ["id", "name", "pattern", "zone", "next"], schedules),
    status.schedules.length > SCHEDULES_SHOWN && "There are more schedules. List them with: watchbill schedules",
    section("Recent evictions", ["node", "process", "when", "why"], evictions),
  ]
    .filter(Boolean)
    .join("\n\n");
}
