import { WatchbillError } from "../base/errors.js";
import { checkOptions, invalidOption, label } from "../base/options.js";
import { randomNonce } from "../base/random.js";
import { encodeValue } from "../base/values.js";
import { keyOf, type TaskDefinition, tagsOf } from "../definitions/definition.js";
import type { TaskRef } from "../definitions/task-ref.js";
import { validate } from "../definitions/validate.js";
import type { StoreAccess } from "../store/access.js";
import type { NewInput } from "../store/contract.js";
import { changeTasks, untilComplete } from "./bulk.js";
import type { Producer } from "./producer.js";
import { checkTiming } from "./requests.js";
import type { Client, RetryOptions } from "./types.js";

/** The client's methods that change one task by its id. */
export function createRepairs(
  access: StoreAccess,
  producer: Producer,
): Pick<Client, "retry" | "reschedule" | "delete"> {
  const { store, calls } = access;

  async function identify(id: string, step?: string) {
    access.checkWrite();
    return calls.briefly(() => store.identifyTask(id, step));
  }

  async function retry(task: TaskRef | undefined, id: string, options: RetryOptions = {}): Promise<boolean> {
    label("id", id);
    checkOptions("retry", options, { input: "value", from: "value" });
    const from = options.from === undefined ? undefined : label("from", options.from);
    const stored = options.input === undefined ? undefined : encodeValue(options.input, "input");
    const given = task && producer.definitionFor(task);
    if (!given && stored === undefined && from === undefined) return (await changeTasks(access, "retry", [id])) > 0;

    const found = await identify(id, from);
    if (!found) return false;
    if (given && given.name !== found.name) throw otherName(id, found.name, given.name);
    if (from !== undefined && !found.hasStep)
      throw invalidOption(
        "from",
        from,
        `the name of a step that task ${JSON.stringify(id)} has recorded, as \`steps\` lists them`,
      );
    const definition = given ?? producer.definitionFor(found.name);
    const input = stored === undefined ? undefined : await toNewInput(stored, options.input, definition);
    const [repair, nonce] = [{ seq: found.seq, input, from }, randomNonce(access.random)];
    return (await untilComplete(access, () => store.retry([id], nonce, repair))) > 0;
  }

  return {
    retry: (async (first: TaskRef | string, second?: string | RetryOptions, third?: RetryOptions) =>
      typeof first === "object" && first !== null
        ? retry(first, second as string, third)
        : retry(undefined, first, second as RetryOptions)) as Client["retry"],
    async reschedule(id, options) {
      label("id", id);
      checkOptions("reschedule", options, { at: "value", delay: "value", priority: "value" });
      const [change, nonce] = [checkTiming(options), randomNonce(access.random)];
      if (Object.values(change).every((value) => value === undefined))
        throw invalidOption("options", options, "`at`, `delay` or `priority`");
      return access.write(() => store.reschedule(id, change, nonce));
    },
    async delete(id) {
      // The task is deleted by its `seq`, so that a repeat cannot hit a new task that has taken the id.
      const found = await identify(label("id", id));
      if (!found) return false;
      const request = { seqs: [found.seq], nonce: randomNonce(access.random) };
      return (await untilComplete(access, () => store.delete(request))) > 0;
    },
  };
}

async function toNewInput(stored: string, input: unknown, definition: TaskDefinition | undefined): Promise<NewInput> {
  if (!definition) return { stored };
  const parsed = await validate(definition.input, input, "input");
  return { stored, derived: { key: definition.key && keyOf(definition, parsed), tags: tagsOf(definition, parsed) } };
}

function otherName(id: string, name: string, expected: string): WatchbillError {
  return new WatchbillError("ID_CONFLICT", {
    message: `Task ${JSON.stringify(id)} is named ${JSON.stringify(name)}, not ${JSON.stringify(expected)}. Nothing was changed.`,
    remedy: "Check the id, and the task that you passed with it.",
    details: { id, name },
  });
}
