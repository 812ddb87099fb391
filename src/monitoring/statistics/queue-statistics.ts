import { sleep } from "../../base/clock.js";
import type { StoreAccess } from "../../store/access.js";
import {
  type CountRow,
  deathWindow,
  type EndedTasks,
  type Fleet,
  isLive,
  MAX_NAMES,
  type QueueActivity,
  type RateWindow,
  TASK_STATES,
  type TaskState,
} from "../../store/contract.js";
import { LargeCounts, QUICK_CAP, ROWS_PER_MS } from "./large-counts.js";
import { SingleFlightCache } from "../../base/single-flight-cache.js";

/** The tasks of one name, over the whole fleet. */
export interface Queue {
  readonly name: string;
  readonly counts: Readonly<Record<TaskState, number>>;
  /** The states whose count stopped at a cap, and so is a lower bound. */
  readonly capped: readonly TaskState[];
  readonly maxWaiting: number;
  readonly oldestWaitMs: number;
  readonly donePerSecond: number;
  /** Over the last minute. */
  readonly deadPerSecond: number;
  /** How many live nodes have a handler for it. */
  readonly servedBy: number;
  readonly paused: boolean;
}

export interface QueueStats {
  /** On the store's clock. */
  readonly at: number;
  readonly queues: readonly Queue[];
  /** Whether there are more names than `MAX_NAMES`, which are left out. */
  readonly hasMoreNames: boolean;
  readonly liveNodes: number;
  readonly fleet: Fleet;
}

export const total = (queues: readonly Queue[], of: (queue: Queue) => number): number =>
  queues.reduce((sum, queue) => sum + of(queue), 0);

/** Just under the time between a tab's requests. */
const FRESH_MS = 1900;

/** A task's end time is set before its commit, so the last moments are left out of rates. */
const COMMIT_LAG_MS = 250;
const RATE = { overMs: 10_000, longestMs: 60_000, cap: 10_000 } as const;
/** SQLite reads on the node's own thread, so other work gets a turn between batches. */
const NAMES_PER_CALL = 10;

/** Whether a count is known only to be large, because its full count has not run yet. */
export const isUncounted = ({ counts, capped }: Queue, state: TaskState): boolean =>
  capped.includes(state) && counts[state] === QUICK_CAP;

/** Queue statistics, shared by all readers in this process. Their cost grows with neither the readers nor the store. */
export class QueueStatistics {
  readonly #access: StoreAccess;
  readonly #cache: SingleFlightCache<QueueStats>;
  readonly #listeners: ((stats: QueueStats) => void)[] = [];
  readonly #large: LargeCounts;
  #freshMs = FRESH_MS;
  #lastAt: number | undefined;

  constructor(access: StoreAccess) {
    this.#access = access;
    this.#cache = new SingleFlightCache(access.clock, () => this.#refresh());
    this.#large = new LargeCounts(access);
  }

  onRefresh(listener: (stats: QueueStats) => void): void {
    this.#listeners.push(listener);
  }

  /** The current statistics. Of the large counts, only those of waiting and scheduled tasks are refreshed. */
  read(): Promise<QueueStats> {
    return this.#cache.get(this.#freshMs);
  }

  /** Like `read`, for a metrics scraper: the large counts of every state are refreshed. */
  readAll(): Promise<QueueStats> {
    this.#large.askedBy("scraper");
    return this.read();
  }

  /** Like `readAll`, with the full budget. `changed` skips the cache, so that a user sees their own action at once. */
  readForDashboard({ changed = false } = {}): Promise<QueueStats> {
    this.#large.askedBy("dashboard");
    return this.#cache.get(changed ? 0 : this.#freshMs);
  }

  async #refresh(): Promise<QueueStats> {
    const { store } = this.#access;
    const fleet = await store.readFleet();
    const { now, names: found } = await store.readTaskNames();
    const live = fleet.nodes.filter((node) => isLive(node, fleet));
    const served = live.flatMap(({ serves }) => serves.map(({ name }) => name));
    const paused = fleet.pauses.flatMap(({ name, key }) => (key === null ? [name] : []));
    const allNames = [...new Set([...served, ...paused, ...found])];
    const names = allNames.slice(0, MAX_NAMES).sort();
    const until = now - COMMIT_LAG_MS;
    const spanMs = Math.min(RATE.longestMs, Math.max(RATE.overMs, now - (this.#lastAt ?? now)));
    const window = { after: until - spanMs, until, cap: RATE.cap };
    const { rows, activities } = await this.#readQueues(names, window);
    this.#large.track(rows);
    const queues = activities.map(
      ({ name, maxWaiting, oldestDueAt, ended }): Queue => ({
        name,
        ...this.#sizesOf(name, rows),
        maxWaiting,
        oldestWaitMs: Math.max(0, now - (oldestDueAt ?? now)),
        donePerSecond: perSecond(ended.done, window),
        deadPerSecond: perSecond(ended.dead, deathWindow(window)),
        servedBy: served.filter((other) => other === name).length,
        paused: paused.includes(name),
      }),
    );
    const stats = { at: now, queues, hasMoreNames: allNames.length > MAX_NAMES, liveNodes: live.length, fleet };
    this.#freshMs = Math.max(FRESH_MS, rowsRead(rows, activities) / ROWS_PER_MS);
    this.#lastAt = stats.at;
    for (const listener of this.#listeners) listener(stats);
    this.#large.countInBackground(live.length);
    return stats;
  }

  async #readQueues(names: readonly string[], window: RateWindow) {
    const { store, clock } = this.#access;
    const rows: CountRow[] = [];
    const activities: QueueActivity[] = [];
    for (let from = 0; from < names.length; from += NAMES_PER_CALL) {
      if (from > 0) await sleep(clock, 0);
      const batch = names.slice(from, from + NAMES_PER_CALL);
      rows.push(...(await store.countTasks({ names: batch, cap: QUICK_CAP })));
      activities.push(...(await store.readQueueActivity(batch, window)));
    }
    return { rows, activities };
  }

  #sizesOf(name: string, rows: readonly CountRow[]): Pick<Queue, "counts" | "capped"> {
    const large = this.#large.of(name);
    const counts = Object.fromEntries(TASK_STATES.map((state) => [state, 0])) as Record<TaskState, number>;
    for (const { state, tasks } of [...rows.filter((row) => row.name === name), ...large]) counts[state] = tasks;
    return {
      counts,
      capped: large.filter(({ isCapped }) => isCapped).map(({ state }) => state),
    };
  }
}

function perSecond({ tasks, firstAt }: EndedTasks, { after, until, cap }: RateWindow): number {
  return (1000 * tasks) / Math.max(COMMIT_LAG_MS, until - (tasks === cap ? (firstAt as number) : after));
}

function rowsRead(rows: readonly CountRow[], activities: readonly QueueActivity[]): number {
  const counted = [...rows, ...activities.flatMap(({ ended }) => [ended.done, ended.dead])];
  return counted.reduce((sum, { tasks }) => sum + tasks, 0);
}
