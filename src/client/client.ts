import { checkOptions, invalidOption, label, wholeNumber } from "../base/options.js";
import type { TaskRef } from "../definitions/task-ref.js";
import { spaceFactory } from "../space/space-factory.js";
import type { StoreAccess } from "../store/access.js";
import { type CountRow, type ListCursor, TASK_STATES, TASK_VALUES } from "../store/contract.js";
import { changeTasks, createBulkActions } from "./bulk.js";
import { FILTERS, nameOf, toStoreFilter } from "./filters.js";
import { createLimitControls } from "./limits.js";
import { createMessaging } from "./messaging.js";
import type { Producer } from "./producer.js";
import { createRepairs } from "./repair.js";
import { createResultMethod } from "./results.js";
import { createSchedules } from "./schedules/schedules.js";
import { readSteps } from "./steps.js";
import { toInfo, toSummary } from "./task-info.js";
import type { Client, Counts, ListOptions, TaskPage } from "./types.js";

const MAX_PAGE = 1000;

export function sumCounts(rows: readonly CountRow[]): Counts {
  const counts = { ...Object.fromEntries(TASK_STATES.map((state) => [state, 0])), oldestDueAt: undefined } as Counts;
  for (const { state, tasks, oldestDueAt } of rows) {
    counts[state] += tasks;
    if (oldestDueAt !== null)
      counts.oldestDueAt = new Date(Math.min(oldestDueAt, counts.oldestDueAt?.getTime() ?? Infinity));
  }
  return counts;
}

/** `owner` returns the id of the node's lease. A client from `connect()` has no lease. */
export function createClient(access: StoreAccess, producer: Producer, owner?: () => string | undefined): Client {
  const { store, calls } = access;

  async function list(options: ListOptions = {}): Promise<TaskPage> {
    checkOptions("list", options, { ...FILTERS, limit: "value", cursor: "value" });
    const limit = wholeNumber("limit", options.limit ?? 100, 1, MAX_PAGE);
    const page = { ...toStoreFilter(options), limit, after: readCursor(options.cursor), values: TASK_VALUES };
    const { tasks, next } = await calls.briefly(() => store.listTasks({ ...page, order: "newest" }));
    return { tasks: tasks.map(toSummary), cursor: next && String(next.seq) };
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
    list: list as Client["list"],
    steps: (id, options) => readSteps(access, id, options),
    async counts(options = {}) {
      checkOptions("counts", options, FILTERS);
      const { name, ...others } = toStoreFilter(options);
      const count = Object.values(others).some((value) => value !== undefined)
        ? () => store.countMatches({ name, ...others })
        : () => store.countTasks({ names: name === undefined ? undefined : [name] });
      return sumCounts(await calls.briefly(count));
    },
    cancel: async (id) => (await changeTasks(access, "cancel", [label("id", id)])) > 0,
    ...createRepairs(access, producer),
    ...createBulkActions(access),
    pause: (task, options) => setPaused("pause", task, options),
    resume: (task, options) => setPaused("resume", task, options),
    ...createMessaging(access),
    ...createLimitControls(access),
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
