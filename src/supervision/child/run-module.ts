// Runs the user's module inside a supervised thread or process.
import { access } from "node:fs/promises";
import { realClock } from "../../base/clock.js";
import { ChildRuntime } from "./child-runtime.js";
import { defaultExportOf, importModule } from "./import-module.js";
import type { ModuleConfig, SupervisorLink } from "./protocol.js";

/** The parts that differ between a thread and a process. */
export interface ModuleHost {
  readonly supervisor: SupervisorLink;
  /** Tells the supervisor that the module and its imports have been parsed, and that its top level begins to run. */
  evaluating(): void;
  /** Context fields for this kind of child only, such as a thread's `data`. */
  readonly extraContext: object;
  /**
   * Forwards the supervisor's messages and stop request to `runtime`, which also keeps the event loop alive. It is
   * called only if the module's default export is a function.
   */
  attach(runtime: ChildRuntime): void;
}

/**
 * Imports the module and calls its default export. Resolves to true once that function has returned. Resolves to false
 * if there is no such function: the module is then a plain script, and is left to exit by itself.
 */
export async function runModule(config: ModuleConfig, host: ModuleHost): Promise<boolean> {
  const runtime = new ChildRuntime(host.supervisor, config, backgroundClock);
  if (config.module.startsWith("file:")) await access(new URL(config.module));
  if (config.loader) await import(config.loader);
  const reportReady = (): void => {
    if (!config.waitForReady) host.supervisor.ready();
  };
  let readyAtNextTurn: NodeJS.Immediate | undefined;
  const exported = await importModule(config.module, () => {
    if (!config.waitForReady) host.evaluating();
    // The import never resolves for a script that loops at its top level, so its first wait counts as being ready.
    readyAtNextTurn = setImmediate(reportReady);
  }).finally(() => clearImmediate(readyAtNextTurn));
  const main = defaultExportOf(exported);
  if (typeof main === "function") host.attach(runtime);
  reportReady();
  if (typeof main !== "function") return false;
  await runtime.run(() => main({ ...runtime.context, ...host.extraContext }));
  return true;
}

/** A clock whose timers are unref'd, so that the heartbeat timer does not keep a finished script alive. */
const backgroundClock: typeof realClock = {
  ...realClock,
  after(delayMs, callback) {
    const timer = setTimeout(callback, delayMs).unref();
    return () => clearTimeout(timer);
  },
};
