import type { FailureEvidence } from "../cluster/member/types.js";
import type { Grounds, Lease, LeaseReading } from "../store/contract.js";

export const HEARTBEAT_MS = 1000;
/** The time between heartbeats while a node holds tasks. Each heartbeat tells the store when the next is due. */
export const QUICK_HEARTBEAT_MS = 250;
/**
 * How long an idle peer's heartbeat counter must stay unchanged before it is evicted: if gossip finds it `silent`, if it
 * says that it is `cutOff` from the store, and with no other evidence. Quick heartbeats take 750 ms off the first two.
 * With `interval` as the time between the peer's heartbeats:
 *
 * - `silent` = interval + 2000 + 500, which is 3500 or 2750. A live node may pause for 2 s just before a heartbeat is
 *   due, and that heartbeat then has 500 ms to commit.
 * - `cutOff` = interval + 4000 + 250, which is 5250 or 4500. A heartbeat on a dead connection is given up after 4 s,
 *   and the next has 250 ms to connect and commit. So the loss of one connection evicts nobody.
 * - `SINGLETON_GRACE_MS` (2500) < 2750, the least of them all. A singleton's time counts from when a heartbeat was
 *   sent, and a peer's from when it read that heartbeat, which is later. So the singleton is told to stop first.
 */
export const EVICT_AFTER_MS = { silent: 3500, cutOff: 5250, expired: 10_000 } as const;
/**
 * Replaces `silent` for a peer that has had no heartbeat since our own stalled. If it shared the outage, it may have
 * begun a try just before the end, which takes 4 s to fail: 5500 = 4000 + 1000 until its next try + 500 to commit.
 */
const SILENT_AFTER_OUTAGE_MS = 5500;
/**
 * A longer gap between our own heartbeats means that we or the store stalled, so an unchanged counter proves nothing.
 */
const OWN_GAP_MS = 1500;
/** A fleet reads the leases about this many times for each quick heartbeat, until each node is down to once a second. */
const QUICK_READERS = 4;

export interface Eviction {
  readonly id: string;
  /** The store accepts the eviction only if the peer's heartbeat counter still has this value. */
  readonly beat: number;
  readonly grounds: Grounds;
}

export interface Decision {
  readonly evict: readonly Eviction[];
  /** When the next eviction falls due, if nothing changes. */
  readonly nextAt: number;
}

/** What is known of a peer from outside the store. */
export interface PeerEvidence {
  suspicion(id: string): FailureEvidence;
  /** Whether it says, by gossip, that its heartbeats are not getting through to the store. */
  isCutOff(id: string): boolean;
  /** Whether its process is on this machine and has ended. */
  hasEnded(lease: Lease): boolean;
}

interface PeerState {
  lease: Lease;
  /** When we first read the current value of its heartbeat counter. */
  unchangedSince: number;
  /** Its latest heartbeat is known to have committed after this time. */
  changedAfter: number;
  /** Our connection through which we last saw it connected to PostgreSQL. */
  seenConnectedBy: string | null;
  hasDisconnected: boolean;
}

/**
 * Decides when to evict a peer that has crashed, frozen or been cut off. `Evictor` carries the decisions out. It is
 * pure: the caller passes in its own monotonic times.
 */
export class EvictionPolicy {
  readonly #self: string;
  #peers = new Map<string, PeerState>();
  #lastHeartbeatAt = -Infinity;
  #steadySince = Infinity;
  #hasStalled = false;
  #lastAskedAt = -Infinity;

  constructor(self: string) {
    this.#self = self;
  }

  heartbeatCommitted(now: number): void {
    if (now - this.#lastHeartbeatAt > OWN_GAP_MS) {
      this.#hasStalled = this.#steadySince < Infinity;
      this.#steadySince = now;
    }
    this.#lastHeartbeatAt = now;
  }

  heartbeatFailed(): void {
    this.#lastHeartbeatAt = -Infinity;
  }

  /**
   * The store made the reading between `askedAt` and `now`. Both are needed, so that no counter is taken to have been
   * unchanged for longer than it was, or to have changed later than it did.
   */
  read({ leases, observerSession }: LeaseReading, askedAt: number, now: number): void {
    const peers = leases.filter(({ id, evicted }) => id !== this.#self && evicted === null);
    this.#peers = new Map(
      peers.map((lease) => {
        const before = this.#peers.get(lease.id);
        const seenConnectedBy = lease.connected ? observerSession : (before?.seenConnectedBy ?? null);
        // A restart or failover closes every connection, ours too. So a peer counts as disconnected only if the session
        // that saw it connected is still open.
        const hasDisconnected =
          lease.connected === false && observerSession !== null && seenConnectedBy === observerSession;
        const { unchangedSince, changedAfter } =
          before?.lease.beat === lease.beat ? before : { unchangedSince: now, changedAfter: this.#lastAskedAt };
        return [lease.id, { lease, unchangedSince, changedAfter, seenConnectedBy, hasDisconnected }];
      }),
    );
    this.#lastAskedAt = askedAt;
  }

  /** How soon to read the leases again. A count starts only with a reading, so they are quick while any heartbeats are. */
  get readEveryMs(): number {
    const isAnyQuick = [...this.#peers.values()].some(({ lease }) => lease.heartbeatMs < HEARTBEAT_MS);
    return isAnyQuick ? this.quickReadEveryMs : HEARTBEAT_MS;
  }

  /** In a larger fleet each node reads less often, because the first reading by any of them is enough. */
  get quickReadEveryMs(): number {
    const groups = Math.max(1, Math.ceil(this.#peers.size / QUICK_READERS));
    return Math.min(HEARTBEAT_MS, QUICK_HEARTBEAT_MS * groups);
  }

  decide(now: number, evidence: PeerEvidence): Decision {
    const evict: Eviction[] = [];
    let nextAt = Infinity;
    const isSteady = now - this.#lastHeartbeatAt <= OWN_GAP_MS;
    for (const peer of this.#peers.values()) {
      const { lease, unchangedSince, hasDisconnected } = peer;
      const { id, beat } = lease;
      const { silentSince, refused } = evidence.suspicion(id);
      if (evidence.hasEnded(lease) || (refused && hasDisconnected)) {
        evict.push({ id, beat, grounds: "gone" });
      } else if (isSteady) {
        const { grounds, afterMs } = this.#groundsFor(
          peer,
          refused || silentSince !== undefined,
          evidence.isCutOff(id),
        );
        const dueAt = Math.max(unchangedSince, this.#steadySince) + afterMs;
        if (dueAt <= now) evict.push({ id, beat, grounds });
        else nextAt = Math.min(nextAt, dueAt);
      }
    }
    return { evict, nextAt };
  }

  /** The grounds on which the peer can be evicted soonest, and how long its counter must stand still for them. */
  #groundsFor(peer: PeerState, isSilent: boolean, isCutOff: boolean): { grounds: Grounds; afterMs: number } {
    const soonerMs = HEARTBEAT_MS - peer.lease.heartbeatMs;
    // A heartbeat of the peer's since ours became steady shows that it is not still recovering from an outage that we
    // shared. Its trouble is then its own.
    const isAlone = peer.changedAfter >= this.#steadySince;
    if (isSilent) {
      const afterMs = this.#hasStalled && !isAlone ? SILENT_AFTER_OUTAGE_MS : EVICT_AFTER_MS.silent - soonerMs;
      return { grounds: "silent", afterMs };
    }
    if (isCutOff && isAlone) return { grounds: "expired", afterMs: EVICT_AFTER_MS.cutOff - soonerMs };
    return { grounds: "expired", afterMs: EVICT_AFTER_MS.expired };
  }
}
