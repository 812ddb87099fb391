import { isDeepStrictEqual } from "node:util";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { positiveMs, toMs } from "../base/duration.js";
import {
  callable,
  checkOptions,
  choice,
  invalidOption,
  label,
  type OptionRules,
  wholeNumber,
} from "../base/options.js";
import { decodeValue } from "../base/values.js";
import type { Backoff } from "../resilience/backoff.js";
import type { Level } from "../resilience/degradation.js";
import { DEFAULTS, type Declaration, type Limits, onDeadName } from "../store/contract.js";
import type { BatchHandler } from "./batch-run.js";
import { toCount, toSharedLimit, toThrottle } from "./limit.js";
import { taskBackoff } from "./retry-delay.js";
import type { Handler } from "./run.js";
import { checkTags } from "./tags.js";
import type { CronOptions, TaskOptions } from "./task-options.js";
import type { TaskRef } from "./task-ref.js";
import { schemaOption, validate } from "./validate.js";

export const DEFINITION = Symbol.for("watchbill.task");

/** A task's options, checked and with their defaults. */
export interface TaskDefinition {
  readonly name: string;
  readonly handler: Handler<unknown, unknown> | undefined;
  /** What a task from `batch()` has in place of `handler`. */
  readonly batchHandler: BatchHandler<unknown, unknown> | undefined;
  readonly input: StandardSchemaV1 | undefined;
  readonly output: StandardSchemaV1 | undefined;
  readonly retries: number;
  readonly backoff: Backoff;
  readonly timeoutMs: number;
  /** False if `timeoutMs` is the default. */
  readonly hasOwnTimeout: boolean;
  readonly version: number;
  readonly maxWaiting: number | undefined;
  readonly keepDoneMs: number;
  readonly keepDeadMs: number;
  readonly key: ((input: unknown) => string) | undefined;
  readonly tags: ((input: unknown) => readonly string[]) | undefined;
  readonly slots: number | undefined;
  /** Undefined unless the task has a key, a limit or batches, so that other tasks take the cheaper claim. */
  readonly limits: Limits | undefined;
  readonly cron: Required<CronOptions> | undefined;
  readonly shedAt: Level;
  readonly onDead: TaskOptions["onDead"];
}

type DefinitionOptions = TaskOptions & { input?: unknown; output?: unknown };

export const TASK_OPTIONS: OptionRules<DefinitionOptions> = {
  input: "value",
  output: "value",
  retries: "value",
  backoff: "value",
  timeout: "value",
  maxWaiting: "value",
  keep: "value",
  version: "value",
  slots: "value",
  limit: "value",
  concurrency: "value",
  throttle: "value",
  key: "function",
  tags: "function",
  concurrencyPerKey: "value",
  throttlePerKey: "value",
  cron: "value",
  shedAt: "value",
  onDead: "function",
};

export function makeDefinition(name: string, options: DefinitionOptions): TaskDefinition {
  label("name", name);
  checkOptions(`Task ${JSON.stringify(name)}`, options, TASK_OPTIONS);
  const { keep = {}, key, tags, onDead } = options;
  checkOptions("keep", keep, { done: "value", dead: "value" });
  if (key !== undefined) callable("key", key);
  if (tags !== undefined) callable("tags", tags);
  if (onDead !== undefined) callable("onDead", onDead);
  return {
    name,
    handler: undefined,
    batchHandler: undefined,
    input: schemaOption("input", options.input),
    output: schemaOption("output", options.output),
    retries: wholeNumber("retries", options.retries ?? 10, 0),
    backoff: taskBackoff(options.backoff),
    timeoutMs: positiveMs(options.timeout ?? "1h", "timeout"),
    hasOwnTimeout: options.timeout !== undefined,
    version: wholeNumber("version", options.version ?? 1, 0),
    maxWaiting: toCount("maxWaiting", options.maxWaiting),
    keepDoneMs: Math.ceil(toMs(keep.done ?? DEFAULTS.keepDoneMs, "keep.done")),
    keepDeadMs: Math.ceil(toMs(keep.dead ?? DEFAULTS.keepDeadMs, "keep.dead")),
    key,
    tags,
    slots: toCount("slots", options.slots),
    limits: limits(options),
    cron: cron(options.cron),
    shedAt: choice("shedAt", options.shedAt ?? "maintenance", ["partial", "minimal", "maintenance"]),
    onDead,
  };
}

function limits(options: TaskOptions): Limits | undefined {
  const keyed = options.key !== undefined;
  for (const option of ["concurrencyPerKey", "throttlePerKey"] as const) {
    if (!keyed && options[option] !== undefined)
      throw invalidOption("key", undefined, `a function, because \`${option}\` is set`);
  }
  const set = {
    concurrency: toCount("concurrency", options.concurrency),
    concurrencyPerKey: toCount("concurrencyPerKey", options.concurrencyPerKey),
    throttle: toThrottle("throttle", options.throttle),
    throttlePerKey: toThrottle("throttlePerKey", options.throttlePerKey),
    shared: toSharedLimit(options.limit),
  };
  return keyed || set.concurrency || set.throttle || set.shared ? { keyed, ...set } : undefined;
}

function cron(given: TaskOptions["cron"]): TaskDefinition["cron"] {
  if (given === undefined) return undefined;
  const options = typeof given === "string" ? { pattern: given } : given;
  checkOptions("cron", options, { pattern: "value", timeZone: "value", overlap: "value", missed: "value" });
  return {
    pattern: label("cron.pattern", options.pattern).trim(),
    timeZone: label("cron.timeZone", options.timeZone ?? "UTC"),
    overlap: choice("cron.overlap", options.overlap ?? "skip", ["skip", "allow"]),
    missed: choice("cron.missed", options.missed ?? "latest", ["skip", "latest", "all"]),
  };
}

export function isTask(value: unknown): value is TaskRef {
  return typeof value === "object" && value !== null && DEFINITION in value;
}

export function definitionOf(task: unknown): TaskDefinition {
  if (isTask(task)) return (task as unknown as { [DEFINITION]: TaskDefinition })[DEFINITION];
  throw invalidOption("task", task, "what `task()` returned");
}

export function keyOf(definition: TaskDefinition, parsed: unknown): string {
  return label(`the key of ${definition.name}`, definition.key?.(parsed));
}

/** The tags that the task's `tags` option gives this input, or undefined if it has no such option. */
export function tagsOf(definition: TaskDefinition, parsed: unknown): string[] | undefined {
  return definition.tags && checkTags(`the tags of ${definition.name}`, definition.tags(parsed));
}

/** The key of a task whose input does not fit its schema. Such a task dies with the schema's error when it runs. */
const NO_KEY = "(invalid input)";

/** Computes the key of a stored input. Never throws. */
export async function keyOfStored(definition: TaskDefinition, input: string): Promise<string> {
  try {
    return keyOf(definition, await validate(definition.input, decodeValue(input), "input"));
  } catch {
    return NO_KEY;
  }
}

/** The definitions that a node with these tasks serves, by name. */
export function servedDefinitions(tasks: readonly TaskRef[]): Map<string, TaskDefinition> {
  if (!Array.isArray(tasks)) throw invalidOption("tasks", tasks, "an array of what `task()` returned");
  const definitions = new Map<string, TaskDefinition>();
  for (const definition of [...new Set(tasks)].map(definitionOf).flatMap(withOnDead)) {
    if (!definition.handler && !definition.batchHandler)
      throw invalidOption(
        "tasks",
        definition.name,
        "this task a handler with `.handle(fn)`, and pass what that returns",
      );
    if (definitions.has(definition.name)) throw invalidOption("tasks", definition.name, "each task a name of its own");
    definitions.set(definition.name, definition);
  }
  checkSharedLimits([...definitions.values()]);
  return definitions;
}

/** Two limits of one name would count together, and each be broken by the other's tasks. */
function checkSharedLimits(definitions: readonly TaskDefinition[]): void {
  const shared = definitions.flatMap(({ limits }) => limits?.shared ?? []);
  const lastOfName = new Map(shared.map((each) => [each.name, each]));
  const differing = shared.find((each) => !isDeepStrictEqual(each, lastOfName.get(each.name)));
  if (differing) throw invalidOption("limit", differing.name, "all tasks that share a limit the same `limit()`");
}

function withOnDead(definition: TaskDefinition): TaskDefinition[] {
  if (!definition.onDead) return [definition];
  const { backoff, version, keepDoneMs, keepDeadMs } = definition;
  const handler = definition.onDead as TaskDefinition["handler"];
  return [
    definition,
    { ...makeDefinition(onDeadName(definition.name), { backoff, version }), keepDoneMs, keepDeadMs, handler },
  ];
}

export function declarationOf(definition: TaskDefinition): Declaration {
  const {
    name,
    version,
    keepDoneMs,
    keepDeadMs,
    timeoutMs,
    retries,
    backoff,
    maxWaiting = DEFAULTS.maxWaiting,
  } = definition;
  const features = {
    hasOnDead: !!definition.onDead,
    hasCron: !!definition.cron,
    hasKey: !!definition.key,
    hasTags: !!definition.tags,
  };
  return { name, version, maxWaiting, keepDoneMs, keepDeadMs, timeoutMs, retries, backoff, ...features };
}
