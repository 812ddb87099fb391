// The entry of one worker process of `watchbill run`.
import { WatchbillError } from "../../base/errors.js";
import { startNode } from "../../node/start.js";
import type { ProcessContext } from "../../supervision/types.js";
import { Failure } from "../errors.js";
import { whenAborted } from "../signals.js";
import type { WorkerReport, WorkerSettings } from "./pool.js";
import { loadTaskFile } from "./task-file.js";
import { terminalLogger } from "./terminal-logger.js";

export default async function worker(context: ProcessContext): Promise<void> {
  const settings = JSON.parse(process.env.WATCHBILL_WORKER as string) as WorkerSettings;
  delete process.env.WATCHBILL_WORKER;
  try {
    await serve(settings, context);
  } catch (error) {
    if (!(error instanceof Failure || error instanceof WatchbillError)) throw error;
    context.send({ type: "failed", message: error.message } satisfies WorkerReport);
    process.exitCode = 1;
  }
}

async function serve(settings: WorkerSettings, { signal, beatFd, ready, send }: ProcessContext): Promise<void> {
  const stopping = whenAborted(signal);
  const file = await Promise.race([loadTaskFile(settings.file), stopping]);
  if (!file) return;
  const isWatched = process.stderr.isTTY && !process.env.WATCHBILL_LOG;
  const logger = file.logger ?? (isWatched ? terminalLogger(settings.id) : undefined);
  const { node, access } = await startNode({ ...file, store: settings.store ?? file.store, logger }, beatFd);
  // Nothing is awaited from here to `ready`. A task that ended the process before it would look like a failed start.
  send({
    type: "serving",
    node: node.id,
    store: access.store.location,
    tasks: file.tasks.map(({ name }) => name),
    singletons: file.singletons.map(({ name }) => name),
  } satisfies WorkerReport);
  ready();
  await stopping;
  await node.stop({ grace: settings.graceMs });
}
