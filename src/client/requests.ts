import { toMs } from "../base/duration.js";
import { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import { checkOptions, instant, invalidOption, label, type OptionRules, wholeNumber } from "../base/options.js";
import { type Random, randomNonce, randomText } from "../base/random.js";
import { encodeValue } from "../base/values.js";
import type { Clock } from "../base/clock.js";
import type { EnqueueRequest, NewTask } from "../store/contract.js";
import { keyOf, definitionOf, type TaskDefinition, tagsOf } from "../definitions/definition.js";
import { checkTags } from "../definitions/tags.js";
import { traceEnqueue } from "./tracing.js";
import type { Debounce, ItemOptions, Placement } from "../definitions/enqueue-options.js";
import type { TaskRef } from "../definitions/task-ref.js";
import { validate } from "../definitions/validate.js";

export const PLACEMENT_OPTIONS: OptionRules<Placement> = {
  id: "value",
  delay: "value",
  at: "value",
  priority: "value",
  meta: "value",
  tags: "value",
};
export const ITEM_OPTIONS: OptionRules<ItemOptions> = {
  ...PLACEMENT_OPTIONS,
  coalesce: "value",
  debounce: "value",
  key: "value",
};
const MAX_ITEMS = 1_000_000;
const MAX_META_BYTES = 16 * 1024;
const MAX_PRIORITY = 2 ** 31 - 1;
const DEFAULT_WAITS_PER_MAX_WAIT = 10;
/** Options that cannot be used together. */
const CONFLICTS = [
  ["id", "coalesce"],
  ["debounce", "id"],
  ["debounce", "coalesce"],
  ["debounce", "delay"],
  ["debounce", "at"],
] as const;

export type Draft = ItemOptions & { readonly input?: unknown };

/** Turns what users pass to `enqueue` and `spawn` into what the store takes. */
export class Requests {
  readonly #clock: Clock;
  readonly #random: Random;
  /** The tasks that this node serves. With these, a task that is enqueued by name has its input checked too. */
  readonly #served: ReadonlyMap<string, TaskDefinition>;
  #prefix = "";
  #prefixAt = -Infinity;
  #counter = 0;

  constructor(parts: { clock: Clock; random: Random }, served: ReadonlyMap<string, TaskDefinition>) {
    this.#clock = parts.clock;
    this.#random = parts.random;
    this.#served = served;
  }

  /** The definition that checks this task's input, if this process has one. */
  definitionFor(task: TaskRef | string): TaskDefinition | undefined {
    return typeof task === "string" ? this.#served.get(task) : definitionOf(task);
  }

  /** Builds the request for one task. Returns a promise only if the task's schema is asynchronous. */
  one(task: TaskRef | string, draft: Draft): EnqueueRequest | Promise<EnqueueRequest> {
    return this.#make(task, [draft], () => "input");
  }

  many(
    task: TaskRef | string,
    drafts: readonly Draft[],
    options: OptionRules<Placement>,
  ): EnqueueRequest | Promise<EnqueueRequest> {
    if (!Array.isArray(drafts) || drafts.length > MAX_ITEMS) {
      throw invalidOption("items", drafts, `an array of up to ${MAX_ITEMS} items, each like { input }`);
    }
    // A spawned item has no `coalesce`. Its rules then lack that name, which is therefore refused.
    const rules = { ...options, input: "value" } as OptionRules<Draft>;
    for (const [index, draft] of drafts.entries()) checkOptions<Draft, typeof rules>(`items[${index}]`, draft, rules);
    return this.#make(task, drafts, (index) => `items[${index}].input`);
  }

  #make(
    task: TaskRef | string,
    drafts: readonly Draft[],
    subject: (index: number) => string,
  ): EnqueueRequest | Promise<EnqueueRequest> {
    const definition = this.definitionFor(task);
    const name = definition?.name ?? label("name", task);
    // Encode before validating. The store keeps the raw input as it is now, even if the schema or the caller changes it
    // later.
    const inputs = drafts.map((draft, index) => encodeValue(draft.input, subject(index)));
    const trace = traceEnqueue(name, drafts.length);
    const finish = (parsed: unknown[]): EnqueueRequest => ({
      name,
      version: definition?.version,
      maxWaiting: definition?.maxWaiting,
      hasDefinition: definition !== undefined,
      tasks: drafts.map((draft, index) =>
        this.#toNewTask(draft, definition, inputs[index] as string, parsed[index], trace),
      ),
    });
    const parsed = drafts.map((draft, index) => {
      const value = validate(definition?.input, draft.input, subject(index));
      // If a later item throws synchronously, nothing awaits this promise, and its rejection would be unhandled.
      if (value instanceof Promise) value.catch(ignore);
      return value;
    });
    return parsed.some((value) => value instanceof Promise) ? Promise.all(parsed).then(finish) : finish(parsed);
  }

  #toNewTask(
    draft: Draft,
    definition: TaskDefinition | undefined,
    input: string,
    parsed: unknown,
    trace: string | undefined,
  ): NewTask {
    const { id, meta, coalesce, debounce } = draft;
    if (coalesce || debounce !== undefined) {
      const isSet = (option: keyof Draft): boolean => draft[option] !== undefined && draft[option] !== false;
      for (const [first, second] of CONFLICTS) if (isSet(first) && isSet(second)) throw eitherOr(first, second);
    }
    const { priority = 0, delayMs, at } = checkTiming(draft);
    const key = keyFor(draft, definition, parsed);
    const task = {
      id: id === undefined ? this.#newId() : label("id", id),
      hasOwnId: id !== undefined,
      nonce: randomNonce(this.#random),
      input,
      priority,
      delayMs,
      at,
      key,
      coalesce: coalesceKey(coalesce, definition, key),
      tags: tagsFor(draft, definition, parsed),
      meta: meta === undefined ? undefined : encodeValue(meta, "meta", MAX_META_BYTES),
      trace,
    };
    return debounce === undefined ? task : { ...task, ...debounced(debounce, key ?? definition?.name) };
  }

  /** Ids that are made close together sort close together, so that they touch few pages of the store's index. */
  #newId(): string {
    if (this.#counter === 36 ** 3 || this.#clock.now() - this.#prefixAt > 1000) {
      this.#prefixAt = this.#clock.now();
      this.#prefix = this.#clock.wallNow().toString(36) + randomText(this.#random, 11);
      this.#counter = 0;
    }
    return this.#prefix + (this.#counter++).toString(36).padStart(3, "0");
  }
}

/** Checks the options that say when a task runs. */
export function checkTiming({ delay, at, priority }: Pick<Placement, "delay" | "at" | "priority">) {
  if (delay !== undefined && at !== undefined) throw eitherOr("delay", "at");
  return {
    priority: priority === undefined ? undefined : wholeNumber("priority", priority, -MAX_PRIORITY, MAX_PRIORITY),
    delayMs: delay === undefined ? undefined : Math.ceil(toMs(delay, "delay")),
    at: at === undefined ? undefined : instant("at", at),
  };
}

function keyFor(draft: Draft, definition: TaskDefinition | undefined, parsed: unknown): string | undefined {
  const computed = definition?.key && keyOf(definition, parsed);
  if (draft.key === undefined) return computed;
  // Under another key, the task would escape the order and the limits of its own.
  if (computed !== undefined && draft.key !== computed)
    throw invalidOption(
      "key",
      draft.key,
      `${JSON.stringify(computed)}, as the task's \`key\` option does, or leave it out`,
    );
  return label("key", draft.key);
}

function tagsFor(draft: Draft, definition: TaskDefinition | undefined, parsed: unknown): string[] | undefined {
  const computed = definition && tagsOf(definition, parsed);
  if (draft.tags === undefined) return computed;
  return checkTags("tags", [...checkTags("tags", draft.tags), ...(computed ?? [])]);
}

function coalesceKey(
  coalesce: ItemOptions["coalesce"],
  definition: TaskDefinition | undefined,
  key: string | undefined,
): string | undefined {
  if (coalesce === undefined || coalesce === false) return undefined;
  if (coalesce !== true) return label("coalesce", coalesce);
  // The key cannot be computed without the definition. Tasks with different keys would be merged, and inputs lost.
  if (!definition && key === undefined)
    throw invalidOption("coalesce", true, "the text to coalesce by, or the task itself in place of its name");
  return key ?? definition?.name;
}

function debounced(
  debounce: Debounce,
  defaultKey: string | undefined,
): Pick<NewTask, "coalesce" | "delayMs" | "maxWaitMs"> {
  checkOptions("debounce", debounce, { key: "value", wait: "value", maxWait: "value" });
  const { key = defaultKey, wait, maxWait } = debounce;
  if (key === undefined)
    throw invalidOption("debounce.key", key, "the text to debounce by, or the task itself in place of its name");
  const delayMs = Math.ceil(toMs(wait, "debounce.wait"));
  const maxWaitMs =
    maxWait === undefined ? DEFAULT_WAITS_PER_MAX_WAIT * delayMs : Math.ceil(toMs(maxWait, "debounce.maxWait"));
  if (maxWaitMs < delayMs) throw invalidOption("debounce.maxWait", maxWait, "a duration at least as long as `wait`");
  return { coalesce: label("debounce.key", key), delayMs, maxWaitMs };
}

function eitherOr(first: string, second: string): WatchbillError {
  return new WatchbillError("INVALID_OPTION", {
    message: `\`${first}\` and \`${second}\` cannot be used together.`,
    remedy: "Leave one of them out.",
  });
}
