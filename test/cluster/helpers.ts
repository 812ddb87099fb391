import { expect, onTestFinished } from "vitest";
import type { Member } from "../../src/cluster/types.js";
import {
  SimulatedCluster,
  type SimulatedClusterOptions,
  type SimulatedMember,
} from "../../src/sim/gossip/simulated-cluster.js";

/** A simulated cluster whose members have joined and linked. The test fails if any member logs an error. */
export async function formed(count: number, options: Partial<SimulatedClusterOptions> = {}): Promise<SimulatedCluster> {
  const sim = await SimulatedCluster.formed(count, { seed: 1, ...options });
  onTestFinished(() => expect(sim.log.filter(({ level }) => level === "error")).toEqual([]));
  sim.run(6000);
  return sim;
}

export const seen = (by: SimulatedMember, name: string): Member | undefined =>
  by.host.members().find((member) => member.name === name);

/** Returns a list that gains "observer: subject status" each time one of `members` sees a status change. */
export function recordChanges(members: readonly SimulatedMember[]): string[] {
  const changes: string[] = [];
  for (const { host, name } of members) {
    host.on("member", (member) => changes.push(`${name}: ${member.name} ${member.status}`));
  }
  return changes;
}

export const deaths = (changes: readonly string[]): string[] => changes.filter((change) => change.endsWith("dead"));

/** Returns a list that gains a member's name each time one of `members` has new evidence that it failed. */
export function recordEvidence(members: readonly SimulatedMember[]): string[] {
  const names: string[] = [];
  for (const { host } of members) host.on("evidence", ({ name }) => names.push(name));
  return names;
}

export const ips = (members: readonly SimulatedMember[]): string[] => members.map(({ ip }) => ip);

/** Runs the simulation, giving each running member the store's list of nodes once a second, as a node does. */
export function runWithStore(sim: SimulatedCluster, seconds: number, listed = sim.up): void {
  for (let second = 0; second < seconds; second++) {
    const peers = listed.map(({ name, host }) => ({ name, address: host.address }));
    for (const { host } of sim.running) host.setKnownNodes(peers);
    sim.run(1000);
  }
}

/** A turn for driving one protocol by hand. It collects the events, and drops messages and timers. */
export function manualTurn() {
  const events: unknown[] = [];
  const ignore = () => {};
  const emit = (event) => void events.push(event);
  return {
    nowMs: 0,
    awakeSinceMs: 0,
    random: () => 0,
    send: ignore,
    after: ignore,
    roughlyAfter: ignore,
    emit,
    events,
  };
}
