import type { Cancel, Clock } from "../../base/clock.js";
import type { Logger } from "../../base/logger.js";
import type { Random } from "../../base/random.js";
import type { Reply, Request } from "../protocols/envelope.js";
import type { Profile } from "../protocols/profiles.js";
import type { Network } from "../transport/types.js";
import type { Cluster, ClusterEvents, ClusterOptions, ClusterStats } from "../types.js";

/** What this member has observed of another's failure. The eviction policy decides what follows from it. */
export interface FailureEvidence {
  /**
   * The `clock.now()` of the peer's first missed keep-alive. Set only while its link is silent, direct and indirect
   * probes go unanswered, and phi is above its threshold.
   */
  readonly silentSince?: number;
  /** The link to the peer closed, and its port refuses new connections. */
  readonly refused: boolean;
}

export interface HostEvents extends ClusterEvents {
  /** The link to the named member broke, or there is new `evidence` that it has failed. */
  evidence: { readonly name: string };
  /**
   * Tells the thread bridge to copy the host's view again. Fires about once a second, and when `leaderLease()` changes.
   */
  refresh: undefined;
}

/** Who leads, and until when this member may rely on that. It is unrelated to a node's lease in the store. */
export interface LeaderLease {
  readonly leader: string;
  /** The expiry time on the host's clock. It is `Infinity` with `size: "open"`. */
  readonly untilMs: number;
  readonly hasMajority: boolean;
  /** Set only if the leader is this member. */
  readonly term: number | undefined;
}

/** How a request ended. `unanswered` means that it was sent, and may have run. */
export type RequestOutcome = Reply | { readonly outcome: "unanswered"; readonly text: string };

/** Answers a request, by calling `reply` at most once. */
export type Responder = (request: Request, reply: (reply: Reply) => void) => void;

/** The thread that uses a host through the thread bridge. */
export interface Delegate {
  readonly respond: Responder;
  /** Whether that thread has ended its work as leader, and will start no more. */
  hasSteppedDown(): boolean;
}

/**
 * A member whose protocols run in this thread, with the extra methods that a node needs for takeover. Unlike the public
 * `Cluster`, it can be allowed to write `watchbill:` keys and topics.
 */
export interface ClusterHost extends Cluster<HostEvents> {
  /**
   * Passes in the store's list of live nodes, which may include this one. The host keeps trying to connect to each
   * until a later list omits it.
   */
  setKnownNodes(peers: readonly { readonly name: string; readonly address: string }[]): void;
  evidence(name: string): FailureEvidence;
  stats(): ClusterStats;
  readonly size: ClusterOptions["size"];
  /** The lease from which `leader()` and `hasQuorum()` are derived. It may have expired, so check `untilMs`. */
  leaderLease(): LeaderLease | undefined;
  /** `ask`, with an encoded value. It calls `settle` once, and returns a function that gives the request up. */
  request(
    to: string,
    topic: string,
    value: string,
    timeoutMs: number,
    settle: (outcome: RequestOutcome) => void,
  ): Cancel;
  /** Passes on the requests that have no handler here, and lets `delegate` say when leaving may release votes. */
  delegateTo(delegate: Delegate): void;
}

export interface HostParts {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly logger: Logger;
  /** Replaces the settings that the option `profile` names, for an experiment that varies one of them. */
  readonly profile?: Profile;
}
