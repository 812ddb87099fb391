import { type Clock, sleep } from "../base/clock.js";
import type { Emitter } from "../base/emitter.js";
import { ignore } from "../base/ignore.js";
import type { Logger } from "../base/logger.js";
import type { Producer } from "../client/producer.js";
import type { Requests } from "../client/requests.js";
import { lost, nodeStopping } from "../definitions/abort-reasons.js";
import type { TaskDefinition } from "../definitions/definition.js";
import type { NodeEvents } from "../definitions/events.js";
import type { Middleware } from "../definitions/run.js";
import type { TestHooks } from "../execution/test-hooks.js";
import type { LeaseState } from "../liveness/lease-state.js";
import type { Scheduler } from "../maintenance/scheduler.js";
import type { Level } from "../resilience/degradation.js";
import type { StoreAccess } from "../store/access.js";
import { AttemptReporter } from "./attempt-reporter.js";
import { Claimer } from "./claimer.js";
import { outcomeHints } from "./outcome-hints.js";
import { Recorder } from "./recorder.js";
import { type DeadlinePublisher, Slots } from "./slots.js";
import { Successors } from "./successors.js";
import { blameUncaught } from "./uncaught-errors.js";
import { NodeWaitWatcher } from "./wait-watcher.js";

export interface WorkerDependencies {
  readonly access: StoreAccess;
  readonly lease: LeaseState;
  readonly scheduler: Scheduler;
  readonly watchdog: DeadlinePublisher;
  readonly requests: Requests;
  readonly producer: Producer;
  readonly events: Emitter<NodeEvents>;
  readonly logger: Logger;
  readonly handlerLogger: Logger;
  readonly definitions: ReadonlyMap<string, TaskDefinition>;
  readonly slotCount: number;
  readonly context: unknown;
  readonly middleware: readonly Middleware[];
  readonly level: () => Level;
  /** Whether the process exists only to run this node, so that uncaught errors may be traced to their tasks. */
  readonly tracesErrors: boolean;
  readonly testHooks: TestHooks | undefined;
}

/** After the grace period, how long the store gets to accept the last outcomes. */
const FLUSH_MS = 3000;

/**
 * Runs a node's tasks. A task passes through four stages, and each stage knows only those after it:
 *
 *     Claimer ─► Slots ─► Attempt ─► Recorder
 *
 * Whatever must know what became of an attempt, the claimer included, subscribes with `Slots.observe`.
 */
export class Worker {
  readonly claimer: Claimer;
  readonly slots: Slots;
  readonly #clock: Clock;
  readonly #logger: Logger;

  constructor(dependencies: WorkerDependencies) {
    const { access, lease, scheduler, watchdog, requests, producer, events, logger, handlerLogger } = dependencies;
    const { definitions, slotCount, context, middleware, level, tracesErrors, testHooks } = dependencies;
    const isRealTime = testHooks === undefined;
    const hasTimeouts = isRealTime && [...definitions.values()].some(({ hasOwnTimeout }) => hasOwnTimeout);
    const recorder = new Recorder(access, { delaysOutcomes: isRealTime });
    const waits = new NodeWaitWatcher(access);
    const knowledgeOf = (name: string) => (definitions.has(name) ? this.claimer.fetchStateOf(name) : undefined);
    const slots = new Slots({
      count: slotCount,
      definitions,
      services: {
        access,
        recorder,
        waits,
        requests,
        producer,
        logger,
        handlerLogger,
        context,
        middleware,
        knowledgeOf,
        testHooks,
      },
      watchdog,
      tracking: tracesErrors ? "always" : hasTimeouts ? "while-running" : "off",
    });
    this.claimer = new Claimer({ access, lease, definitions, slots, level, padThrottles: isRealTime });
    this.slots = slots;
    this.#clock = access.clock;
    this.#logger = logger;
    const successors = new Successors({ access, lease, slots, claimer: this.claimer });
    recorder.finishWith((outcomes) => successors.finish(outcomes));
    slots.observe(outcomeHints(access.hints, scheduler, this.claimer, successors));
    slots.observe(waits);
    slots.observe(new AttemptReporter(events, logger));
    scheduler.onPoll((poll) => this.claimer.notePoll(poll));
    lease.onChange((change) => {
      if (change === "lost") slots.abandonAll(({ id }) => lost(id));
    });
  }

  /** Call from the async context of an uncaught error. If a task left it, that attempt fails and this returns true. */
  blameUncaught(error: unknown): boolean {
    return blameUncaught(this.slots.tracker?.current, error, this.#logger);
  }

  /** The first step of a shutdown. Tasks that have not started are released. */
  stopClaiming(): void {
    this.claimer.close();
    this.slots.close();
  }

  /** Gives running tasks, and `otherWork` with them, up to `graceMs` to finish. Then it aborts the tasks that are left. */
  async drain(graceMs: number, otherWork: Promise<unknown>): Promise<void> {
    await this.#waitUntilEmpty(graceMs, otherWork);
    this.slots.abandonAll(nodeStopping);
  }

  /** Waits briefly for the store to accept the last outcomes, and for `otherWork`. */
  flush(otherWork: Promise<unknown>): Promise<void> {
    return this.#waitUntilEmpty(FLUSH_MS, otherWork);
  }

  async #waitUntilEmpty(limitMs: number, otherWork: Promise<unknown>): Promise<void> {
    const finished = new AbortController();
    const timeout = sleep(this.#clock, limitMs, finished.signal).catch(ignore);
    await Promise.race([Promise.all([this.slots.whenEmpty(), otherWork]), timeout]);
    finished.abort();
  }
}
