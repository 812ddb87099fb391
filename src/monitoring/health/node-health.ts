import { every } from "../../base/clock.js";
import type { Emitter } from "../../base/emitter.js";
import { ignore } from "../../base/ignore.js";
import type { Logger } from "../../base/logger.js";
import { VERSION } from "../../base/version.js";
import { fleetHealth, type Health, type HealthCheck, type OwnHealth, type Probe, statusOf } from "./report.js";
import { Monitor } from "../monitor.js";
import { failingNodes, growingBacklog, type Problem, storeFailure, tooFewConnections } from "../diagnosis/problems.js";
import { SingleFlightCache } from "../../base/single-flight-cache.js";
import { type GossipMember, gossipMembersOf } from "../gossip-members.js";
import type { Level } from "../../resilience/degradation.js";
import { timeout } from "../../resilience/timeout.js";
import type { StoreAccess } from "../../store/access.js";
import { WATCHDOG_MS } from "../../liveness/event-loop-watchdog.js";
import { toErrorData } from "../../definitions/error-data.js";
import type { NodeEvents } from "../../definitions/events.js";
import type { FailureMonitor } from "./failure-monitor.js";
import type { HeartbeatHandle } from "../../liveness/heartbeat-thread/handle.js";

export interface HealthParts {
  readonly access: StoreAccess;
  /** Undefined while the node holds no lease. */
  readonly leaseOwner: () => string | undefined;
  readonly runningHandlers: () => number;
  /** When the claim round in progress began, or undefined between rounds. */
  readonly claimStartedAt: () => number | undefined;
  readonly heartbeat: Pick<
    HeartbeatHandle,
    "id" | "heartbeats" | "heartbeatMs" | "storeError" | "gossip" | "cluster" | "publish"
  >;
  readonly failures: FailureMonitor;
  readonly events: Emitter<NodeEvents>;
  readonly logger: Logger;
  readonly slots: number;
  readonly checks: Readonly<Record<string, HealthCheck>>;
  readonly level: () => Level;
  readonly isDraining: () => boolean;
  readonly isLeaderOrAlone: () => boolean;
}

// Durations are counted in watchdog ticks, so that a pause of the whole process does not look like a fault.
const ticksIn = (ms: number): number => ms / WATCHDOG_MS;
/** Three times the longest that one call to a working store may take. */
const STUCK_TICKS = ticksIn(30_000);
const NO_HEARTBEAT_TICKS = ticksIn(5000);
const DELAY_TICKS = ticksIn(10_000);
const KEPT_TICKS = ticksIn(60_000);
const CHECKS = { timeoutMs: 2000, freshMs: 1000 } as const;
const BACKLOG_MS = 15_000;

/** The health of one node. Its probes are answered from memory, so a slow store cannot make them slow. */
export class NodeHealth {
  readonly monitor: Monitor;
  readonly #parts: HealthParts;
  readonly #checks: SingleFlightCache<Health["checks"]>;
  readonly #ticks: { loopDelayMs: number; hasStore: boolean; failures: number }[] = [];
  #failures = 0;
  #seen: { heartbeats?: number; roundAt?: number | undefined } = {};
  #ticksWithoutHeartbeat = 0;
  #stuckTicks = 0;

  constructor(parts: HealthParts) {
    const { access, events, logger, isLeaderOrAlone } = parts;
    this.#parts = parts;
    this.monitor = new Monitor(access, (alarm) => {
      if (!isLeaderOrAlone()) return;
      const { message, remedy } = growingBacklog(alarm);
      logger.warn({ task: alarm.name, waiting: alarm.waiting }, `${message} ${remedy}`);
      events.emit("backlog", alarm);
    });
    this.#checks = new SingleFlightCache(access.clock, () => this.#runChecks());
    for (const outcome of ["failed", "dead"] as const) events.on(outcome, () => this.#failures++);
  }

  /** Call every `WATCHDOG_MS`. */
  tick(loopDelayMs: number): void {
    const { claimStartedAt, heartbeat, failures } = this.#parts;
    const { heartbeats } = heartbeat;
    const roundAt = claimStartedAt();
    this.#ticksWithoutHeartbeat = heartbeats === this.#seen.heartbeats ? this.#ticksWithoutHeartbeat + 1 : 0;
    const hasStore = this.#hasStore;
    // A claim that waits for a store which is down is not stuck, and a restart would not help it.
    this.#stuckTicks = hasStore && roundAt !== undefined && roundAt === this.#seen.roundAt ? this.#stuckTicks + 1 : 0;
    this.#seen = { heartbeats, roundAt };
    if (this.#stuckTicks === STUCK_TICKS)
      this.#parts.logger.error({}, `${STUCK_CLAIM_LOOP.message} ${STUCK_CLAIM_LOOP.remedy}`);
    if (this.#ticks.push({ loopDelayMs, hasStore, failures: this.#failures }) > KEPT_TICKS) this.#ticks.shift();
    this.#failures = 0;
    failures.tick(hasStore);
    heartbeat.publish(this.#stuckTicks < STUCK_TICKS ? failures.problems : [STUCK_CLAIM_LOOP, ...failures.problems]);
  }

  /**
   * Checks the connection limit once and the backlog regularly, so that both warn unasked. Returns a function that
   * stops it.
   */
  startBackgroundChecks(): () => void {
    const { access, logger, isLeaderOrAlone } = this.#parts;
    // A failure here is ignored, because the heartbeat thread reports an unreachable store.
    if (access.store.dialect === "postgres") {
      access.store.readVitals().then(({ connections }) => {
        const problem = tooFewConnections(connections, "steady");
        if (problem) logger.warn({ ...connections }, `${problem.message} ${problem.remedy}`);
      }, ignore);
    }
    return every(
      access.clock,
      BACKLOG_MS,
      () => void (isLeaderOrAlone() && this.monitor.statistics.read().catch(ignore)),
    );
  }

  get #hasStore(): boolean {
    return this.#parts.heartbeat.storeError === undefined && this.#ticksWithoutHeartbeat < NO_HEARTBEAT_TICKS;
  }

  probe(): Probe {
    const { leaseOwner, failures, isDraining } = this.#parts;
    const live = this.#stuckTicks < STUCK_TICKS;
    return { live, ready: live && this.#hasStore && failures.hasAccess && leaseOwner() !== undefined && !isDraining() };
  }

  async own(): Promise<OwnHealth> {
    const { runningHandlers, heartbeat, slots, level, isDraining } = this.#parts;
    const checks = await this.#checks.get(CHECKS.freshMs);
    const ticks = this.#ticks;
    const others = gossipMembersOf(heartbeat.cluster).filter(({ name, report }) => name !== heartbeat.id && report);
    const peers = (wanted: GossipMember["status"]): number => others.filter(({ status }) => status === wanted).length;
    const facts = {
      ...this.probe(),
      id: heartbeat.id,
      version: VERSION,
      draining: isDraining(),
      running: runningHandlers(),
      slots,
      loopDelayMs: Math.round(Math.max(0, ...ticks.slice(-DELAY_TICKS).map(({ loopDelayMs }) => loopDelayMs))),
      failuresPerMinute: ticks.reduce((sum, { failures }) => sum + failures, this.#failures),
      store: {
        available: this.#hasStore,
        errorRate: ticks.filter(({ hasStore }) => !hasStore).length / Math.max(1, ticks.length),
        beatMs: heartbeat.heartbeatMs,
      },
      peers: { alive: peers("alive"), suspect: peers("suspect"), dead: peers("dead") },
      degradation: level(),
      checks,
    };
    return { problems: this.#problemsIn(facts), ...facts };
  }

  async report(): Promise<Health> {
    const [own, storeStatus] = await Promise.all([this.own(), this.monitor.status()]);
    const fleet = fleetHealth(storeStatus);
    const isKnown = ({ code }: Problem): boolean => own.problems.some((problem) => problem.code === code);
    // What this node has published about itself is among its own problems, and fresher there.
    const peers = storeStatus.stats && failingNodes(storeStatus.stats.fleet, own.id);
    const shared = storeStatus.problems.filter((problem) => problem.code !== "node" && !isKnown(problem));
    const problems = [...own.problems, ...shared, ...(peers ? [peers] : [])];
    return {
      status: statusOf(own.ready, problems),
      ...own,
      ...fleet,
      problems,
      store: { ...own.store, ...fleet.store },
    };
  }

  #problemsIn({ live, store, draining, degradation, checks }: Omit<OwnHealth, "problems">): Problem[] {
    const { leaseOwner, heartbeat, failures } = this.#parts;
    const gossip = heartbeat.gossip?.trouble;
    const problems: (Problem | false | undefined)[] = [
      !live && STUCK_CLAIM_LOOP,
      !store.available &&
        storeFailure(heartbeat.storeError ?? new Error("This node's heartbeats are not getting through.")),
      ...failures.problems,
      store.available && failures.hasAccess && !draining && leaseOwner() === undefined && NO_LEASE,
      gossip && {
        code: "gossip",
        message: gossip.message,
        remedy:
          gossip.cause === "mismatch"
            ? "Give every node the same option `gossip`. Until then, tasks still run."
            : "Until then, tasks still run, but a takeover may take 12 s.",
      },
      degradation !== "normal" && {
        code: "degradation",
        message: `This node's degradation level is "${degradation}".`,
        remedy: "It recovers when the signals that raised it clear, or when the level is lowered by hand.",
      },
      ...Object.entries(checks).map(([name, { error }]): Problem | false => {
        const message = `The check ${JSON.stringify(name)} failed: ${error}`;
        return error !== undefined && { code: "check", message, remedy: "Look at what that check tests." };
      }),
    ];
    return problems.filter((problem) => !!problem);
  }

  async #runChecks(): Promise<Health["checks"]> {
    const { clock } = this.#parts.access;
    const results = Object.entries(this.#parts.checks).map(async ([name, check]) => {
      const startedAt = clock.now();
      const error = await timeout(CHECKS.timeoutMs, { clock })
        .execute(check)
        .then(
          (result) => (result === false ? "It returned false." : undefined),
          (thrown) => toErrorData(thrown).message,
        );
      const tookMs = Math.round(clock.now() - startedAt);
      return [name, error === undefined ? { ok: true, tookMs } : { ok: false, tookMs, error }] as const;
    });
    return Object.fromEntries(await Promise.all(results));
  }
}

const STUCK_CLAIM_LOOP: Problem = {
  code: "wedged",
  message: "This node's claim loop has been stuck for 30 s, though the store answers.",
  remedy: "Restart the process. An input schema that never settles is one cause.",
};

const NO_LEASE: Problem = {
  code: "lease",
  message: "This node holds no lease, so it runs no tasks.",
  remedy: "It is joining again by itself. The log says why it was evicted.",
};
