import { label } from "../../../base/options.js";
import { sumCounts } from "../../../client/client.js";
import type { ListCursor, TaskRow, TaskState } from "../../../store/contract.js";
import type { DashboardSource } from "../../source.js";
import { groupByError } from "../error-groups.js";
import { writeCursor } from "../params.js";
import type { Router } from "../router.js";
import { searchTasks } from "../search.js";
import { toLines } from "../task-lines.js";
import type { Children, ErrorGroups, TaskLines } from "../types.js";

const PAGE = 50;
const CHILDREN = { shown: 10, counted: 50_000, pieces: 10 } as const;
/** A parent's page shows the children of the first of these states that has any: those that keep it from finishing. */
const MOST_TELLING: readonly TaskState[] = [
  "dead",
  "cancelled",
  "running",
  "scheduled",
  "suspended",
  "waiting",
  "done",
];

/** Lists of tasks. */
export function listRoutes(router: Router, { monitor }: DashboardSource): void {
  const { store } = monitor.access;

  router.pollSearch(
    "/tasks",
    async (params): Promise<TaskLines> => {
      const { tasks, next } = await searchTasks(monitor, params, { limit: PAGE, withErrors: true });
      return { tasks: await toLines(store, tasks), cursor: next && writeCursor(next) };
    },
    ({ tasks }) => tasks,
  );

  router.poll("/error-groups", async ({ name, cursor }): Promise<ErrorGroups> => {
    const { tasks, next } = await searchTasks(monitor, { state: "dead", name, cursor }, { withErrors: true });
    return { groups: groupByError(tasks), cursor: next && writeCursor(next) };
  });

  async function someChildren(parent: string, state: TaskState, wanted: number): Promise<TaskRow[]> {
    const found: TaskRow[] = [];
    let after: ListCursor | undefined;
    for (let piece = 0; piece < CHILDREN.pieces && found.length < wanted; piece++) {
      const limit = wanted - found.length;
      const { tasks, next } = await store.listTasks({ parent, state, order: "index", limit, after, values: ["error"] });
      found.push(...tasks);
      if (!next) break;
      after = next;
    }
    return found;
  }

  router.poll("/children", async ({ id }): Promise<Children> => {
    const parent = label("id", id);
    const { oldestDueAt: _, ...counts } = sumCounts(await store.countMatches({ parent }, CHILDREN.counted));
    const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
    const state = MOST_TELLING.find((each) => counts[each] > 0);
    const rows = state ? await someChildren(parent, state, Math.min(CHILDREN.shown, counts[state])) : [];
    return { counts, total, isCapped: total === CHILDREN.counted, state, tasks: await toLines(store, rows) };
  });
}
