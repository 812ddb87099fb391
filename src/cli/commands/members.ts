import { Command } from "commander";
import { formatDuration } from "../../base/duration.js";
import type { Member } from "../../cluster/types.js";
import { type NodeState, STATE_KEY } from "../../liveness/gossip/node-state.js";
import { type Fleet, leaseState, type NodeRow } from "../../store/contract.js";
import { readFleet } from "../connection/fleet.js";
import { listenToGossip } from "../connection/gossip.js";
import { type JsonFlag, jsonOption, note, report } from "../output/print.js";
import { type Session, type StoreFlag, storeOption, withStore } from "../connection/store.js";
import { table } from "../output/table.js";
import { paint, plural, relativeTime, safe } from "../output/text.js";

type Row = ReturnType<typeof toRow>;

const LISTEN_MS = 3000;

export function membersCommand(): Command {
  return new Command("members")
    .description("show each node as gossip sees it: status, phi, version, load and loop delay")
    .addOption(storeOption())
    .addOption(jsonOption())
    .action((flags: StoreFlag & JsonFlag) => withStore(flags, (session) => members(session, flags)));
}

async function members({ access }: Session, flags: JsonFlag): Promise<void> {
  const gossiping = (await readFleet(access)).nodes.filter(({ address, evicted }) => address !== null && !evicted);
  const { members: heard } = await listenToGossip(access, gossiping, {
    forMs: LISTEN_MS,
    isHeard: ({ state }) => STATE_KEY in state,
  });
  const fleet = await readFleet(access);
  const rows = fleet.nodes.map((node) => toRow(node, fleet, heard.get(node.id)));
  report(flags, { members: rows }, () => (rows.length === 0 ? "No node is running." : describe(rows, fleet.now)));
  const unheard = rows.filter(({ status, lease }) => status === "unheard" && lease === "live").length;
  if (unheard > 0)
    note(`Gossip from ${plural(unheard, "live node")} does not reach this machine, so only leases are shown for them.`);
}

function toRow(node: NodeRow, fleet: Fleet, member: Member | undefined) {
  const state = member?.state[STATE_KEY] as NodeState | undefined;
  return {
    id: node.id,
    host: node.host,
    pid: node.pid,
    address: node.address,
    status: member?.status ?? (node.address === null ? "no gossip" : "unheard"),
    phi: member?.phi ?? null,
    version: state?.version ?? null,
    running: node.running,
    slots: state?.slots ?? null,
    loopDelayMs: state?.loopDelayMs ?? null,
    lease: leaseState(node, fleet),
    beatAt: new Date(node.beatAt),
  };
}

function describe(rows: readonly Row[], now: number): string {
  const cells = rows.map(({ id, host, pid, status, phi, version, running, slots, loopDelayMs, lease, beatAt }) => [
    safe(id),
    `${safe(host)}:${pid}`,
    paint(status === "alive" ? "green" : "yellow", status),
    phi?.toFixed(1),
    version === null ? undefined : safe(version),
    slots === null ? String(running) : `${running}/${slots}`,
    loopDelayMs === null ? undefined : formatDuration(loopDelayMs),
    relativeTime(beatAt.getTime(), now) + (lease === "live" ? "" : paint("red", ` (${lease})`)),
  ]);
  const headings = ["node", "process", "status", "phi", "version", "load", "loop delay", "last beat"];
  return table(headings, cells, ["phi", "load", "loop delay"]);
}
