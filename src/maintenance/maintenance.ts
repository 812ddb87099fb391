import type { Logger } from "../base/logger.js";
import type { Producer } from "../client/producer.js";
import type { TaskDefinition } from "../definitions/definition.js";
import type { Singleton } from "../definitions/singleton.js";
import type { LeaseState } from "../liveness/lease-state.js";
import type { StoreAccess } from "../store/access.js";
import type { FunctionChild } from "../supervision/types.js";
import type { Schedule } from "./cron/cron.js";
import { Ticker } from "./cron/ticker.js";
import { runRetention } from "./retention.js";
import { Scheduler } from "./scheduler.js";
import { SingletonRunner } from "./singleton-runner.js";
import { runTagging } from "./tagging.js";
import { SqlRelay } from "./sql-relay.js";

export interface MaintenanceDependencies {
  readonly access: StoreAccess;
  readonly lease: LeaseState;
  readonly producer: Producer;
  readonly definitions: readonly TaskDefinition[];
  readonly schedules: readonly Schedule[];
  readonly singletons: readonly Singleton[];
  readonly context: unknown;
  readonly logger: Logger;
  readonly handlerLogger: Logger;
  /** True while the node's degradation level forbids writes. */
  readonly isReadOnly: () => boolean;
  readonly isLeaderOrAlone: () => boolean;
}

/** A node's background work other than running tasks: waking due tasks, retention, cron and singletons. */
export class Maintenance {
  readonly scheduler: Scheduler;
  /** Each ends with any store error, for a supervisor to restart with backoff. */
  readonly loops: FunctionChild[];
  readonly singletonLoops: FunctionChild[];
  readonly #runners: SingletonRunner[];
  readonly #ticker: Ticker;

  constructor(dependencies: MaintenanceDependencies) {
    const { access, lease, producer, definitions, schedules, singletons, context } = dependencies;
    const { logger, handlerLogger, isReadOnly, isLeaderOrAlone } = dependencies;
    const request = { types: definitions, singletons: singletons.map(({ name }) => name) };
    const scheduler = new Scheduler({ access, lease, request, isReadOnly });
    this.scheduler = scheduler;
    this.#runners = singletons.map(
      (singleton) =>
        new SingletonRunner(singleton, {
          access,
          lease,
          scheduler,
          producer,
          context,
          logger,
          handlerLogger,
          isReadOnly,
          isLeaderOrAlone,
        }),
    );
    this.loops = [
      { id: "scheduler", run: ({ signal }) => scheduler.run(signal) },
      {
        id: "retention",
        run: ({ signal }) => runRetention({ access, definitions, isReadOnly, isLeaderOrAlone }, signal),
      },
    ];
    this.#ticker = new Ticker({ access, lease, scheduler, served: schedules, isReadOnly, logger });
    if (schedules.length > 0) this.loops.push({ id: "cron", run: ({ signal }) => this.#ticker.run(signal) });
    const tagging = { access, definitions: definitions.filter(({ tags }) => tags), isReadOnly, logger };
    if (tagging.definitions.length > 0)
      this.loops.push({ id: "tagging", run: ({ signal }) => runTagging(tagging, signal) });
    if (access.store.dialect === "postgres") {
      const relay = new SqlRelay({ access, scheduler, isReadOnly, isLeaderOrAlone });
      this.loops.push({ id: "SQL relay", run: ({ signal }) => relay.run(signal) });
    }
    this.singletonLoops = this.#runners.map((runner, index) => ({
      id: `singleton ${index}`,
      stopTimeout: Infinity,
      run: ({ signal }) => runner.run(signal),
    }));
  }

  abandonSingletons(): void {
    for (const runner of this.#runners) runner.abandon();
  }

  wake(): void {
    this.scheduler.wake();
    this.#ticker.wake();
    for (const runner of this.#runners) runner.wake();
  }
}
