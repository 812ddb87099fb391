import { Hono } from "hono";
import { WatchbillError } from "../../base/errors.js";
import { choice, invalidOption, label, wholeNumber } from "../../base/options.js";
import { VERSION } from "../../base/version.js";
import { bulkhead } from "../../resilience/bulkhead.js";
import { ANY, patternKeys } from "../../definitions/tuple.js";
import { type ListCursor, TASK_STATES, type TaskList, type TaskState, type TaskValue } from "../../store/contract.js";
import { changeTasks, toStoreFilter } from "../../client/client.js";
import { ACTION_STATES } from "../../client/wording.js";
import type { Changed, Charts, FleetView, SpaceList, Summary, TaskLines, TaskView, TupleList } from "./types.js";
import { HISTORY_MS, ChartHistory } from "../../monitoring/statistics/chart-history.js";
import { SingleFlightCache } from "../../base/single-flight-cache.js";
import type { DashboardSource } from "../source.js";
import { CHILDREN_SHOWN, STEP_PREVIEW_LENGTH, toFleetView, toLine, toTaskView, toTupleView } from "./views.js";

type Params = Readonly<Record<string, string | undefined>>;

const FRESH_MS = 900;
const ANSWERS_KEPT = 100;
const PAGE = { tasks: 50, tuples: 100, changes: 200 } as const;
const SPACES = { shown: 100, cap: 5000 } as const;
/** Of the four connections that enqueues use, the dashboard's pages take one at most. */
const READS = { limit: 1, queue: 100 } as const;

/**
 * The dashboard's JSON API. Arguments go in the query string, because an id may be `..` or hold a slash, which no
 * path can carry.
 */
export function createApi({ client, monitor, gossipMembers }: DashboardSource): Hono {
  const { access, statistics } = monitor;
  const { store, clock } = access;
  const api = new Hono();
  const history = new ChartHistory();
  const reads = bulkhead(READS);
  const answers = new Map<string, SingleFlightCache<string>>();
  let hasChanged = false;
  statistics.onRefresh((stats) => history.add(stats));

  /** Serves a GET route. Identical requests within `FRESH_MS` share one read of the store. */
  function serve<Answer>(path: string, read: (params: Params, signal: AbortSignal) => Promise<Answer>): void {
    api.get(path, async (c) => {
      const params = c.req.query();
      const key = JSON.stringify([path, params]);
      const answer =
        answers.get(key) ??
        new SingleFlightCache(clock, () =>
          monitor.withDeadline(({ signal }) => read(params, signal)).then(JSON.stringify),
        );
      if (answers.size === ANSWERS_KEPT) answers.clear();
      answers.set(key, answer);
      return c.body(await answer.get(FRESH_MS), 200, { "content-type": "application/json" });
    });
  }

  function serveQueued<Answer>(path: string, read: (params: Params) => Promise<Answer>): void {
    serve(path, (params, signal) => reads.execute(() => read(params), signal));
  }

  function act(path: string, change: (params: Params) => Promise<Changed>): void {
    api.post(path, async (c) => {
      const changed = await change(c.req.query());
      answers.clear();
      hasChanged = true;
      return c.json(changed);
    });
  }

  const list = (params: Params, limit: number, values: readonly TaskValue[]): Promise<TaskList> =>
    store.listTasks({ ...toStoreFilter(params), order: "index", limit, after: readCursor(params.cursor), values });

  serve("/summary", async (): Promise<Summary> => {
    const counting = statistics.readForDashboard({ changed: hasChanged });
    hasChanged = false;
    const [stats, vitals] = await Promise.all([counting, monitor.vitals()]);
    return {
      now: clock.wallNow() - vitals.clockSkewMs,
      version: VERSION,
      store: { dialect: store.dialect, location: store.location, sizeBytes: vitals.sizeBytes },
      nodes: stats.liveNodes,
      queues: stats.queues,
      pauses: stats.fleet.pauses,
      problems: monitor.problemsIn(stats, vitals),
    };
  });

  serve("/charts", async ({ span, name }): Promise<Charts> => {
    const spanMs = wholeNumber("span", Number(span ?? HISTORY_MS), 1, HISTORY_MS);
    await statistics.readForDashboard();
    return history.chart(spanMs, name);
  });

  serveQueued("/fleet", async (): Promise<FleetView> => toFleetView(await store.readFleet(), gossipMembers()));

  serveQueued("/tasks", async (params): Promise<TaskLines> => {
    const { tasks, next } = await list(params, PAGE.tasks, ["error"]);
    return { tasks: tasks.map(toLine), cursor: next && writeCursor(next) };
  });

  serveQueued("/task", async ({ id }): Promise<TaskView> => {
    const detail = await store.readTask(label("id", id), STEP_PREVIEW_LENGTH);
    if (detail) return toTaskView(detail, await store.listChildren(detail.task.seq, CHILDREN_SHOWN + 1));
    throw new WatchbillError("NOT_FOUND", {
      message: `There is no task with the id ${JSON.stringify(id)}.`,
      remedy: "Check the id. A task that has ended is deleted once its `keep` is over.",
    });
  });

  serveQueued("/spaces", async (): Promise<SpaceList> => {
    const spaces = await store.listSpaces(SPACES.shown, SPACES.cap);
    return { spaces: spaces.map((space) => ({ ...space, capped: space.tuples === SPACES.cap })) };
  });

  serveQueued("/tuples", async ({ space, pattern }): Promise<TupleList> => {
    const name = label("space", space);
    const keys = pattern === undefined ? undefined : patternKeys(name, readPattern(pattern));
    const rows = await store.listTuples(name, keys, PAGE.tuples + 1);
    return { tuples: rows.slice(0, PAGE.tuples).map(toTupleView), hasMore: rows.length > PAGE.tuples };
  });

  for (const action of ["retry", "cancel"] as const) {
    act(`/${action}`, async ({ id }) => ({ changed: Number(await client[action](id as string)) }));
    act(`/${action}-many`, async (params) => {
      choice("state", params.state, ACTION_STATES[action]);
      const { tasks, next } = await list(params, PAGE.changes, []);
      const ids = tasks.map(({ id }) => id);
      return { changed: await changeTasks(access, action, ids), cursor: next && writeCursor(next) };
    });
  }

  for (const action of ["pause", "resume"] as const) {
    act(`/${action}`, async ({ name, key }) => {
      await client[action](label("name", name), { key });
      return { changed: 1 };
    });
  }

  for (const action of ["pause", "resume", "trigger"] as const) {
    act(`/${action}-schedule`, async ({ id }) => {
      const run = await client.schedules[action](label("id", id));
      return { changed: Number(run?.created ?? true) };
    });
  }

  return api;
}

const writeCursor = ({ state, sortKey = 0, seq }: ListCursor): string => `${state}.${sortKey}.${seq}`;

function readCursor(cursor: string | undefined): ListCursor | undefined {
  if (cursor === undefined) return undefined;
  const [, state, sortKey, seq] = /^([a-z]+)\.(-?\d{1,15})\.(\d{1,15})$/.exec(cursor) ?? [];
  if (!TASK_STATES.includes(state as TaskState)) throw invalidOption("cursor", cursor, "the cursor of the page before");
  return { state: state as TaskState, sortKey: Number(sortKey), seq: Number(seq) };
}

function readPattern(text: string): unknown[] {
  try {
    return (JSON.parse(text) as unknown[]).map((value) => (value === "*" ? ANY : value));
  } catch {
    throw invalidOption("pattern", text, 'a JSON array, with "*" for any value, such as ["paid", 42, "*"]');
  }
}
