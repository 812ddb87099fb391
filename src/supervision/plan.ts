import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type Duration, positiveMs, toMs } from "../base/duration.js";
import { callable, choice, invalidOption, label, refuseUnknownOptions } from "../base/options.js";
import { functionRunner } from "./function-runner.js";
import { nestedRunner } from "./nested-runner.js";
import { processRunner } from "./process-runner.js";
import type { Manners, Runner } from "./runner.js";
import type { Supervisor } from "./supervisor.js";
import { threadRunner } from "./thread-runner.js";
import type { Child, Heartbeat, ProcessChild, Restart, SupervisorOptions } from "./types.js";

/** A child's options, checked and with their defaults. */
export interface Plan {
  readonly id: string;
  readonly restart: Restart;
  readonly startTimeoutMs: number;
  readonly stopTimeoutMs: number;
  /** Infinity without a heartbeat. */
  readonly beatTimeoutMs: number;
  readonly runner: Runner;
}

const ANY_CHILD = ["id", "restart", "stopTimeout"];
const WORKER = [...ANY_CHILD, "heartbeat", "waitForReady", "startTimeout"];
const OPTIONS = {
  run: [...WORKER, "run"],
  thread: [...WORKER, "thread", "data"],
  process: [...WORKER, "process", "args", "env", "execArgv"],
  supervisor: [...ANY_CHILD, "supervisor"],
};

export function planChild(child: Child, nest: (options: SupervisorOptions) => Supervisor): Plan {
  const known = Object.entries(OPTIONS).find(([kind]) => kind in Object(child))?.[1];
  if (!known) throw invalidOption("child", child, "an `id` and one of `run`, `thread`, `process` or `supervisor`");
  const id = label("id", child.id);
  refuseUnknownOptions(`Child ${JSON.stringify(id)}`, child, known);
  const restart = choice("restart", child.restart ?? "permanent", ["permanent", "transient", "temporary"]);

  if ("supervisor" in child) {
    // Made once for its checks, so that a bad option deep in the tree is refused before anything starts.
    nest(child.supervisor);
    const stopTimeoutMs = limitMs(child.stopTimeout ?? Infinity, "stopTimeout");
    const runner = nestedRunner(() => nest(child.supervisor));
    return { id, restart, startTimeoutMs: Infinity, stopTimeoutMs, beatTimeoutMs: Infinity, runner };
  }

  const { beatEveryMs, beatTimeoutMs } = planBeats(child.heartbeat);
  const manners: Manners = { waitForReady: flag("waitForReady", child.waitForReady), beatEveryMs };
  return {
    id,
    restart,
    startTimeoutMs: limitMs(child.startTimeout ?? "1m", "startTimeout"),
    stopTimeoutMs: limitMs(child.stopTimeout ?? "5s", "stopTimeout"),
    beatTimeoutMs,
    runner: workerRunner(child, manners),
  };
}

function workerRunner(child: Exclude<Child, { supervisor: unknown }>, manners: Manners): Runner {
  if ("run" in child) {
    callable("run", child.run);
    return functionRunner(child, manners);
  }
  if ("thread" in child) return threadRunner(child, { ...manners, module: moduleUrl("thread", child.thread) });
  checkArguments(child);
  return processRunner(child, { ...manners, module: moduleUrl("process", child.process) });
}

const BEATS_PER_TIMEOUT = 5;

function planBeats(heartbeat: Duration | Heartbeat | undefined): { beatEveryMs?: number; beatTimeoutMs: number } {
  if (heartbeat === undefined) return { beatTimeoutMs: Infinity };
  const options = typeof heartbeat === "object" ? heartbeat : { interval: heartbeat };
  refuseUnknownOptions("heartbeat", options, ["interval", "timeout", "manual"]);
  const intervalMs = options.interval === undefined ? undefined : positiveMs(options.interval, "heartbeat.interval");
  const beatTimeoutMs = positiveMs(options.timeout ?? (intervalMs ?? 1000) * BEATS_PER_TIMEOUT, "heartbeat.timeout");
  const beatEveryMs = intervalMs ?? beatTimeoutMs / BEATS_PER_TIMEOUT;
  if (beatEveryMs >= beatTimeoutMs) {
    throw invalidOption("heartbeat.timeout", options.timeout, "a duration longer than `heartbeat.interval`");
  }
  return flag("heartbeat.manual", options.manual) ? { beatTimeoutMs } : { beatEveryMs, beatTimeoutMs };
}

function limitMs(duration: Duration, option: string): number {
  return duration === Infinity ? Infinity : toMs(duration, option);
}

function flag(option: string, value: unknown = false): boolean {
  if (typeof value === "boolean") return value;
  throw invalidOption(option, value, "true or false");
}

function moduleUrl(option: string, module: string | URL): string {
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
