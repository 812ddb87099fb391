import { formatDuration } from "../../base/duration.js";
import type { Member } from "../../cluster/types.js";
import type { QueueStats } from "../../monitoring/statistics/queue-statistics.js";
import { failingNodes, scheduleProblem, unserved } from "../../monitoring/diagnosis/problems.js";
import type { StoreAccess } from "../../store/access.js";
import { type Fleet, isLive } from "../../store/contract.js";
import { listenToGossip } from "../connection/gossip.js";
import { plural } from "../output/text.js";
import { type Finding, fail, warnIf, ok, warn } from "./finding.js";

const GOSSIP_MS = 4000;

export function checkNodes({ fleet, liveNodes }: QueueStats): Finding {
  const stale = fleet.nodes.find((node) => !node.evicted && !isLive(node, fleet));
  if (stale) {
    return warn("nodes", {
      message: `${stale.id} (pid ${stale.pid} on ${stale.host}) last beat ${formatDuration(fleet.now - stale.beatAt)} ago, and still holds its lease and ${plural(stale.running, "task")}.`,
      remedy: "Start a node: only a live one can take its work over.",
    });
  }
  const none = { message: "None is running, so no task starts.", remedy: "Start one with `watchbill run`." };
  return warnIf("nodes", liveNodes === 0 ? none : undefined, `${plural(liveNodes, "node")} running.`);
}

export function checkWork({ fleet }: QueueStats): Finding {
  const problem = failingNodes(fleet) ?? scheduleProblem(fleet);
  return problem ? fail("work", problem) : ok("work", "No node reports anything that keeps failing.");
}

export function checkNames({ queues }: QueueStats): Finding {
  const paused = queues
    .filter((queue) => queue.paused && queue.counts.waiting > 0)
    .map(({ name }) => JSON.stringify(name));
  const held = {
    message: `Tasks are waiting under paused names: ${paused.join(", ")}.`,
    remedy: "Run `watchbill resume <name>`.",
  };
  return warnIf(
    "names",
    unserved(queues, 0) ?? (paused.length > 0 ? held : undefined),
    "Every waiting task has a node that serves it.",
  );
}

/**
 * Checks that gossip reaches every node. Members relay news, so a node that is unknown here is cut off from them too.
 */
export async function checkGossip(access: StoreAccess, fleet: Fleet): Promise<Finding> {
  const nodes = fleet.nodes.filter((node) => isLive(node, fleet) && node.address !== null);
  if (nodes.length === 0) return ok("gossip", "No running node uses it.");
  const isHeard = (member: Member | undefined): boolean => member?.status === "alive";
  const { members, trouble } = await listenToGossip(access, nodes, { forMs: GOSSIP_MS, isHeard });
  if (trouble?.cause === "mismatch")
    return warn("gossip", { message: trouble.message, remedy: "Give every node the same option `gossip`." });
  // A node that stopped during the check is not unreachable.
  const remaining = new Set((await access.store.readFleet()).nodes.map(({ id }) => id));
  const missing = nodes.filter(({ id }) => !isHeard(members.get(id)) && remaining.has(id));
  const [first] = missing;
  if (!first) return ok("gossip", `It reaches ${plural(nodes.length, "node")}.`);
  return warn("gossip", {
    message: `From here it does not reach ${missing.length} of ${plural(nodes.length, "node")}, such as ${first.id} at ${first.address}. If peers cannot either, tasks still run, but a takeover may take 12 s.`,
    remedy:
      "Let TCP and UDP through between the nodes (`gossip.bind` fixes the port), or set `gossip.advertise`. Run this on a node's own network.",
  });
}
