import { sleep } from "../../base/clock.js";
import { formatDuration } from "../../base/duration.js";
import type { Count } from "../../http/census.js";
import { unserved } from "../../http/problems.js";
import { observeFleet } from "../../node/observer.js";
import type { StoreAccess } from "../../store/access.js";
import type { Fleet, NodeRow } from "../../store/operations/fleet.js";
import { plural } from "../text.js";
import { type Finding, judged, ok, warn } from "./finding.js";

/** Past the time in which any live peer would have evicted it. */
const STALE_MS = 12_000;
const GOSSIP = { everyMs: 50, forMs: 4000 } as const;

const isBeating = ({ evicted, beatAt }: NodeRow, { now }: Fleet): boolean => !evicted && now - beatAt < STALE_MS;

export function checkNodes(fleet: Fleet): Finding {
  const stale = fleet.nodes.find((node) => !node.evicted && !isBeating(node, fleet));
  if (stale) {
    return warn("nodes", {
      message: `${stale.id} (pid ${stale.pid} on ${stale.host}) last beat ${formatDuration(fleet.now - stale.beatAt)} ago, and still holds its lease and ${plural(stale.running, "task")}.`,
      remedy: "Start a node: only a live one can take its work over.",
    });
  }
  const live = fleet.nodes.filter((node) => isBeating(node, fleet)).length;
  const none = { message: "None is running, so no task starts.", remedy: "Start one with `watchbill run`." };
  return judged("nodes", live === 0 ? none : undefined, `${plural(live, "node")} running.`);
}

export function checkNames({ queues }: Count): Finding {
  const paused = queues
    .filter((queue) => queue.paused && queue.counts.waiting > 0)
    .map(({ name }) => JSON.stringify(name));
  const held = {
    message: `Tasks are waiting under paused names: ${paused.join(", ")}.`,
    remedy: "Run `watchbill resume <name>`.",
  };
  return judged(
    "names",
    unserved(queues, 0) ?? (paused.length > 0 ? held : undefined),
    "Every waiting task has a node that serves it.",
  );
}

/** Joins the gossip as an onlooker. Its members pass on what they know, so a node that is missing is cut off from them too. */
export async function checkGossip(access: StoreAccess, fleet: Fleet): Promise<Finding> {
  const nodes = fleet.nodes.filter((node) => isBeating(node, fleet) && node.address !== null);
  const observer = nodes.length > 0 ? await observeFleet(access) : undefined;
  if (!observer) return ok("gossip", "No running node uses it.");
  const isMissing = ({ id }: NodeRow): boolean =>
    !observer.cluster.members().some(({ name, status }) => name === id && status === "alive");
  try {
    for (let waitedMs = 0; waitedMs < GOSSIP.forMs && nodes.some(isMissing); waitedMs += GOSSIP.everyMs)
      await sleep(access.clock, GOSSIP.everyMs);
    // One that stopped meanwhile is not blocked.
    const { nodes: remaining } = await access.store.readFleet();
    const missing = nodes.filter((node) => isMissing(node) && remaining.some(({ id }) => id === node.id));
    const [first] = missing;
    if (!first) return ok("gossip", `It reaches ${plural(nodes.length, "node")}.`);
    return warn("gossip", {
      message: `From here it does not reach ${missing.length} of ${plural(nodes.length, "node")}, such as ${first.id} at ${first.address}. If peers cannot either, tasks still run, but a takeover may take 12 s.`,
      remedy:
        "Let TCP and UDP through between the nodes (`gossip.bind` fixes the port), or set `gossip.advertise`. Run this on a node's own network.",
    });
  } finally {
    await observer.stop();
  }
}
