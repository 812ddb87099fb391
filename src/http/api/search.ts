import { choice } from "../../base/options.js";
import type { Monitor } from "../../monitoring/monitor.js";
import type { ListFilter, TaskList, TaskValue } from "../../store/contract.js";
import { groupIdOf } from "./error-groups.js";
import { type Params, readCursor, readFilter } from "./params.js";

/** A piece's size. Across names, the store reads that many index entries for each name, up to `entries` in all. */
const PIECE = { most: 2000, withErrors: 1000, least: 50, entries: 20_000 } as const;

async function pieceSize({ statistics }: Monitor, { name, state }: ListFilter, most: number): Promise<number> {
  if (name !== undefined || state === undefined) return most;
  const { queues } = await statistics.read();
  const longQueues = queues.filter(({ counts }) => counts[state] > PIECE.least).length;
  return Math.max(PIECE.least, Math.min(most, Math.floor(PIECE.entries / longQueues)));
}

/**
 * The next tasks that match a request's filter, which may name an error `group`. Without a `limit`, it gives as many as
 * one request can afford. Its cost is bounded, so the list may be short, or empty, and still have a `next`.
 */
export async function searchTasks(
  monitor: Monitor,
  params: Params,
  { limit, withErrors = false }: { limit?: number; withErrors?: boolean } = {},
): Promise<TaskList> {
  const { group } = params;
  const filter = readFilter(params);
  if (group !== undefined) choice("state", filter.state, ["dead"]);
  const values: TaskValue[] = withErrors || group !== undefined ? ["error"] : [];
  const read = (size: number): Promise<TaskList> =>
    monitor.access.store.listTasks({
      ...filter,
      order: "index",
      limit: size,
      after: readCursor(params.cursor),
      values,
    });
  if (limit !== undefined && group === undefined) return read(limit);

  const piece = await read(await pieceSize(monitor, filter, values.length > 0 ? PIECE.withErrors : PIECE.most));
  const tasks = piece.tasks.filter((row) => group === undefined || groupIdOf(row) === group);
  const last = limit !== undefined && tasks.length > limit && tasks[limit - 1];
  if (!last) return { tasks, next: piece.next };
  return { tasks: tasks.slice(0, limit), next: { state: last.state, sortKey: last.endedAt ?? 0, seq: last.seq } };
}
