import { randomText } from "../../base/random.js";
import { VERSION } from "../../base/version.js";
import type { ClusterHost, FailureEvidence } from "../../cluster/member/types.js";
import type { ClusterStats, Member } from "../../cluster/types.js";
import { hostCluster } from "../../cluster/member/host.js";
import { serveCluster } from "../../cluster/thread-bridge/serve.js";
import type { LeaseReading } from "../../store/contract.js";
import type { Hint } from "../../store/hints.js";
import { type NodeState, STATE_KEY } from "./node-state.js";
import { PeerDirectory } from "./peer-directory.js";
import type { Logger } from "../../base/logger.js";
import type { ClusterPort } from "../../cluster/thread-bridge/types.js";
import type { EventLoopWatchdog } from "../event-loop-watchdog.js";
import type { HeartbeatEnvironment } from "../heartbeat-thread/environment.js";
import type { FromHeartbeatThread, GossipOptions, HeartbeatConfig } from "../heartbeat-thread/messages.js";

const SECRET_LETTERS = 52;
const NAME_BYTES = 500;
const HINT_TOPIC = "watchbill:hints";
const QUICK_TOPIC = "watchbill:quick";
const HINTS_PER_BROADCAST = 40;
/** The published event-loop delay is rounded to this, or noise would keep an idle node's state changing. */
const DELAY_STEP_MS = 5;

export interface FleetGossipDependencies extends Pick<HeartbeatEnvironment, "store" | "clock" | "random" | "network"> {
  readonly config: Pick<HeartbeatConfig, "serves" | "slots">;
  readonly watchdog: EventLoopWatchdog;
  readonly post: (message: FromHeartbeatThread) => void;
  readonly port: ClusterPort;
  readonly logger: Logger;
}

/** A node's membership of the gossip cluster. It needs no set-up: the store holds the addresses and the secret. */
export class FleetGossip {
  readonly #host: ClusterHost;
  readonly #directory: PeerDirectory;
  readonly #deps: FleetGossipDependencies;
  readonly #tasks: string[];
  /** The members that say that they cannot reach the store. */
  readonly #cutOff = new Set<string>();
  #published = "";

  static async join(
    deps: FleetGossipDependencies,
    name: string,
    options: GossipOptions,
    evictor: { alert(): void; quicken(): void },
  ): Promise<FleetGossip> {
    // Outside the simulator, `random` draws on the system's secure source.
    const key = await deps.store.shareGossipKey(randomText(deps.random, SECRET_LETTERS));
    const host = await hostCluster({ size: "open", ...options, name, secret: key.key }, deps);
    host.on("evidence", () => evictor.alert());
    host.subscribe(QUICK_TOPIC, (_, { from }) => from !== name && evictor.quicken());
    return new FleetGossip(host, new PeerDirectory(deps.store, key), deps);
  }

  private constructor(host: ClusterHost, directory: PeerDirectory, deps: FleetGossipDependencies) {
    this.#directory = directory;
    this.#host = host;
    this.#deps = deps;
    let bytes = 0;
    this.#tasks = deps.config.serves
      .map(({ name }) => name)
      .filter((name) => (bytes += Buffer.byteLength(JSON.stringify(name)) + 1) < NAME_BYTES);
    this.publishState({ isCutOff: false });
    host.subscribe<Hint[]>(HINT_TOPIC, (hints, { from }) => from !== host.name && deps.post({ type: "hints", hints }), {
      onGap: () => deps.post({ type: "hints", hints: [{ kind: "changed" }] }),
    });
    const noteCutOff = ({ name, status, state }: Member): void => {
      const isLive = status === "alive" || status === "suspect";
      if (isLive && (state[STATE_KEY] as NodeState | undefined)?.isCutOff) this.#cutOff.add(name);
      else this.#cutOff.delete(name);
    };
    host.on("state", noteCutOff);
    host.on("member", noteCutOff);
    serveCluster(host, deps.port);
  }

  get address(): string {
    return this.#host.address;
  }

  updatePeers(reading: LeaseReading): void {
    this.#host.setKnownNodes(this.#directory.peersIn(reading));
  }

  hasStaleKey(reading: LeaseReading): Promise<boolean> {
    return this.#directory.hasStaleKey(reading);
  }

  suspicion(id: string): FailureEvidence {
    return this.#host.evidence(id);
  }

  isCutOff(id: string): boolean {
    return this.#cutOff.has(id);
  }

  stats(): ClusterStats {
    return this.#host.stats();
  }

  broadcast(hints: readonly Hint[]): void {
    for (let from = 0; from < hints.length; from += HINTS_PER_BROADCAST) {
      this.#host.broadcast(HINT_TOPIC, hints.slice(from, from + HINTS_PER_BROADCAST));
    }
  }

  /** Has peers read the leases now, and so learn up to a second sooner that this node's heartbeats are quick. */
  announceQuickHeartbeats(): void {
    this.#host.broadcast(QUICK_TOPIC, null);
  }

  publishState({ isCutOff }: { isCutOff: boolean }): void {
    const { watchdog, config } = this.#deps;
    const { running, loopDelayMs } = watchdog.load;
    const delayMs = Math.floor(loopDelayMs / DELAY_STEP_MS) * DELAY_STEP_MS;
    const state: NodeState = {
      version: VERSION,
      tasks: this.#tasks,
      running,
      slots: config.slots,
      loopDelayMs: delayMs,
      ...(isCutOff && { isCutOff }),
    };
    const summary = `${running} ${delayMs} ${isCutOff}`;
    if (this.#published === summary) return;
    this.#published = summary;
    this.#host.set(STATE_KEY, state);
  }

  leave(): Promise<void> {
    return this.#host.leave();
  }
}
