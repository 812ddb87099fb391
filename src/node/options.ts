import type { Duration } from "../base/duration.js";
import type { Unsubscribe } from "../base/emitter.js";
import { checkLogger, type Logger } from "../base/logger.js";
import { callable, checkOptions, invalidOption, type OptionRules, wholeNumber } from "../base/options.js";
import type { Cluster } from "../cluster/types.js";
import { settingsFrom } from "../cluster/member/options.js";
import type { Health, HealthCheck } from "../monitoring/health/report.js";
import type { HttpOptions } from "../http/options.js";
import type { Degradation } from "../resilience/degradation.js";
import type { Client } from "../client/types.js";
import type { NodeEvents } from "../definitions/events.js";
import { isSingleton, type Singleton } from "../definitions/singleton.js";
import type { Context } from "../definitions/register.js";
import type { Middleware } from "../definitions/run.js";
import type { TaskRef } from "../definitions/task-ref.js";
import type { DrainResult } from "../worker/idle-detector.js";
import { CONNECT_OPTIONS, type ConnectOptions } from "./connect.js";
import type { GossipOptions } from "../liveness/heartbeat-thread/messages.js";

export interface StartOptions extends ConnectOptions {
  /** The same PostgreSQL past a pooler, for heartbeats and LISTEN. The `password`, `ssl` and `schema` of `store` apply. */
  directStore?: string | undefined;
  /** Each needs a handler. */
  tasks?: readonly (TaskRef & { readonly handler?: undefined })[];
  singletons?: readonly Singleton[];
  /** Handlers at once. Default: 24. */
  slots?: number;
  /** Becomes `run.context`. */
  context?: Context;
  /** The first is the outermost. */
  middleware?: readonly Middleware[];
  gossip?: GossipOptions | boolean;
  /** The node sheds tasks by its level, and at `maintenance` claims and writes nothing. */
  degradation?: Degradation;
  /** Serves the dashboard, `/livez`, `/readyz`, `/health` and `/metrics`. */
  http?: HttpOptions | undefined;
  /** Your own parts of `health()`, by name. */
  checks?: Readonly<Record<string, HealthCheck>>;
  /** Any pino-like logger, or false for none. Default: JSON lines on standard error. */
  logger?: Logger | false;
}

export interface Node extends Client {
  /** It changes if the node is evicted and joins again. */
  readonly id: string;
  readonly cluster: Cluster;
  /** Where it serves HTTP, if it does. */
  readonly url: string | undefined;
  /**
   * Reports how this node and its fleet are doing. It answers within about 3 s, whatever state the store is in.
   *
   * @example
   * ```ts
   * import { start } from "watchbill";
   *
   * const node = await start();
   * const { status, problems } = await node.health();
   * for (const { message, remedy } of problems) console.log(status, message, remedy);
   * ```
   */
  health(): Promise<Health>;
  /**
   * Listens to this node's events, and returns a function that stops listening. A listener's error is logged.
   *
   * @example
   * ```ts
   * import { start } from "watchbill";
   *
   * const node = await start();
   * const stopListening = node.on("dead", ({ name, error }) => console.error(name, error.message));
   * stopListening();
   * ```
   */
  on<Name extends keyof NodeEvents>(name: Name, listener: (event: NodeEvents[Name]) => unknown): Unsubscribe;
  /**
   * Runs the tasks that are due, and those that they make due at once, and then stops the node. It waits for nothing
   * that lies in the future, such as a sleep, a backoff or a throttle's next window.
   *
   * @throws `STOPPED` if the node is stopped first, or `TIMEOUT` if work that is due cannot move for a minute.
   * @example
   * ```ts
   * import { start, task } from "watchbill";
   *
   * const node = await start({ tasks: [task("report", () => {})] });
   * const { dead } = await node.drain();
   * process.exitCode = dead > 0 ? 1 : 0;
   * ```
   */
  drain(): Promise<DrainResult>;
  /**
   * Stops claiming, lets running tasks finish for up to `grace` (default: 25 s), and releases the rest to other nodes.
   *
   * @example
   * ```ts
   * import { start } from "watchbill";
   *
   * const node = await start();
   * process.once("SIGTERM", () => void node.stop({ grace: "10s" }));
   * ```
   */
  stop(options?: { grace?: Duration }): Promise<void>;
}

const START_OPTIONS: OptionRules<StartOptions> = {
  ...CONNECT_OPTIONS,
  directStore: "value",
  tasks: "value",
  singletons: "value",
  slots: "value",
  context: "value",
  middleware: "value",
  gossip: "value",
  degradation: "value",
  http: "value",
  checks: "value",
  logger: "value",
};
const MAX_SLOTS = 100_000;

export function checkStartOptions(options: StartOptions) {
  checkOptions("start", options, START_OPTIONS);
  const { singletons = [], middleware = [], gossip = true, checks = {}, degradation, logger } = options;
  if (
    !Array.isArray(singletons) ||
    !singletons.every(isSingleton) ||
    new Set(singletons.map(({ name }) => name)).size < singletons.length
  ) {
    throw invalidOption(
      "singletons",
      singletons,
      "an array of what `singleton()` returned, each with a name of its own",
    );
  }
  if (!Array.isArray(middleware)) throw invalidOption("middleware", middleware, "an array of functions");
  if (degradation !== undefined && typeof degradation?.on !== "function")
    throw invalidOption("degradation", degradation, "what `degradation()` returned");
  checkLogger(logger);
  if (typeof checks !== "object" || checks === null || Array.isArray(checks))
    throw invalidOption("checks", checks, "an object of functions, by name");
  for (const [name, check] of Object.entries(checks)) callable(`checks.${name}`, check);
  if (typeof gossip !== "boolean") {
    checkOptions("gossip", gossip, {
      bind: "value",
      advertise: "value",
      size: "value",
      profile: "value",
      zone: "value",
      state: "value",
      rank: "value",
      voter: "boolean",
    });
    settingsFrom({ ...gossip, name: "node", secret: "the store has the real one" });
  }
  return {
    singletons: singletons as readonly Singleton[],
    middleware: middleware.map((fn: Middleware) => callable("middleware", fn)),
    gossip: gossip === true ? {} : gossip,
    slots: wholeNumber("slots", options.slots ?? 24, 1, MAX_SLOTS),
  };
}
