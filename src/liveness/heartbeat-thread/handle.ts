import { deferred } from "../../base/deferred.js";
import type { Emitter } from "../../base/emitter.js";
import { WatchbillError } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import type { Logger } from "../../base/logger.js";
import { decodeValue } from "../../base/values.js";
import type { ClusterStats } from "../../cluster/types.js";
import { type RemoteCluster, remoteCluster } from "../../cluster/thread-bridge/remote.js";
import type { StoreAccess } from "../../store/access.js";
import type { NodeProblem } from "../../store/contract.js";
import type { FailureStreak } from "../../store/retrying/failure-streaks.js";
import { type Supervisor, supervisor } from "../../supervision/supervisor/supervisor.js";
import type { FunctionChild, ThreadChild } from "../../supervision/types.js";
import type { ErrorData } from "../../definitions/error-data.js";
import type { LeaseState } from "../lease-state.js";
import { QuickHeartbeats } from "../quick-heartbeats.js";
import type { NodeEvents } from "../../definitions/events.js";
import { HintOutbox } from "../gossip/hint-outbox.js";
import { type FromHeartbeatThread, restoreError, type ToHeartbeatThread } from "./messages.js";

export type HeartbeatChild = Pick<ThreadChild, "thread" | "data"> | Pick<FunctionChild, "run">;

export interface HeartbeatHandleDependencies {
  readonly child: HeartbeatChild;
  readonly access: StoreAccess;
  readonly lease: LeaseState;
  readonly events: Emitter<NodeEvents>;
  readonly logger: Logger;
  /** While false, a new lease is not used for tasks or singletons. */
  readonly hasAccess: () => boolean;
  readonly holdsTasks: () => boolean;
}

const LEAVE_MS = 3000;

/**
 * The main thread's handle on the heartbeat thread. It keeps that thread running, and turns its messages into lease
 * state, events and log lines.
 */
export class HeartbeatHandle {
  readonly cluster: RemoteCluster;
  id = "";
  /** Why the last heartbeat, or the last try at joining, failed. */
  storeError: WatchbillError | undefined;
  /** How long the last heartbeat took. */
  heartbeatMs: number | undefined;
  /** How many heartbeats have committed. */
  heartbeats = 0;
  gossip: ClusterStats | undefined;
  readonly #deps: HeartbeatHandleDependencies;
  readonly #supervisor: Supervisor;
  readonly #outbox: HintOutbox;
  readonly #quick: QuickHeartbeats;
  readonly #started = deferred();
  #onClusterMessage: ((message: unknown) => void) | undefined;
  #isStopping = false;
  readonly #evictorFailures: FailureStreak;
  #hasHealthyPeer = false;
  #problems: readonly NodeProblem[] = [];
  /** The lease that this node has asked to give up. Heartbeats for it may still be on their way. */
  #releasedId: string | undefined;

  constructor(deps: HeartbeatHandleDependencies) {
    const { access, child, lease, logger } = deps;
    const { clock, random } = access;
    this.#deps = deps;
    this.#evictorFailures = access.calls.failures.track("Taking over from other nodes");
    this.#supervisor = supervisor({
      maxRestarts: Infinity,
      children: [{ id: "heartbeat", stopTimeout: LEAVE_MS, ...child }],
      clock,
      random,
    });
    this.#outbox = new HintOutbox(clock, (hints) => this.#send({ type: "hints", hints }));
    this.#quick = new QuickHeartbeats(clock, deps.holdsTasks, (areQuick) => this.#send({ type: "pace", areQuick }));
    this.cluster = remoteCluster(
      {
        post: (message) => this.#send({ type: "cluster", message }),
        onMessage: (listener) => (this.#onClusterMessage = listener),
      },
      clock,
    );
    let hasPeers = false;
    this.cluster.on(
      "member",
      () => (hasPeers = this.cluster.members().filter(({ status }) => status === "alive").length > 1),
    );
    access.hints.on((hint, isOwn) => {
      if (isOwn && hasPeers && !this.#isStopping) this.#outbox.add(hint);
    });
    this.#supervisor.on("message", ({ message }) => this.#receive(message as FromHeartbeatThread));
    // With no listener, the supervisor would emit a process warning.
    this.#supervisor.on("abandoned", ignore);
    this.#supervisor.on("exit", ({ error }) => {
      this.cluster.detach();
      this.#quick.reset();
      if (this.#isStopping) return;
      this.#started.reject(error);
      lease.lose();
      logger.error({ err: error }, "The heartbeat thread ended, and is started again.");
    });
  }

  /**
   * Whether gossip has elected this node, or nobody. It decides which node does the work that the fleet needs only
   * once.
   */
  get isLeaderOrAlone(): boolean {
    const leader = this.cluster.leader();
    return leader === undefined || leader.name === this.id;
  }

  /** Resolves once the node has joined, or has found the store down. It then goes on trying. */
  async start(): Promise<void> {
    if ("thread" in this.#deps.child && process.permission?.has("worker") === false) {
      throw new WatchbillError("INVALID_OPTION", {
        message: "A node sends its heartbeats from a worker thread, and Node's permission model forbids threads.",
        remedy: "Start Node with `--allow-worker`.",
      });
    }
    await Promise.all([this.#supervisor.start(), this.#started.promise]);
  }

  /** Gives the lease up, which releases whatever the node still holds. */
  async stop(): Promise<void> {
    // Before the thread leaves the cluster, so that a leader's successor need not wait for its lease to expire.
    await this.cluster.stepDown();
    this.#outbox.flush();
    this.#isStopping = true;
    this.#quick.reset();
    await this.#supervisor.stop();
  }

  taskStarted(): void {
    this.#quick.taskStarted();
  }

  /** Sends `problems` to the store with each heartbeat, where peers and `watchbill doctor` see them. */
  publish(problems: readonly NodeProblem[]): void {
    if (problems.length + this.#problems.length === 0) return;
    this.#problems = problems;
    this.#send({ type: "problems", problems });
  }

  /**
   * Releases every task and singleton over the heartbeat thread's own connections. With no healthy peer to take them,
   * that would only discard work that may yet be recorded, so it does nothing.
   */
  releaseLease(heldTasks: number): void {
    const { lease, logger } = this.#deps;
    const id = lease.owner;
    if (id === undefined || !this.#hasHealthyPeer || this.#isStopping) return;
    logger.error({ node: id, tasks: heldTasks }, "This node cannot use the store, so it hands its tasks to its peers.");
    this.#releasedId = id;
    // Before the store is told, so that handlers and singletons are aborted before a peer can start them.
    lease.lose();
    this.#send({ type: "leave", id });
  }

  #send(message: ToHeartbeatThread): void {
    this.#supervisor.send("heartbeat", message);
  }

  #receive(message: FromHeartbeatThread): void {
    const { access, lease, events, logger } = this.#deps;
    switch (message.type) {
      case "joining":
        this.id = message.id;
        this.#evictorFailures.end();
        return;
      case "evictor":
        return message.error ? this.#evictorFailures.failed(restoreError(message.error)) : this.#evictorFailures.end();
      case "heartbeat":
        return this.#onHeartbeat(message);
      case "store-error":
        return this.#onStoreError(restoreError(message.error));
      case "evicted":
        lease.lose();
        logger.warn(
          { node: message.id },
          "This node lost its lease. Its tasks have moved, and it joins again under a new id.",
        );
        return events.emit("evicted", { id: message.id });
      case "takeover":
        return this.#onTakeover(message);
      case "hints":
        for (const hint of message.hints) access.hints.receive(hint);
        return;
      case "log":
        return logger[message.level](message.fields, message.message);
      case "cluster":
        return this.#onClusterMessage?.(message.message);
    }
  }

  #onHeartbeat({
    id,
    sentAt,
    tookMs,
    gossip,
    hasHealthyPeer = false,
  }: Extract<FromHeartbeatThread, { type: "heartbeat" }>): void {
    const { lease, events, logger, hasAccess } = this.#deps;
    const hasJoined = lease.owner !== id && id !== this.#releasedId && hasAccess();
    this.heartbeats++;
    this.#quick.heartbeatCommitted();
    this.#hasHealthyPeer = hasHealthyPeer;
    this.heartbeatMs = tookMs;
    this.gossip = gossip;
    if (hasJoined || lease.owner === id) lease.renew(id, sentAt);
    if (this.storeError) {
      this.storeError = undefined;
      logger.warn({ node: id }, "The store is available again.");
      events.emit("store", { available: true });
    }
    if (hasJoined) events.emit("joined", { id });
    this.#started.resolve();
  }

  #onStoreError(error: WatchbillError): void {
    const { events, logger } = this.#deps;
    const isFirstError = !this.storeError;
    const isTransient = error.code === "STORE_UNAVAILABLE";
    this.storeError = error;
    if (isTransient) this.#started.resolve();
    else this.#started.reject(error);
    if (!isFirstError || (!isTransient && this.heartbeatMs === undefined)) return;
    logger.warn({ node: this.id, code: error.code }, `${error.message} This node keeps trying.`);
    events.emit("store", { available: false });
  }

  #onTakeover({ node, grounds, tasks }: Extract<FromHeartbeatThread, { type: "takeover" }>): void {
    const { events, logger } = this.#deps;
    if (grounds === "left") return;
    logger.warn({ node, grounds, tasks: tasks.length }, "A node was evicted, and its tasks were freed.");
    events.emit("takeover", { node, grounds, tasks: tasks.map(({ id }) => id) });
    for (const { id, name, attempts, error: encoded } of tasks) {
      if (encoded === undefined) continue;
      const error = decodeValue(encoded) as ErrorData;
      logger.error({ task: name, id, reason: error.message }, "A task died.");
      events.emit("dead", { id, name, attempt: attempts, durationMs: 0, error });
    }
  }
}
