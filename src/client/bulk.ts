import { sleep } from "../base/clock.js";
import { WatchbillError } from "../base/errors.js";
import { checkOptions, choice, invalidOption } from "../base/options.js";
import { randomNonce } from "../base/random.js";
import type { StoreAccess } from "../store/access.js";
import type { ControlResult, ListCursor, ListFilter, TaskRow } from "../store/contract.js";
import { FILTERS, toStoreFilter } from "./filters.js";
import type { Client, Filter } from "./types.js";
import { ACTION_STATES } from "./wording.js";

// A bulk action works in batches from the newest match down, so that no transaction is long. It first reads a bound on
// `seq`, and so leaves alone whatever is enqueued while it runs.

const BATCH = 1000;
/** How long a deletion by tag waits for nodes that make no progress in tagging tasks. */
const TAGGING_PATIENCE_MS = 10_000;

/** Repeats a change until it has reached every descendant, and returns how many of the named tasks it changed. */
export async function untilComplete(access: StoreAccess, change: () => Promise<ControlResult>): Promise<number> {
  // A large family takes many calls. If this process ends first, a node does the rest.
  for (;;) {
    const { changed, isComplete } = await access.write(change);
    if (isComplete) return changed;
    await sleep(access.clock, 0);
  }
}

/** Cancels or retries tasks, and returns how many it changed. */
export function changeTasks(
  access: StoreAccess,
  action: "cancel" | "retry",
  ids: string[],
  nonce = randomNonce(access.random),
): Promise<number> {
  return untilComplete(access, () => access.store[action](ids, nonce));
}

export function createBulkActions(access: StoreAccess): Pick<Client, "cancelMany" | "retryMany" | "deleteMany"> {
  const { store, calls } = access;

  /** All batches share the nonce. That is how a later retry of a parent knows which children were cancelled with it. */
  async function begin(filter: ListFilter) {
    access.checkWrite();
    const beforeSeq = await calls.briefly(() => store.readNextSeq());
    return { filter: { ...filter, beforeSeq, isExhaustive: true }, nonce: randomNonce(access.random) };
  }

  async function changeMatches(filter: ListFilter, change: (tasks: TaskRow[]) => Promise<number>): Promise<number> {
    let changed = 0;
    let after: ListCursor | undefined;
    do {
      const { tasks, next } = await calls.briefly(() =>
        store.listTasks({ ...filter, order: "newest", limit: BATCH, after, values: [] }),
      );
      if (tasks.length > 0) changed += await change(tasks);
      after = next;
    } while (after);
    return changed;
  }

  async function cancelUnkeyed(filter: ListFilter, nonce: number): Promise<void> {
    const { key } = filter;
    if (key !== undefined) await access.write(() => store.cancelUnkeyed({ ...filter, key }, nonce));
  }

  /** Waits until nodes have tagged the tasks that a filter by tag could otherwise miss. Returns the names that they have not. */
  async function waitForTags({ tag, name, beforeSeq }: ListFilter & { beforeSeq: number }): Promise<string[]> {
    if (tag === undefined) return [];
    const read = async () =>
      (await store.readTaggingProgress(beforeSeq)).filter((each) => each.name === (name ?? each.name));
    let pending = await calls.briefly(read);
    while (pending.length > 0) {
      const before = JSON.stringify(pending);
      const ifChanged = (now: typeof pending) => (JSON.stringify(now) === before ? undefined : now);
      const changed = await access.poller.until(() => read().then(ifChanged), { timeoutMs: TAGGING_PATIENCE_MS });
      if (!changed) break;
      pending = changed;
    }
    return pending.map((each) => each.name);
  }

  /** Runs `act` once every task has its tags. If some still lack them, it acts on the others and then throws. */
  async function run(verb: string, given: ListFilter, act: (filter: ListFilter, nonce: number) => Promise<number>) {
    const { filter, nonce } = await begin(given);
    const untagged = await waitForTags(filter);
    const changed = await act(filter, nonce);
    if (untagged.length > 0) throw notYetTagged(verb, changed, untagged);
    return changed;
  }

  const idsOf = (tasks: TaskRow[]): string[] => tasks.map(({ id }) => id);

  return {
    async cancelMany(given) {
      const checked = checkFilter("cancelMany", given);
      return run("cancelled", checked.state ? checked : { ...checked, unfinished: true }, async (filter, nonce) => {
        await cancelUnkeyed(filter, nonce);
        return changeMatches(filter, (tasks) => changeTasks(access, "cancel", idsOf(tasks), nonce));
      });
    },
    async retryMany(given) {
      const checked = checkFilter("retryMany", given);
      const state = choice("state", checked.state ?? "dead", ACTION_STATES.retry);
      return run("retried", { ...checked, state }, (filter, nonce) =>
        changeMatches(filter, (tasks) => changeTasks(access, "retry", idsOf(tasks), nonce)),
      );
    },
    async deleteMany(given) {
      const checked = checkFilter("deleteMany", given);
      const { tag, state, parent, since, until } = checked;
      // `{ tag: customer.tag }` with a missing tag must not empty the store.
      if (Object.values(checked).every((value) => value === undefined))
        throw invalidOption(
          "filter",
          given,
          "at least one condition, such as `tag`, or `until: new Date()` for every task",
        );
      const forgetsKeys = tag !== undefined && (state ?? parent ?? since ?? until) === undefined;
      return run("deleted", checked, async (filter, nonce) => {
        await cancelUnkeyed(filter, randomNonce(access.random));
        return changeMatches(filter, (tasks) => {
          const request = { seqs: tasks.map(({ seq }) => seq), nonce, state, forgetsKeys };
          return untilComplete(access, () => store.delete(request));
        });
      });
    },
  };
}

function checkFilter(method: string, filter: Filter): ListFilter {
  checkOptions(method, filter, FILTERS);
  // A deletion cannot be undone, so a condition that has gone missing must not widen it.
  const missing = method === "deleteMany" && Object.entries(filter).find(([, value]) => value === undefined);
  if (missing) throw invalidOption(missing[0], undefined, "a value, or leave the condition out");
  return toStoreFilter(filter);
}

function notYetTagged(verb: string, changed: number, names: readonly string[]): WatchbillError {
  const list = names.map((name) => JSON.stringify(name)).join(", ");
  return new WatchbillError("TIMEOUT", {
    message:
      `Of the tasks with this tag, ${changed} were ${verb}, but there may be more: no node has yet applied the \`tags\` ` +
      `option to some tasks named ${list}.`,
    remedy: "Start a node that serves them, or delete them by `name`. Then repeat this call.",
    details: { changed, names },
  });
}
