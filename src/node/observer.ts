import { every } from "../base/clock.js";
import { ignore } from "../base/ignore.js";
import { silentLogger } from "../base/logger.js";
import { randomText } from "../base/random.js";
import type { ClusterHost } from "../cluster/contract.js";
import { hostCluster } from "../cluster/host.js";
import { socketNetwork } from "../cluster/sockets.js";
import type { StoreAccess } from "../store/access.js";
import { BEAT_MS } from "../takeover/lookout.js";
import { peersAmong } from "./fleet-gossip.js";

export interface Observer {
  readonly cluster: ClusterHost;
  stop(): Promise<void>;
}

/** Joins a fleet's gossip with no lease and no part in elections, to see what its nodes say of themselves. */
export async function observeFleet({ store, clock, random }: StoreAccess): Promise<Observer | undefined> {
  const secret = await store.readSecret();
  if (secret === undefined) return undefined;
  const options = { name: `observer-${randomText(random, 10)}`, secret, bind: (await store.route()).localAddress };
  const cluster = await hostCluster(options, { clock, random, network: socketNetwork, logger: silentLogger });
  const meet = (): Promise<void> => store.readLeases().then(({ leases }) => cluster.meet(peersAmong(leases)), ignore);
  const stopMeeting = every(clock, BEAT_MS, () => void meet());
  await meet();
  return {
    cluster,
    stop() {
      stopMeeting();
      return cluster.leave();
    },
  };
}
