import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type Duration, positiveMs, toMs } from "../../base/duration.js";
import { callable, checkOptions, choice, invalidOption, label, type OptionRules } from "../../base/options.js";
import { InlineModule } from "../child/inline-module.js";
import type { ModuleConfig, RuntimeOptions } from "../child/protocol.js";
import { functionRunner } from "../runners/function-runner.js";
import { type NestedSupervisor, nestedRunner } from "../runners/nested-runner.js";
import { processRunner } from "../runners/process-runner.js";
import type { Runner } from "../runners/runner.js";
import { threadRunner } from "../runners/thread-runner.js";
import type { AnyChild, Child, Heartbeat, ProcessChild, Restart, SupervisorOptions, WorkerChild } from "../types.js";

/** A child's options, validated and with defaults applied: OTP's "child specification". */
export interface ChildSpec {
  readonly id: string;
  readonly restart: Restart;
  readonly startTimeoutMs: number;
  readonly stopTimeoutMs: number;
  /** Infinity if the child has no heartbeat. */
  readonly heartbeatTimeoutMs: number;
  readonly runner: Runner;
}

const ANY_CHILD: OptionRules<AnyChild> = { id: "value", restart: "value", stopTimeout: "value" };
const WORKER: OptionRules<WorkerChild> = {
  ...ANY_CHILD,
  heartbeat: "value",
  waitForReady: "boolean",
  startTimeout: "value",
};

export function toChildSpec(child: Child, createNested: (options: SupervisorOptions) => NestedSupervisor): ChildSpec {
  if (!["run", "thread", "process", "supervisor"].some((kind) => kind in Object(child)))
    throw invalidOption("child", child, "an `id` and one of `run`, `thread`, `process` or `supervisor`");
  const id = label("id", child.id);
  checkChildOptions(`Child ${JSON.stringify(id)}`, child);
  const restart = choice("restart", child.restart ?? "permanent", ["permanent", "transient", "temporary"]);

  if ("supervisor" in child) {
    // Create a throwaway supervisor to validate its options, so that an error deep in the tree is thrown before any
    // child starts.
    createNested(child.supervisor);
    const stopTimeoutMs = limitMs(child.stopTimeout ?? Infinity, "stopTimeout");
    const runner = nestedRunner(() => createNested(child.supervisor));
    return { id, restart, startTimeoutMs: Infinity, stopTimeoutMs, heartbeatTimeoutMs: Infinity, runner };
  }

  const { heartbeatIntervalMs, heartbeatTimeoutMs } = heartbeatTimes(child.heartbeat);
  const runtimeOptions: RuntimeOptions = {
    waitForReady: child.waitForReady ?? false,
    heartbeatIntervalMs,
  };
  return {
    id,
    restart,
    startTimeoutMs: limitMs(child.startTimeout ?? "1m", "startTimeout"),
    stopTimeoutMs: limitMs(child.stopTimeout ?? "5s", "stopTimeout"),
    heartbeatTimeoutMs,
    runner: workerRunner(child, runtimeOptions),
  };
}

function checkChildOptions(owner: string, child: Child): void {
  if ("run" in child) checkOptions(owner, child, { ...WORKER, run: "function" });
  else if ("thread" in child) checkOptions(owner, child, { ...WORKER, thread: "value", data: "value" });
  else if ("process" in child)
    checkOptions(owner, child, { ...WORKER, process: "value", args: "value", env: "value", execArgv: "value" });
  else checkOptions(owner, child, { ...ANY_CHILD, supervisor: "value" });
}

function workerRunner(child: Exclude<Child, { supervisor: unknown }>, runtimeOptions: RuntimeOptions): Runner {
  if ("run" in child) {
    callable("run", child.run);
    return functionRunner(child, runtimeOptions);
  }
  if ("thread" in child) return threadRunner(child, moduleConfig(moduleUrl("thread", child.thread), runtimeOptions));
  checkArguments(child);
  return processRunner(child, moduleConfig(moduleUrl("process", child.process), runtimeOptions));
}

function moduleConfig(module: string, runtimeOptions: RuntimeOptions): ModuleConfig {
  const isTypeScript = /\.([cm]?ts|tsx)$/.test(new URL(module).pathname);
  // A CommonJS bundle has no `import.meta.url`. The URL is not a `new URL(…)`, which bundlers take for an asset to copy.
  const loader = isTypeScript && import.meta.url ? `${import.meta.url}/../../child/typescript-loader.js` : undefined;
  return { ...runtimeOptions, module, loader };
}

const HEARTBEATS_PER_TIMEOUT = 5;

function heartbeatTimes(heartbeat: Duration | Heartbeat | undefined): {
  heartbeatIntervalMs?: number;
  heartbeatTimeoutMs: number;
} {
  if (heartbeat === undefined) return { heartbeatTimeoutMs: Infinity };
  const options = typeof heartbeat === "object" ? heartbeat : { interval: heartbeat };
  checkOptions("heartbeat", options, { interval: "value", timeout: "value", manual: "boolean" });
  const intervalMs = options.interval === undefined ? undefined : positiveMs(options.interval, "heartbeat.interval");
  const heartbeatTimeoutMs = positiveMs(
    options.timeout ?? (intervalMs ?? 1000) * HEARTBEATS_PER_TIMEOUT,
    "heartbeat.timeout",
  );
  const heartbeatIntervalMs = intervalMs ?? heartbeatTimeoutMs / HEARTBEATS_PER_TIMEOUT;
  if (heartbeatIntervalMs >= heartbeatTimeoutMs) {
    throw invalidOption("heartbeat.timeout", options.timeout, "a duration longer than `heartbeat.interval`");
  }
  return options.manual ? { heartbeatTimeoutMs } : { heartbeatIntervalMs, heartbeatTimeoutMs };
}

function limitMs(duration: Duration, option: string): number {
  return duration === Infinity ? Infinity : toMs(duration, option);
}

function moduleUrl(option: string, module: string | URL): string {
  if (module instanceof InlineModule) return module.href;
  const text: unknown = module instanceof URL && module.protocol === "file:" ? module.href : module;
  if (typeof text !== "string" || text === "") throw invalidOption(option, module, "a module's path or file: URL");
  return text.startsWith("file:") ? text : pathToFileURL(resolve(text)).href;
}

function checkArguments({ args = [], execArgv = [], env = {} }: ProcessChild): void {
  for (const [option, list] of Object.entries({ args, execArgv })) {
    const isText = Array.isArray(list) && list.every((item) => typeof item === "string");
    if (!isText) throw invalidOption(option, list, "an array of strings");
  }
  if (typeof env !== "object") throw invalidOption("env", env, "an object of strings");
}
