import { type Cancel, every, sleep } from "../base/clock.js";
import { type Duration, toMs } from "../base/duration.js";
import { inEmptyContext } from "../base/empty-context.js";
import { ignore } from "../base/ignore.js";
import { checkOptions } from "../base/options.js";
import { createClient } from "../client/client.js";
import { servedDefinitions } from "../definitions/definition.js";
import type { Server } from "../http/server.js";
import { type HasDashboardSource, SOURCE, type DashboardSource } from "../http/source.js";
import { WATCHDOG_MS } from "../liveness/event-loop-watchdog.js";
import { readSchedules } from "../maintenance/cron/cron.js";
import { gossipMembersOf } from "../monitoring/gossip-members.js";
import { loadSqliteDriver } from "../store/diagnostics.js";
import { stopped } from "../store/errors.js";
import { isStoreError } from "../store/retrying/calls.js";
import type { DrainResult } from "../worker/idle-detector.js";
import { assemble, type NodeParts, type ServedTasks } from "./assemble.js";
import type { Node, StartOptions } from "./options.js";
import type { Runtime } from "./runtime.js";

const DEFAULT_GRACE = "25s";

type Serve = (running: RunningNode) => Promise<Server>;

/** Starts and stops a node's parts in order. Users get only `node`. */
export class RunningNode {
  readonly node: Node & HasDashboardSource;
  readonly parts: NodeParts;
  readonly source: DashboardSource;
  readonly #cleanUp: Cancel[] = [];
  readonly #stopping = new AbortController();
  #drained: Promise<DrainResult> | undefined;
  #server: Server | undefined;
  #stopped: Promise<void> | undefined;

  /** The node's timers and loops outlive the request that may have started it, so they keep none of its async context. */
  static start(options: StartOptions, runtime: Runtime, serve?: Serve): Promise<RunningNode> {
    return inEmptyContext(async () => {
      const definitions = servedDefinitions(options.tasks ?? []);
      const schedules = await readSchedules(definitions.values());
      const running = new RunningNode(options, runtime, { definitions, schedules });
      try {
        await running.#start(options, runtime, serve);
        return running;
      } catch (error) {
        await running.stop({ grace: 0 });
        throw error;
      }
    });
  }

  private constructor(options: StartOptions, runtime: Runtime, tasks: ServedTasks) {
    this.parts = assemble(options, runtime, tasks, () => this.isStopping);
    const { access, producer, heartbeat, health, events } = this.parts;
    const server = () => this.#server;
    this.node = {
      ...createClient(access, producer, () => heartbeat.id),
      get id() {
        return heartbeat.id;
      },
      get url() {
        return server()?.url;
      },
      cluster: heartbeat.cluster,
      health: () => health.report(),
      on: (name, listener) => events.on(name, listener),
      drain: () => this.drain(),
      stop: (stopOptions) => this.stop(stopOptions),
      [SOURCE]: () => this.source,
    };
    this.source = {
      client: this.node,
      monitor: health.monitor,
      gossipMembers: () => gossipMembersOf(heartbeat.cluster),
    };
  }

  get isStopping(): boolean {
    return this.#stopped !== undefined;
  }

  /** Makes every loop look at the store now, without waiting for its next poll. */
  wake(): void {
    this.parts.maintenance.wake();
    this.parts.worker.claimer.wake();
  }

  async #start({ degradation }: StartOptions, { store, clock, testHooks }: Runtime, serve?: Serve): Promise<void> {
    const { events, heartbeat, watchdog, worker, health, supervisors } = this.parts;
    // The server starts first, so that a port in use costs no lease, and probes are answered while a migration runs.
    if (serve) this.#server = await serve(this);
    let tickedAt = clock.now();
    this.#cleanUp.push(
      every(clock, WATCHDOG_MS, () => {
        const loopDelayMs = Math.max(0, clock.now() - tickedAt - WATCHDOG_MS);
        tickedAt = clock.now();
        watchdog.tick(worker.slots.running, loopDelayMs);
        health.tick(loopDelayMs);
      }),
    );
    if (degradation) this.#cleanUp.push(degradation.on("change", () => this.wake()));
    events.on("store", ({ available }) => available && this.wake());
    const unlessUnavailable = (error: unknown) =>
      isStoreError(error) && error.code === "STORE_UNAVAILABLE" ? undefined : Promise.reject(error);
    // The heartbeat thread inherits this thread's choice of SQLite library. Choosing alone, it might load a second copy.
    if (store.dialect === "sqlite") await loadSqliteDriver();
    await Promise.all([heartbeat.start(), store.ready().catch(unlessUnavailable)]);
    this.parts.access.store.listen();
    if (!testHooks) this.#cleanUp.push(health.startBackgroundChecks());
    // Handlers may use the node, so none starts before the caller has it.
    clock.defer(() => {
      if (!this.isStopping) for (const each of [supervisors.loops, supervisors.singletons]) each.start().catch(ignore);
    });
  }

  /** Resolves when nothing is left that this node can run now. */
  async untilIdle(): Promise<void> {
    const { idleDetector, access } = this.parts;
    const { signal } = this.#stopping;
    signal.throwIfAborted();
    await idleDetector.untilIdle(signal);
    // A node that lives for a second never reaches its retention loop's first round, and the store would grow for ever.
    if (this.parts.isReadOnly()) return;
    const { attempts } = idleDetector;
    while (await access.calls.briefly(() => access.store.prune())) await sleep(access.clock, 0, signal);
    if (idleDetector.attempts !== attempts || this.parts.worker.slots.held > 0) await idleDetector.untilIdle(signal);
  }

  drain(): Promise<DrainResult> {
    this.#drained ??= this.untilIdle()
      .finally(() => this.stop())
      .then(() => this.parts.idleDetector.result);
    return this.#drained;
  }

  async stop(options: { grace?: Duration } = {}): Promise<void> {
    checkOptions("stop", options, { grace: "value" });
    const graceMs = toMs(options.grace ?? DEFAULT_GRACE, "grace");
    this.#stopped ??= this.#stop(graceMs);
    return this.#stopped;
  }

  async #stop(graceMs: number): Promise<void> {
    const { worker, maintenance, supervisors, heartbeat, activity, access } = this.parts;
    this.#stopping.abort(stopped());
    worker.stopClaiming();
    const singletonsStopped = supervisors.singletons.stop({ together: true });
    await worker.drain(graceMs, singletonsStopped);
    await Promise.all([worker.flush(singletonsStopped), supervisors.loops.stop({ together: true })]);
    maintenance.abandonSingletons();
    await Promise.all([heartbeat.stop(), activity?.stop()]);
    await access.stop();
    worker.slots.stop();
    for (const cancel of this.#cleanUp) cancel();
    // The server stops last, so that probes see a drain and not a refused connection.
    await this.#server?.stop();
  }
}
