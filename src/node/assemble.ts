import { Emitter } from "../base/emitter.js";
import { Producer } from "../client/producer.js";
import { Requests } from "../client/requests.js";
import { inMaintenance } from "../definitions/abort-reasons.js";
import { declarationOf, type TaskDefinition } from "../definitions/definition.js";
import type { NodeEvents } from "../definitions/events.js";
import { EventLoopWatchdog } from "../liveness/event-loop-watchdog.js";
import { HeartbeatHandle } from "../liveness/heartbeat-thread/handle.js";
import { LeaseState } from "../liveness/lease-state.js";
import type { Schedule } from "../maintenance/cron/cron.js";
import { Maintenance } from "../maintenance/maintenance.js";
import { FailureMonitor } from "../monitoring/health/failure-monitor.js";
import { NodeHealth } from "../monitoring/health/node-health.js";
import { ActivityRecorder } from "../monitoring/statistics/activity-recorder.js";
import { StoreAccess } from "../store/access.js";
import { toStoreOptions } from "../store/settings/options.js";
import { IdleDetector } from "../worker/idle-detector.js";
import { Worker } from "../worker/worker.js";
import { checkStartOptions, type StartOptions } from "./options.js";
import type { Runtime } from "./runtime.js";
import { type NodeSupervisors, superviseLoops } from "./supervise-loops.js";

export interface ServedTasks {
  readonly definitions: ReadonlyMap<string, TaskDefinition>;
  readonly schedules: readonly Schedule[];
}

export interface NodeParts extends ServedTasks {
  readonly events: Emitter<NodeEvents>;
  readonly access: StoreAccess;
  readonly producer: Producer;
  readonly watchdog: EventLoopWatchdog;
  readonly heartbeat: HeartbeatHandle;
  readonly maintenance: Maintenance;
  readonly worker: Worker;
  readonly idleDetector: IdleDetector;
  readonly health: NodeHealth;
  /** Undefined under `testNode`, where nobody looks at charts. */
  readonly activity: ActivityRecorder | undefined;
  readonly supervisors: NodeSupervisors;
  /** True while the node's degradation level forbids writes. */
  readonly isReadOnly: () => boolean;
}

/** Builds a node's parts and connects them. Nothing is started. */
export function assemble(
  options: StartOptions,
  runtime: Runtime,
  { definitions, schedules }: ServedTasks,
  isStopping: () => boolean,
): NodeParts {
  const { store, clock, random, logger, handlerLogger, tag, tracesErrors = false, testHooks } = runtime;
  const { gossip, singletons, middleware, slots } = checkStartOptions(options);
  const { context, checks = {} } = options;
  const served = [...definitions.values()];
  const level = () => options.degradation?.level ?? "normal";
  const isReadOnly = (): boolean => level() === "maintenance";
  const refuseWrites = (): void => {
    if (isReadOnly()) throw inMaintenance();
  };

  const events = new Emitter<NodeEvents>((error) => logger.error({ err: error }, "A listener to the node failed."));
  const access = new StoreAccess({ store, clock, random, refuseWrites });
  const requests = new Requests({ clock, random }, definitions);
  const producer = new Producer(access, requests);

  const lease = new LeaseState();
  const watchdog = new EventLoopWatchdog();
  const child = runtime.heartbeatChild({
    tag,
    declarations: served.map(declarationOf),
    serves: served.map(({ name, version, limits, slots }) => ({ name, version, limits, slots })),
    slots,
    maxConnections: toStoreOptions(options.store).maxConnections,
    hasDirectStore: options.directStore !== undefined,
    gossip,
    watchdogMemory: watchdog.memory,
  });
  const hasAccess = (): boolean => failures.hasAccess;
  const holdsTasks = (): boolean => worker.slots.held > 0;
  const heartbeat = new HeartbeatHandle({ child, access, lease, events, logger, hasAccess, holdsTasks });
  const isLeaderOrAlone = (): boolean => heartbeat.isLeaderOrAlone;

  const maintenance = new Maintenance({
    access,
    lease,
    producer,
    definitions: served,
    schedules,
    singletons,
    context,
    logger,
    handlerLogger,
    isReadOnly,
    isLeaderOrAlone,
  });
  const worker = new Worker({
    access,
    lease,
    scheduler: maintenance.scheduler,
    watchdog,
    requests,
    producer,
    events,
    logger,
    handlerLogger,
    definitions,
    slotCount: slots,
    context,
    middleware,
    level,
    tracesErrors,
    testHooks,
  });
  worker.slots.observe({ started: () => heartbeat.taskStarted() });

  const activity = testHooks ? undefined : new ActivityRecorder({ access, events, writer: tag, isReadOnly });
  if (activity) worker.slots.observe(activity);

  const failures = new FailureMonitor({ access, logger, release: () => heartbeat.releaseLease(worker.slots.held) });
  const health = new NodeHealth({
    access,
    leaseOwner: () => lease.owner,
    runningHandlers: () => worker.slots.running,
    claimStartedAt: () => worker.claimer.busySince,
    heartbeat,
    failures,
    events,
    logger,
    level,
    isLeaderOrAlone,
    slots,
    checks,
    isDraining: isStopping,
  });
  const supervisors = superviseLoops(
    {
      loops: [{ id: "claims", run: ({ signal }) => worker.claimer.run(signal) }, ...maintenance.loops],
      singletons: maintenance.singletonLoops,
    },
    { access, logger, isStopping },
  );
  const idleDetector = new IdleDetector({
    access,
    worker,
    scheduler: maintenance.scheduler,
    lease,
    served: schedules,
    isReadOnly,
    areLoopsRunning() {
      const loops = supervisors.loops.children();
      return loops.length > 0 && loops.every(({ state }) => state === "running");
    },
  });
  return {
    definitions,
    schedules,
    events,
    access,
    producer,
    watchdog,
    heartbeat,
    maintenance,
    worker,
    idleDetector,
    health,
    activity,
    supervisors,
    isReadOnly,
  };
}
