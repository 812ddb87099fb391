import { type Cancel, type Clock, every, sleep } from "../base/clock.js";
import { type Duration, toMs } from "../base/duration.js";
import { Emitter } from "../base/emitter.js";
import { WatchbillError } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { refuseUnknownOptions } from "../base/options.js";
import type { Random } from "../base/random.js";
import { StoreAccess } from "../store/access.js";
import { isStoreError } from "../store/calls.js";
import type { Store } from "../store/store.js";
import { type Supervisor, supervisor } from "../supervision/supervisor.js";
import { PULSE_MS, Pulse } from "../takeover/pulse.js";
import type { AttemptParts } from "../tasks/attempt.js";
import { createClient } from "../tasks/client.js";
import { readSchedules, type Schedule } from "../tasks/cron.js";
import { Engine } from "../tasks/engine.js";
import { toErrorData } from "../tasks/errors.js";
import type { NodeEvents } from "../tasks/events.js";
import { declarationOf, servedPlans, type TaskPlan } from "../tasks/plan.js";
import { Producer } from "../tasks/producer.js";
import { nodeStopping } from "../tasks/reasons.js";
import { Requests } from "../tasks/requests.js";
import { checkStartOptions, type Node, type StartOptions } from "./options.js";
import { type WatchChild, WatchHandle } from "./watch-handle.js";
import type { WatchConfig } from "./watch-link.js";

/** Everything outside that a node touches. A simulator hands in its own, and runs the same node. */
export interface Runtime {
  readonly store: Store;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly handlerLogger: Logger;
  readonly tag: string;
  readonly simulated: boolean;
  readonly afterStep?: AttemptParts["afterStep"];
  watchChild(config: WatchConfig): WatchChild;
}

const GRACE = "25s";
/** After the grace, how long the store gets to take the last outcomes. */
const FLUSH_MS = 3000;
const SERVICE_STOP_MS = 1000;

/** A node and its parts. Users get only `node`. */
export class RunningNode {
  readonly node: Node;
  readonly access: StoreAccess;
  readonly engine: Engine;
  readonly watch: WatchHandle;
  readonly plans: ReadonlyMap<string, TaskPlan>;
  readonly events: Emitter<NodeEvents>;
  /** How late the event loop last came to a timer. */
  loopDelayMs = 0;
  readonly #runtime: Runtime;
  readonly #options: StartOptions;
  readonly #pulse = new Pulse();
  readonly #services: Supervisor;
  readonly #singletons: Supervisor;
  readonly #cleanUp: Cancel[] = [];
  #stopped: Promise<void> | undefined;

  static async start(options: StartOptions, runtime: Runtime): Promise<RunningNode> {
    const plans = servedPlans(options.tasks ?? []);
    const running = new RunningNode(options, runtime, plans, await readSchedules(plans.values()));
    try {
      await running.#start();
      return running;
    } catch (error) {
      await running.stop({ grace: 0 });
      throw error;
    }
  }

  private constructor(options: StartOptions, runtime: Runtime, plans: Map<string, TaskPlan>, schedules: Schedule[]) {
    const { clock, random, logger } = runtime;
    const { gossip, ...settings } = checkStartOptions(options);
    const level = () => options.degradation?.level ?? "normal";
    this.#runtime = runtime;
    this.#options = options;
    this.plans = plans;
    this.events = new Emitter((error) => logger.error({ err: error }, "A listener to the node failed."));
    this.access = new StoreAccess({ ...runtime, refuseWrites: () => refuseInMaintenance(level()) });
    const { access, events } = this;
    const requests = new Requests(runtime, plans);
    const producer = new Producer(access, requests);
    this.engine = new Engine({
      ...runtime,
      ...settings,
      access,
      requests,
      producer,
      events,
      plans,
      schedules,
      level,
      context: options.context,
      hasFirstGo: () => [undefined, this.watch.id].includes(this.watch.cluster.leader()?.name),
      publishDeadline: (atMs) => this.#pulse.setDeadline(atMs),
    });
    const child = runtime.watchChild({
      tag: runtime.tag,
      declarations: [...plans.values()].map(declarationOf),
      serves: [...plans.values()].map(({ name, version, limits }) => ({ name, version, limits })),
      slots: settings.slots,
      gossip,
      pulse: this.#pulse.memory,
    });
    const watch = new WatchHandle({ child, access, engine: this.engine, events, logger });
    this.watch = watch;
    // A store outage must use up nobody's restarts, so there is no limit.
    const shared = { maxRestarts: Infinity, clock, random };
    const services = this.engine.services.map((service) => ({ ...service, stopTimeout: SERVICE_STOP_MS }));
    this.#services = supervisor({ ...shared, backoff: { initial: 25, max: 1000 }, children: services });
    this.#singletons = supervisor({ ...shared, children: this.engine.singletonServices });
    for (const tree of [this.#services, this.#singletons]) {
      tree.on("abandoned", () => {});
      tree.on("exit", ({ id, error }) => error !== undefined && this.#reportFailure(id, error));
    }
    this.node = {
      ...createClient(access, producer, () => watch.id),
      get id() {
        return watch.id;
      },
      cluster: watch.cluster,
      on: (name, listener) => events.on(name, listener),
      stop: (stopOptions) => this.stop(stopOptions),
    };
  }

  get isStopping(): boolean {
    return this.#stopped !== undefined;
  }

  async #start(): Promise<void> {
    const { store, clock } = this.#runtime;
    let tickedAt = clock.now();
    this.#cleanUp.push(
      every(clock, PULSE_MS, () => {
        this.loopDelayMs = Math.max(0, clock.now() - tickedAt - PULSE_MS);
        tickedAt = clock.now();
        this.#pulse.tick(this.engine.slots.running, this.loopDelayMs);
      }),
    );
    const stopFollowing = this.#options.degradation?.on("change", () => this.engine.wake());
    if (stopFollowing) this.#cleanUp.push(stopFollowing);
    const unlessDown = (error: unknown) =>
      isStoreError(error) && error.code === "STORE_UNAVAILABLE" ? undefined : Promise.reject(error);
    await Promise.all([this.watch.start(), store.ready().catch(unlessDown)]);
    store.listen((hint) => this.access.hints.receive(hint));
    // Handlers may use the node, so none starts before the caller has it.
    clock.defer(() => {
      if (!this.isStopping) for (const tree of [this.#services, this.#singletons]) tree.start().catch(() => {});
    });
  }

  #reportFailure(service: string, error: unknown): void {
    const { logger } = this.#runtime;
    if (this.isStopping && error instanceof WatchbillError) return;
    // The watch tells of an outage once, for all.
    if (isStoreError(error) && error.code === "STORE_UNAVAILABLE") logger.debug({ service }, error.message);
    else logger.error({ service, err: error }, `${toErrorData(error).message} It is started again.`);
  }

  async stop(options: { grace?: Duration } = {}): Promise<void> {
    refuseUnknownOptions("stop", options, ["grace"]);
    const graceMs = toMs(options.grace ?? GRACE, "grace");
    this.#stopped ??= this.#stop(graceMs);
    return this.#stopped;
  }

  async #stop(graceMs: number): Promise<void> {
    const { slots, claimer } = this.engine;
    claimer.close();
    slots.dropUnstarted();
    const singletonsStopped = this.#singletons.stop({ together: true });
    await this.#atMost(graceMs, Promise.all([slots.whenEmpty(), singletonsStopped]));
    slots.abandonAll(nodeStopping);
    await Promise.all([
      this.#atMost(FLUSH_MS, Promise.all([slots.whenEmpty(), singletonsStopped])),
      this.#services.stop({ together: true }),
    ]);
    await this.watch.stop();
    await this.access.stop();
    slots.stop();
    for (const cancel of this.#cleanUp) cancel();
  }

  async #atMost(limitMs: number, work: Promise<unknown>): Promise<void> {
    const finished = new AbortController();
    await Promise.race([work, sleep(this.#runtime.clock, limitMs, finished.signal).catch(() => {})]);
    finished.abort();
  }
}

function refuseInMaintenance(level: string): void {
  if (level !== "maintenance") return;
  throw new WatchbillError("MAINTENANCE", {
    message: "This node is in maintenance, which is read-only. Nothing was written.",
    remedy: "Try again once its degradation level has been lowered.",
  });
}
