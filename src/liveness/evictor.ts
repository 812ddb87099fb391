import { WakeableLoop } from "../base/wakeable-loop.js";
import { isStoreError } from "../store/retrying/calls.js";
import type { LeaseReading } from "../store/contract.js";
import { HEARTBEAT_MS, type EvictionPolicy, type PeerEvidence } from "./eviction-policy.js";
import type { FleetGossip } from "./gossip/fleet-gossip.js";
import type { HeartbeatEnvironment } from "./heartbeat-thread/environment.js";
import { copyError, type FromHeartbeatThread } from "./heartbeat-thread/messages.js";

export interface EvictorDependencies extends Pick<HeartbeatEnvironment, "store" | "clock" | "processes"> {
  readonly post: (message: FromHeartbeatThread) => void;
  /** The id of the node that this evictor runs on. */
  readonly self: string;
  readonly policy: EvictionPolicy;
  readonly gossip: () => FleetGossip | undefined;
  readonly renewGossip: (reading: LeaseReading) => Promise<void>;
}

/**
 * After gossip reports a peer, leases are read this often. A peer's link closes a moment before its process has ended
 * and PostgreSQL has noticed.
 */
const ALERT = { everyMs: 20, forMs: 300 } as const;
const UNFINISHED_MS = 50;

/**
 * Evicts peers that have crashed, frozen or been cut off, and frees their tasks. It reads the leases, and
 * `EvictionPolicy` decides whom to evict.
 */
export class Evictor {
  /** Whether the last reading showed another node that could take this one's tasks. */
  seesHealthyPeer = false;
  readonly #deps: EvictorDependencies;
  readonly #loop: WakeableLoop;
  readonly #evidence: PeerEvidence;
  #alertUntil = -Infinity;
  #isFailing = false;

  constructor(deps: EvictorDependencies) {
    this.#deps = deps;
    this.#loop = new WakeableLoop(deps.clock);
    this.#evidence = {
      suspicion: (id) => deps.gossip()?.suspicion(id) ?? { refused: false },
      isCutOff: (id) => deps.gossip()?.isCutOff(id) ?? false,
      hasEnded: (lease) => deps.processes.hasEnded(lease),
    };
  }

  /** Call when gossip has new evidence about a peer. */
  alert(): void {
    this.#alertUntil = this.#deps.clock.now() + ALERT.forMs;
    this.#loop.wake();
  }

  /** Call when a peer says that its heartbeats have become quick. */
  quicken(): void {
    const { policy } = this.#deps;
    if (policy.quickReadEveryMs < policy.readEveryMs) this.#loop.wake();
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#loop.run(signal, async () => {
      this.#loop.wakeIn(HEARTBEAT_MS);
      try {
        await this.#round();
        if (this.#isFailing) this.#deps.post({ type: "evictor" });
        this.#isFailing = false;
      } catch (error) {
        if (!isStoreError(error)) throw error;
        // The next round tries again.
        this.#isFailing = true;
        this.#deps.post({ type: "evictor", error: copyError(error) });
      }
    });
  }

  async #round(): Promise<void> {
    const { store, clock, policy, self, gossip, renewGossip } = this.#deps;
    const askedAt = clock.now();
    const reading = await store.readLeases().catch((error) => {
      this.seesHealthyPeer = false;
      throw error;
    });
    this.seesHealthyPeer = reading.leases.some(({ id, evicted, isHealthy }) => id !== self && !evicted && isHealthy);
    policy.read(reading, askedAt, clock.now());
    this.#loop.wakeIn(askedAt + policy.readEveryMs - clock.now());
    gossip()?.updatePeers(reading);
    const { evict, nextAt } = policy.decide(clock.now(), this.#evidence);
    const evicted = reading.leases.filter((lease) => lease.evicted !== null && lease.id !== self).map(({ id }) => id);
    // Mark every peer before freeing any: freeing takes a while, and the remaining decisions would go stale.
    for (const eviction of evict) if (await store.markEvicted({ ...eviction, by: self })) evicted.push(eviction.id);
    for (const id of evicted) if (!(await this.free(id))) this.#loop.wakeIn(UNFINISHED_MS);
    if (nextAt < Infinity) this.#loop.wakeIn(nextAt - clock.now());
    if (clock.now() < this.#alertUntil) this.#loop.wakeIn(ALERT.everyMs);
    await renewGossip(reading);
  }

  /** Frees an evicted node's tasks. Returns true once its lease is gone, and false if the call must be repeated. */
  async free(id: string): Promise<boolean> {
    const { store, post } = this.#deps;
    await store.endTransactions(id);
    const { grounds, tasks, finished } = await store.freeEvicted(id);
    if (!grounds || (tasks.length === 0 && !finished)) return finished;
    post({ type: "takeover", node: id, grounds, tasks });
    if (finished) await store.mergeDeclarations();
    return finished;
  }
}
