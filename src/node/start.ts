import { explainMissingRequire } from "../base/bundled.js";
import { defaultLogger, type Logger, loggerFrom, silentLogger } from "../base/logger.js";
import { invalidOption } from "../base/options.js";
import { httpSettings } from "../http/options.js";
import { locateStore, usesDefaultFile } from "../store/settings/options.js";
import { isPostgresUrl, redact } from "../store/settings/url.js";
import { RunningNode } from "./running-node.js";
import { logDefaultFile, openStore, REAL } from "./connect.js";
import { checkStartOptions, type StartOptions } from "./options.js";
import { servePassword } from "../liveness/heartbeat-thread/password-relay.js";
import { heartbeatThread } from "../liveness/heartbeat-thread/launch.js";
import { warnOfHotReload } from "./hot-reload.js";

/**
 * Starts a node on real time and sockets. A worker of `watchbill run`, which has its process to itself, passes
 * `beatFd`: the pipe on which its parent expects heartbeats.
 */
export async function startNode(options: StartOptions, beatFd?: number): Promise<RunningNode> {
  checkStartOptions(options);
  const http = options.http === undefined ? undefined : httpSettings(options.http);
  const direct = options.directStore === undefined ? undefined : locateStore(options.directStore);
  const loggers = await loggersFor(options.logger).catch(explainMissingRequire);
  const { store, settings, tag } = openStore(options, direct, { role: "node", logger: loggers.logger });
  const { location, password } = settings;
  if (direct !== undefined && !(isPostgresUrl(direct) && isPostgresUrl(location))) {
    throw invalidOption("directStore", redact(direct), "a postgres:// URL of the same database as `store`");
  }
  if (usesDefaultFile(options.store)) logDefaultFile(loggers.logger, location);
  const relay = typeof password === "function" ? servePassword(password, REAL.clock) : undefined;
  const threadData = {
    store: { ...settings, location: direct ?? location, password: typeof password === "string" ? password : undefined },
    passwordChannel: relay?.channelName,
    migrate: options.migrate ?? true,
    beatFd,
  };
  let forgetNode: (() => void) | undefined;
  const cleanUp = (): void => {
    relay?.stop();
    forgetNode?.();
  };
  const node = await RunningNode.start(
    options,
    {
      ...REAL,
      ...loggers,
      store: { ...store, close: () => store.close().finally(cleanUp) },
      tag,
      tracesErrors: beatFd !== undefined,
      heartbeatChild: (config) => heartbeatThread({ ...threadData, config }),
    },
    http && (async (running) => (await import("./serve-node.js")).serveNode(running, http)),
  ).catch((error) => {
    cleanUp();
    return explainMissingRequire(error);
  });
  const started = { store: store.location, tasks: [...(options.tasks ?? [])], isStopping: () => node.isStopping };
  forgetNode = warnOfHotReload(started, loggers.logger);
  return node;
}

async function loggersFor(given: StartOptions["logger"]): Promise<{ logger: Logger; handlerLogger: Logger }> {
  // By default the library logs only warnings, but handlers' own `info` lines are shown.
  if (given === undefined) return { logger: await defaultLogger("warn"), handlerLogger: await defaultLogger("info") };
  const logger = given ? guarded(given) : silentLogger;
  return { logger, handlerLogger: logger };
}

/** Guards a user's logger, so that one which throws cannot interrupt a heartbeat or lose an outcome. */
function guarded(logger: Logger): Logger {
  return loggerFrom((level, fields, message) => {
    try {
      logger[level](fields, message);
    } catch (error) {
      process.emitWarning(error as Error);
    }
  });
}
