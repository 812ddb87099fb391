import { sleep } from "../base/clock.js";
import type { Logger } from "../base/logger.js";
import { randomNonce } from "../base/random.js";
import { decodeValue } from "../base/values.js";
import { type TaskDefinition, tagsOf } from "../definitions/definition.js";
import { validate } from "../definitions/validate.js";
import type { StoreAccess } from "../store/access.js";
import type { TagAssignment, UntaggedTask } from "../store/contract.js";

const INTERVAL_MS = 1000;

export interface TaggingDependencies {
  readonly access: StoreAccess;
  /** Those that have a `tags` option. */
  readonly definitions: readonly TaskDefinition[];
  readonly isReadOnly: () => boolean;
  readonly logger: Logger;
}

/** Applies the `tags` option to tasks whose enqueuer could not, because it knew only their name. Runs until the signal aborts. */
export async function runTagging(dependencies: TaggingDependencies, signal: AbortSignal): Promise<void> {
  const { access, definitions, isReadOnly } = dependencies;
  for (;;) {
    let foundAny = false;
    for (const definition of isReadOnly() ? [] : definitions) {
      const { tasks, hasOlderTasks } = await access.store.readUntagged(definition);
      if (tasks.length > 0) await tagTasks(dependencies, definition, tasks, signal);
      else if (hasOlderTasks) await access.store.markOlderTasks(definition.name);
      foundAny ||= tasks.length > 0 || hasOlderTasks;
    }
    await sleep(access.clock, foundAny ? 0 : INTERVAL_MS, signal);
  }
}

async function tagTasks(
  { access, logger }: TaggingDependencies,
  definition: TaskDefinition,
  tasks: readonly UntaggedTask[],
  signal: AbortSignal,
): Promise<void> {
  const errors: unknown[] = [];
  const assign = async ({ seq, mark, input }: UntaggedTask): Promise<TagAssignment> => {
    try {
      return { seq, mark, tags: tagsOf(definition, await validate(definition.input, decodeValue(input), "input")) };
    } catch (error) {
      errors.push(error);
      return { seq, mark, tags: undefined };
    }
  };
  const nonce = randomNonce(access.random);
  let hasMore = !(await access.store.assignTags(await Promise.all(tasks.map(assign)), nonce));
  if (errors.length > 0) {
    logger.warn(
      { task: definition.name, tasks: errors.length, err: errors[0] },
      "The `tags` option failed for some tasks, or their input does not fit its schema. No filter by tag will find them.",
    );
  }
  while (hasMore) {
    await sleep(access.clock, 0, signal);
    hasMore = await access.store.continueCascade(nonce);
  }
}
