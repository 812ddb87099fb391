import { sleep } from "../base/clock.js";
import { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import type { Logger } from "../base/logger.js";
import { randomText } from "../base/random.js";
import { WakeableLoop } from "../base/wakeable-loop.js";
import type { ClusterPort } from "../cluster/thread-bridge/types.js";
import { StoreCalls } from "../store/retrying/calls.js";
import { type LeaseReading, type NodeProblem, RECENT_BEAT_MS } from "../store/contract.js";
import type { Hint } from "../store/hints.js";
import { EvictionPolicy, HEARTBEAT_MS, QUICK_HEARTBEAT_MS } from "./eviction-policy.js";
import type { EventLoopWatchdog } from "./event-loop-watchdog.js";
import { Evictor } from "./evictor.js";
import { FleetGossip } from "./gossip/fleet-gossip.js";
import { areOnDifferentKernels } from "./processes.js";
import type { HeartbeatEnvironment } from "./heartbeat-thread/environment.js";
import { copyError, type FromHeartbeatThread, type HeartbeatConfig } from "./heartbeat-thread/messages.js";

export interface LeaseKeeperDependencies extends HeartbeatEnvironment {
  readonly config: HeartbeatConfig;
  readonly watchdog: EventLoopWatchdog;
  readonly post: (message: FromHeartbeatThread) => void;
  readonly port: ClusterPort;
  readonly logger: Logger;
  readonly problems: () => readonly NodeProblem[];
  readonly areHeartbeatsQuick: () => boolean;
}

export const GAVE_UP = "The event loop was blocked past its deadline, so this node gave up its tasks.";

/** A node tells its peers that it is cut off when a heartbeat has failed, or has had no answer for this long. */
const UNANSWERED_MS = 1000;
const LEAVE_TRIES = 5;
const LEAVE_RETRY_MS = 20;

/** Acquires one lease and renews it with heartbeats, until the node leaves or is evicted. */
export class LeaseKeeper {
  readonly #id: string;
  readonly #deps: LeaseKeeperDependencies;
  readonly #policy: EvictionPolicy;
  readonly #ended = new AbortController();
  readonly #heartbeats: WakeableLoop;
  #gossip: FleetGossip | undefined;
  #mayHaveJoined = false;
  /** Set once the lease is given up, with the task that blocked the event loop if that is known. */
  #givenUp: { readonly blockedBy: number | undefined } | undefined;

  constructor(deps: LeaseKeeperDependencies) {
    this.#id = `node-${randomText(deps.random, 10)}`;
    this.#deps = deps;
    this.#policy = new EvictionPolicy(this.#id);
    this.#heartbeats = new WakeableLoop(deps.clock);
  }

  /** Peers learn that heartbeats have become quick only from the next one, so this sends it without waiting. */
  sendHeartbeatNow(): void {
    this.#heartbeats.wake();
  }

  broadcast(hints: readonly Hint[]): void {
    this.#gossip?.broadcast(hints);
  }

  leave(id: string): void {
    if (id === this.#id) this.#ended.abort();
  }

  /** Evicts this node itself, because its main thread is blocked past a deadline. */
  giveUp(): void {
    if (this.#ended.signal.aborted) return;
    this.#givenUp = { blockedBy: this.#deps.watchdog.runningTask };
    this.#deps.logger.error({ node: this.#id, ...this.#deps.watchdog.load }, GAVE_UP);
    this.#ended.abort();
  }

  async run(stopping: AbortSignal): Promise<void> {
    const { store, clock, processes, post } = this.#deps;
    const id = this.#id;
    const stop = (): void => this.#ended.abort();
    const { signal } = this.#ended;
    stopping.addEventListener("abort", stop);
    const evictor: Evictor = new Evictor({
      store,
      clock,
      processes,
      post,
      self: id,
      policy: this.#policy,
      gossip: () => this.#gossip,
      renewGossip: (reading) => this.#renewGossip(reading, evictor),
    });
    try {
      post({ type: "joining", id });
      await new StoreCalls(this.#deps, signal).persistently(() => this.#reportingErrors(this.#join(evictor)));
      await Promise.all([this.#sendHeartbeats(signal, evictor).finally(stop), evictor.run(signal)]);
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      stop();
      stopping.removeEventListener("abort", stop);
      if (!stopping.aborted && this.#mayHaveJoined) post({ type: "evicted", id });
      // If the store cannot be told, the lease runs out by itself.
      if (this.#mayHaveJoined) await this.#release(evictor).catch(ignore);
      await this.#gossip?.leave();
    }
  }

  async #join(evictor: Evictor): Promise<void> {
    const { store, config, processes } = this.#deps;
    await store.ready();
    if (store.dialect === "sqlite") await this.#refuseSecondKernel();
    const { pooled } = await store.route();
    await this.#joinGossip(evictor);
    this.#ended.signal.throwIfAborted();
    this.#mayHaveJoined = true;
    const lease = {
      ...processes.self,
      id: this.#id,
      tag: config.tag,
      address: this.#gossip?.address ?? null,
      pooled,
      maxConnections: config.maxConnections,
      serves: config.serves,
    };
    await store.join(lease, config.declarations);
  }

  async #joinGossip(evictor: Evictor): Promise<void> {
    const { store, config } = this.#deps;
    if (!config.gossip || this.#gossip) return;
    const options = { bind: (await store.route()).localAddress, ...config.gossip };
    this.#gossip = await FleetGossip.join(this.#deps, this.#id, options, evictor);
  }

  /** A move to another database, as by logical replication, changes the gossip key. The lease and its tasks are kept. */
  async #renewGossip(reading: LeaseReading, evictor: Evictor): Promise<void> {
    if (await this.#gossip?.hasStaleKey(reading)) {
      await this.#gossip?.leave();
      this.#gossip = undefined;
    }
    if (!this.#ended.signal.aborted) await this.#joinGossip(evictor);
  }

  async #refuseSecondKernel(): Promise<void> {
    const { store, processes } = this.#deps;
    const { now, nodes } = await store.readFleet();
    const remote = nodes.find(
      ({ machine, beatAt }) => areOnDifferentKernels(machine, processes.self.machine) && now - beatAt < RECENT_BEAT_MS,
    );
    if (!remote) return;
    throw new WatchbillError("STORE_UNSAFE", {
      message: `The SQLite store ${store.location} is in use from another machine, ${JSON.stringify(remote.host)}. Its locks do not hold between machines.`,
      remedy: "Use PostgreSQL to share a store between machines.",
    });
  }

  /** Keeps to its interval even after a failure. Backing off would let the lease expire. */
  #sendHeartbeats(signal: AbortSignal, evictor: Evictor): Promise<void> {
    const { store, clock, config, post, problems, areHeartbeatsQuick } = this.#deps;
    let storedIntervalMs = HEARTBEAT_MS;
    return this.#heartbeats.run(signal, async () => {
      const sentAt = clock.now();
      const nextInMs = areHeartbeatsQuick() ? QUICK_HEARTBEAT_MS : HEARTBEAT_MS;
      this.#heartbeats.wakeIn(nextInMs);
      const { hasDirectStore } = config;
      const heartbeat = { address: this.#gossip?.address, problems: problems(), nextInMs, hasDirectStore };
      const cancelTimer = clock.after(UNANSWERED_MS, () => {
        // A timer that is very late shows that this process was paused, which says nothing about the store.
        const wasPaused = clock.now() - sentAt > 2 * UNANSWERED_MS;
        if (!signal.aborted && !wasPaused) this.#gossip?.publishState({ isCutOff: true });
      });
      const isHeld = await this.#reportingErrors(store.heartbeat(this.#id, heartbeat)).catch(() => undefined);
      cancelTimer();
      if (isHeld === false || signal.aborted) return this.#ended.abort();
      this.#gossip?.publishState({ isCutOff: !isHeld });
      if (!isHeld) return this.#policy.heartbeatFailed();
      this.#policy.heartbeatCommitted(clock.now());
      if (nextInMs < storedIntervalMs) this.#gossip?.announceQuickHeartbeats();
      storedIntervalMs = nextInMs;
      post({
        type: "heartbeat",
        id: this.#id,
        sentAt,
        tookMs: clock.now() - sentAt,
        gossip: this.#gossip?.stats(),
        hasHealthyPeer: evictor.seesHealthyPeer,
      });
    });
  }

  #reportingErrors<Result>(call: Promise<Result>): Promise<Result> {
    return call.catch((error) => {
      if (error instanceof WatchbillError) this.#deps.post({ type: "store-error", error: copyError(error) });
      throw error;
    });
  }

  /** Ends the lease and frees the node's tasks. If a peer has evicted the node already, this helps to finish that. */
  async #release(evictor: Evictor): Promise<void> {
    const { store, clock } = this.#deps;
    const grounds = this.#givenUp ? "blocked" : "left";
    await store.markEvicted({ id: this.#id, grounds, by: this.#id, ...this.#givenUp });
    for (let tries = 1; !(await evictor.free(this.#id)) && tries < LEAVE_TRIES; tries++)
      await sleep(clock, LEAVE_RETRY_MS);
    if (!this.#givenUp) await store.uncountCrashes(this.#id);
  }
}
