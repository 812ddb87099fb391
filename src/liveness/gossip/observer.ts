import { every } from "../../base/clock.js";
import { ignore } from "../../base/ignore.js";
import { silentLogger } from "../../base/logger.js";
import { randomText } from "../../base/random.js";
import type { ClusterHost } from "../../cluster/member/types.js";
import { hostCluster } from "../../cluster/member/host.js";
import { socketNetwork } from "../../cluster/transport/sockets.js";
import type { StoreAccess } from "../../store/access.js";
import { HEARTBEAT_MS } from "../eviction-policy.js";
import { PeerDirectory } from "./peer-directory.js";

export interface Observer {
  readonly cluster: ClusterHost;
  stop(): Promise<void>;
}

/** Joins a fleet's gossip with no lease and no part in elections, to see what its nodes say of themselves. */
export async function observeFleet({ store, clock, random }: StoreAccess): Promise<Observer | undefined> {
  const join = async () => {
    const key = await store.readGossipKey();
    if (key === undefined) return undefined;
    const { localAddress } = await store.route();
    const options = { name: `observer-${randomText(random, 10)}`, secret: key.key, bind: localAddress, voter: false };
    const cluster = await hostCluster(options, { clock, random, network: socketNetwork, logger: silentLogger });
    return { cluster, directory: new PeerDirectory(store, key) };
  };
  const first = await join();
  if (!first) return undefined;
  let current = first;
  let isStopped = false;
  const updatePeers = async (): Promise<void> => {
    const reading = await store.readLeases();
    if (await current.directory.hasStaleKey(reading)) {
      const stale = current;
      current = (await join()) ?? stale;
      if (current !== stale) await (isStopped ? current : stale).cluster.leave();
    }
    current.cluster.setKnownNodes(current.directory.peersIn(reading));
  };
  let updating: Promise<unknown> | undefined;
  const updateOnce = () =>
    (updating ??= updatePeers()
      .catch(ignore)
      .finally(() => (updating = undefined)));
  const stopUpdating = every(clock, HEARTBEAT_MS, () => void updateOnce());
  await updateOnce();
  return {
    get cluster() {
      return current.cluster;
    },
    async stop() {
      stopUpdating();
      isStopped = true;
      await current.cluster.leave();
    },
  };
}
