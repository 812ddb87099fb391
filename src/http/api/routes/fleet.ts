import { leaseState } from "../../../store/contract.js";
import type { DashboardSource } from "../../source.js";
import type { Router } from "../router.js";
import type { FleetView } from "../types.js";

export function fleetRoutes(router: Router, { monitor, gossipMembers }: DashboardSource): void {
  router.poll("/fleet", async (): Promise<FleetView> => {
    const fleet = await monitor.access.store.readFleet();
    const members = gossipMembers();
    const nodes = fleet.nodes.map((row) => {
      const { serves, machine: _, ...node } = row;
      const gossip = members.find(({ name }) => name === node.id);
      return { ...node, lease: leaseState(row, fleet), serves: serves.map(({ name }) => name), gossip };
    });
    const singletons = fleet.singletons.map((singleton) => ({
      ...singleton,
      isHeld: nodes.some(({ id, lease }) => id === singleton.owner && lease === "live"),
    }));
    return { now: fleet.now, nodes, singletons, evictions: fleet.evictions };
  });
}
