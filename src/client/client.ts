import { sleep } from "../base/clock.js";
import { checkOptions, choice, invalidOption, label, type OptionRules, wholeNumber } from "../base/options.js";
import { randomNonce } from "../base/random.js";
import { spaceFactory } from "../space/space-factory.js";
import type { StoreAccess } from "../store/access.js";
import { type CountRow, type ListCursor, TASK_STATES, TASK_VALUES, type TaskFilter } from "../store/contract.js";
import type { Client, Counts, Filter } from "./types.js";
import { definitionOf } from "../definitions/definition.js";
import { createMessaging } from "./messaging.js";
import { createSchedules } from "./schedules/schedules.js";
import type { Producer } from "./producer.js";
import { createResultMethod } from "./results.js";
import { toInfo, toSummary } from "./task-info.js";
import type { TaskRef } from "../definitions/task-ref.js";

const FILTERS: OptionRules<Filter> = { name: "value", state: "value", key: "value" };
const MAX_PAGE = 1000;

const nameOf = (task: TaskRef | string): string =>
  typeof task === "string" ? label("name", task) : definitionOf(task).name;

export function toStoreFilter({ name, state, key }: Filter): TaskFilter {
  return {
    name: name === undefined ? undefined : nameOf(name),
    state: state === undefined ? undefined : choice("state", state, TASK_STATES),
    key: key === undefined ? undefined : label("key", key),
  };
}

export function sumCounts(rows: readonly CountRow[]): Counts {
  const counts = { ...Object.fromEntries(TASK_STATES.map((state) => [state, 0])), oldestDueAt: undefined } as Counts;
  for (const { state, tasks, oldestDueAt } of rows) {
    counts[state] += tasks;
    if (oldestDueAt !== null)
      counts.oldestDueAt = new Date(Math.min(oldestDueAt, counts.oldestDueAt?.getTime() ?? Infinity));
  }
  return counts;
}

/** Cancels or retries tasks, and returns how many it changed. */
export async function changeTasks(
  access: StoreAccess,
  action: "cancel" | "retry",
  ids: string[],
  nonce = randomNonce(access.random),
): Promise<number> {
  // A large family takes many calls. If this process ends first, a node does the rest.
  for (;;) {
    const { changed, isComplete } = await access.write(() => access.store[action](ids, nonce));
    if (isComplete) return changed;
    await sleep(access.clock, 0);
  }
}

/** `owner` returns the id of the node's lease. A client from `connect()` has no lease. */
export function createClient(access: StoreAccess, producer: Producer, owner?: () => string | undefined): Client {
  const { store, calls } = access;

  /**
   * Works in batches from the newest task down, so that no transaction is long and tasks enqueued meanwhile are left
   * alone.
   */
  async function changeMany(action: "cancel" | "retry", filter: TaskFilter): Promise<number> {
    // All batches share one nonce. That is how a later retry of a parent knows which children were cancelled with it.
    const nonce = randomNonce(access.random);
    const { key } = filter;
    if (action === "cancel" && key !== undefined)
      await access.write(() => store.cancelUnkeyed({ ...filter, key }, nonce));
    let changed = 0;
    let after: ListCursor | undefined;
    do {
      const { tasks, next } = await calls.briefly(() =>
        store.listTasks({ ...filter, order: "newest", limit: MAX_PAGE, after, values: [] }),
      );
      const ids = tasks.map(({ id }) => id);
      if (ids.length > 0) changed += await changeTasks(access, action, ids, nonce);
      after = next;
    } while (after);
    return changed;
  }

  async function setPaused(
    action: "pause" | "resume",
    task: TaskRef | string,
    options: { key?: string } = {},
  ): Promise<void> {
    checkOptions(action, options, { key: "value" });
    const [name, { key }] = [nameOf(task), toStoreFilter(options)];
    await access.write(() => store[action](name, key));
  }

  return {
    enqueue: (task, ...[input, options]) => producer.enqueue(task, input, options),
    enqueueMany: (task, items, options) => producer.enqueueMany(task, items, options),
    async get(id) {
      label("id", id);
      const detail = await calls.briefly(() => store.readTask(id));
      return detail && toInfo(detail);
    },
    result: createResultMethod(access),
    async list(options = {}) {
      checkOptions("list", options, { ...FILTERS, limit: "value", cursor: "value" });
      const limit = wholeNumber("limit", options.limit ?? 100, 1, MAX_PAGE);
      const page = { ...toStoreFilter(options), limit, after: readCursor(options.cursor), values: TASK_VALUES };
      const { tasks, next } = await calls.briefly(() => store.listTasks({ ...page, order: "newest" }));
      return { tasks: tasks.map(toSummary), cursor: next && String(next.seq) };
    },
    async counts(options = {}) {
      checkOptions("counts", options, { name: "value" });
      const { name } = toStoreFilter(options);
      return sumCounts(await calls.briefly(() => store.countTasks({ names: name === undefined ? undefined : [name] })));
    },
    cancel: async (id) => (await changeTasks(access, "cancel", [label("id", id)])) > 0,
    retry: async (id) => (await changeTasks(access, "retry", [label("id", id)])) > 0,
    async cancelMany(filter) {
      checkOptions("cancelMany", filter, FILTERS);
      const checked = toStoreFilter(filter);
      return changeMany("cancel", checked.state ? checked : { ...checked, unfinished: true });
    },
    async retryMany(filter) {
      checkOptions("retryMany", filter, FILTERS);
      const state = choice("state", filter.state ?? "dead", ["dead", "cancelled"]);
      return changeMany("retry", toStoreFilter({ ...filter, state }));
    },
    pause: (task, options) => setPaused("pause", task, options),
    resume: (task, options) => setPaused("resume", task, options),
    ...createMessaging(access),
    schedules: createSchedules(access, producer),
    space: spaceFactory(access, owner) as Client["space"],
    stop: () => access.stop(),
  };
}

export function readCursor(cursor: string | undefined): ListCursor | undefined {
  if (cursor === undefined) return undefined;
  if (typeof cursor === "string" && /^\d{1,15}$/.test(cursor)) return { seq: Number(cursor) };
  throw invalidOption("cursor", cursor, "the `cursor` of the page before");
}
