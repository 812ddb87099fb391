// The entry of one worker process of `watchbill run`.
import { hostname } from "node:os";
import { realClock } from "../../base/clock.js";
import { WatchbillError } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import { messageOf } from "../../base/message-of.js";
import { interceptUncaught } from "../../base/uncaught.js";
import { httpSettings } from "../../http/options.js";
import { replyWithPassword } from "../../liveness/heartbeat-thread/password-relay.js";
import type { RunningNode } from "../../node/running-node.js";
import { startNode } from "../../node/start.js";
import { type PasswordFunction, storeSettings, toStoreOptions } from "../../store/settings/options.js";
import type { ProcessContext } from "../../supervision/types.js";
import { traceMicrotaskErrors } from "../../worker/uncaught-errors.js";
import { Failure } from "../errors.js";
import { whenAborted } from "../signals.js";
import { storeFrom } from "../connection/store.js";
import type { Envelope, Report, Request, WorkerSettings } from "./messages.js";
import { migrateFirst } from "./migrate-first.js";
import { loadTaskFiles } from "./task-file.js";
import { terminalLogger } from "./terminal-logger.js";

export default async function worker(context: ProcessContext): Promise<void> {
  const settings = JSON.parse(process.env.WATCHBILL_WORKER as string) as WorkerSettings;
  delete process.env.WATCHBILL_WORKER;
  try {
    await serve(settings, context);
  } catch (error) {
    if (!(error instanceof Failure || error instanceof WatchbillError)) throw error;
    tell(context, { type: "failed", message: error.message });
    process.exitCode = 1;
  }
}

async function serve(settings: WorkerSettings, context: ProcessContext): Promise<void> {
  traceMicrotaskErrors();
  const stopping = whenAborted(context.signal);
  const file = await Promise.race([loadTaskFiles(settings.paths), stopping]);
  if (!file) return;
  if (settings.once) file.singletons = [];
  const store = storeFrom(settings, toStoreOptions(file.store));
  // The file may have set variables or changed the working directory, so the parent is told the result.
  const { location, password, ...rest } = storeSettings(store);
  const hasPasswordFunction = typeof password === "function";
  const parentsStore = { ...rest, url: location, password: hasPasswordFunction ? undefined : password };
  const isTerminal = process.stderr.isTTY && !process.env.WATCHBILL_LOG;
  const logger = file.logger ?? (isTerminal ? terminalLogger(settings.id) : undefined);
  // The parent serves HTTP, so that the port stays open when a worker is replaced.
  const http = (settings.http ?? file.http) && httpSettings({ ...file.http, ...settings.http });
  const answering = http && (await import("../../node/serve-node.js"));

  const migrationHeartbeats = file.migrate === false ? undefined : await migrateFirst(store, logger, context);
  if (context.signal.aborted) return;
  const running = await startNode({ ...file, store, logger, http: undefined }, context.beatFd);
  void migrationHeartbeats?.terminate();
  interceptUncaught({ intercept: (error) => running.parts.worker.blameUncaught(error) });
  // Nothing is awaited from here to `ready`. A task that ended the process before it would look like a failed start.
  const serving = {
    node: running.node.id,
    store: running.parts.access.store.location,
    tasks: file.tasks.map(({ name }) => name),
    singletons: file.singletons.map(({ name }) => name),
    server: http && { store: parentsStore, migrate: false, http },
  };
  tell(context, { type: "serving", serving, hasPasswordFunction });
  context.ready();

  const answerer = answering?.answerFor(running);
  context.onMessage((message) => {
    const request = message as Request;
    if (typeof request === "string") {
      void answerer
        ?.then((answerTo) => answerTo(request))
        .then((answer) => tell(context, { type: "answer", question: request, answer }));
    } else if ("frozenPid" in request) {
      const { access } = running.parts;
      access.write(() => access.store.noteFrozen(hostname(), request.frozenPid)).catch(ignore);
    } else if ("tellWhenIdle" in request) {
      void reportWhenIdle(running).then((report) => context.signal.aborted || tell(context, report));
    } else {
      void replyWithPassword(password as PasswordFunction, request.passwordFor, realClock, context.signal).then(
        (reply) => context.signal.aborted || tell(context, { type: "password", reply }),
      );
    }
  });
  await answerer;
  await stopping;
  await running.node.stop({ grace: settings.graceMs });
}

async function reportWhenIdle(running: RunningNode): Promise<Report> {
  const { idleDetector } = running.parts;
  return running.untilIdle().then(
    () => ({ type: "idle", idle: { ...idleDetector.result, attempts: idleDetector.attempts, pid: process.pid } }),
    (error) => ({ type: "stuck", message: messageOf(error) }),
  );
}

function tell(context: ProcessContext, report: Report): void {
  context.send({ "watchbill.report": report } satisfies Envelope);
}
