import { realClock, sleep } from "../base/clock.js";
import { checkLogger, defaultLogger, type Logger, silentLogger } from "../base/logger.js";
import { checkOptions } from "../base/options.js";
import { realRandom } from "../base/random.js";
import type { ClusterHost } from "./member/types.js";
import type { Cluster, ClusterOptions, ClusterStats } from "./types.js";
import { hostCluster } from "./member/host.js";
import { CLUSTER_OPTIONS } from "./member/options.js";
import { socketNetwork } from "./transport/sockets.js";

export { WatchbillError } from "../base/errors.js";
export type { Logger } from "../base/logger.js";
export type {
  AskOptions,
  Cluster,
  ClusterEvents,
  ClusterOptions,
  ClusterStats,
  LeaderContext,
  Member,
  MemberStatus,
  RequestHandler,
  SubscribeOptions,
  Subscriber,
} from "./types.js";

export interface JoinOptions extends ClusterOptions {
  /** The default writes warnings and errors to standard error. `false` logs nothing. */
  readonly logger?: Logger | false;
}

/** What `joinCluster` gives. */
export interface JoinedCluster extends Cluster {
  /**
   * Returns this member's traffic counters, its counts of members and links, and any diagnosed network problem.
   *
   * @example
   * ```ts
   * import { joinCluster } from "watchbill/cluster";
   *
   * declare const secret: string;
   * const cluster = await joinCluster({ name: "web-2", secret });
   * const { members, trouble } = cluster.stats();
   * console.log(members.alive, trouble?.message);
   * ```
   */
  stats(): ClusterStats;
}

const FIRST_LINK_TIMEOUT_MS = 500;
const FIRST_LINK_POLL_MS = 5;

/**
 * Joins a cluster, or starts a new one. It needs no store. If no seed answers within half a second, it resolves anyway
 * and keeps trying in the background.
 *
 * @throws `INVALID_OPTION` if an option is missing, unknown or invalid.
 * @throws `ADDRESS_UNAVAILABLE` if `bind` or `advertise` does not resolve, or the port cannot be bound.
 *
 * @example
 * ```ts
 * import { joinCluster } from "watchbill/cluster";
 *
 * declare const secret: string;
 * const cluster = await joinCluster({ name: "web-2", secret, bind: "0.0.0.0:7946", seeds: ["web.internal:7946"] });
 * console.log(cluster.members());
 * await cluster.leave();
 * ```
 */
export async function joinCluster(options: JoinOptions): Promise<JoinedCluster> {
  checkOptions("joinCluster", options, { ...CLUSTER_OPTIONS, logger: "value" });
  checkLogger(options.logger);
  const { logger: given, ...clusterOptions } = options;
  const logger = given === false ? silentLogger : given || (await defaultLogger());
  const parts = { clock: realClock, random: realRandom, network: socketNetwork, logger };
  const host = await hostCluster(clusterOptions, parts, "user");
  if (options.seeds?.length) await waitForFirstLink(host);
  return host;
}

/**
 * Waits briefly for the first link. A running seed answers within milliseconds, and the caller can then list it and
 * broadcast to it as soon as `joinCluster` resolves.
 */
async function waitForFirstLink(host: ClusterHost): Promise<void> {
  const untilMs = realClock.now() + FIRST_LINK_TIMEOUT_MS;
  const isConnected = ({ links, members } = host.stats()): boolean => links > 0 && members.alive > 1;
  while (!isConnected() && realClock.now() < untilMs) await sleep(realClock, FIRST_LINK_POLL_MS);
}
