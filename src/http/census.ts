import { sleep } from "../base/clock.js";
import type { StoreAccess } from "../store/access.js";
import type { TaskState } from "../store/contract.js";
import {
  type Endings,
  INDEXED_STATES,
  type IndexedState,
  MAX_NAMES,
  type Tally,
  type TallyRequest,
} from "../store/operations/census.js";
import type { Fleet } from "../store/operations/fleet.js";
import { Shared } from "./shared.js";

/** The tasks of one name, over the whole fleet. */
export interface Queue {
  readonly name: string;
  readonly counts: Readonly<Record<TaskState, number>>;
  /** The states of which there are at least that many. */
  readonly capped: readonly TaskState[];
  readonly maxWaiting: number;
  readonly oldestWaitMs: number;
  readonly donePerSecond: number;
  readonly deadPerSecond: number;
  /** How many live nodes have a handler for it. */
  readonly servedBy: number;
  readonly paused: boolean;
}

export interface Count {
  /** On the store's clock. */
  readonly at: number;
  readonly queues: readonly Queue[];
  readonly fleet: Fleet;
}

export const total = (queues: readonly Queue[], of: (queue: Queue) => number): number =>
  queues.reduce((sum, queue) => sum + of(queue), 0);

/** Just under the time between a tab's requests. */
const FRESH_MS = 1900;
/** Every reading counts this far. What is larger is counted apart, in the background, as the budget allows. */
const QUICK_CAP = 1000;
const DEEP_CAP = 1_000_000;
/** How many index entries a second a census may read, for each of the two kinds of count. */
const ROWS_PER_MS = 50;
/** Beyond this, a backlog would be counted too seldom to see it grow. */
const MAX_SHARES = 10;
/** Longer than any monitor leaves between scrapes. */
const WANTED_MS = 300_000;
/** A backlog's size is news. How many finished tasks are kept is not. */
const URGENCY = { waiting: 8, dead: 4, scheduled: 2, suspended: 2, done: 1, cancelled: 1 } as const;
/** A task's end is stamped before it commits. */
const COMMIT_LAG_MS = 250;
const RATE = { overMs: 10_000, longestMs: 60_000, cap: 10_000 } as const;
/** SQLite reads on the node's own thread, so other work gets a turn between batches. */
const NAMES_PER_CALL = 10;

/** Known only to be large, because its turn to be counted has not come. */
export const isUncounted = ({ counts, capped }: Queue, state: TaskState): boolean =>
  capped.includes(state) && counts[state] === QUICK_CAP;

interface LargeCount {
  readonly name: string;
  readonly state: IndexedState;
  tasks: number;
  countedAt: number;
}

/** Counts a store's tasks for everybody in this process, at a cost that neither they nor the store's size can raise. */
export class Census {
  readonly #access: StoreAccess;
  readonly #shared: Shared<Count>;
  readonly #listeners: ((count: Count) => void)[] = [];
  #large = new Map<string, LargeCount>();
  #freshMs = FRESH_MS;
  #last: Count | undefined;
  /** When a person last looked, and when anybody last wanted more than the backlog. */
  readonly #askedAt = { byPerson: -Infinity, forAll: -Infinity };
  /** The time that deep counts have used up runs until then. */
  #deepFreeAt = -Infinity;
  #isDeepening = false;

  constructor(access: StoreAccess) {
    this.#access = access;
    this.#shared = new Shared(access.clock, () => this.#count());
  }

  onCount(listener: (count: Count) => void): void {
    this.#listeners.push(listener);
  }

  /** Of the large counts, only the backlog's are kept up. */
  read(): Promise<Count> {
    return this.#shared.get(this.#freshMs);
  }

  /** A monitor may ask every node, so the nodes split one budget for large counts between them. */
  readAll(): Promise<Count> {
    this.#askedAt.forAll = this.#access.clock.now();
    return this.read();
  }

  /** For a person, who gets the whole budget, and sees at once what they have just changed. */
  watch({ changed = false } = {}): Promise<Count> {
    this.#askedAt.byPerson = this.#askedAt.forAll = this.#access.clock.now();
    return this.#shared.get(changed ? 0 : this.#freshMs);
  }

  #isWanted(state: IndexedState): boolean {
    return state === "waiting" || state === "scheduled" || this.#access.clock.now() - this.#askedAt.forAll < WANTED_MS;
  }

  async #count(): Promise<Count> {
    const { store, clock } = this.#access;
    const fleet = await store.readFleet();
    const roll = await store.readRoll();
    const served = fleet.nodes.flatMap(({ evicted, serves }) => (evicted ? [] : serves.map(({ name }) => name)));
    const paused = fleet.pauses.flatMap(({ name, key }) => (key === null ? [name] : []));
    const names = [...new Set([...served, ...paused, ...roll.names])].slice(0, MAX_NAMES).sort();
    const until = roll.now - COMMIT_LAG_MS;
    const spanMs = Math.min(RATE.longestMs, Math.max(RATE.overMs, roll.now - (this.#last?.at ?? roll.now)));
    const ended = { after: until - spanMs, until, cap: RATE.cap };
    const tallies: Tally[] = [];
    for (let from = 0; from < names.length; from += NAMES_PER_CALL) {
      if (from > 0) await sleep(clock, 0);
      tallies.push(
        ...(await store.tallyNames({ names: names.slice(from, from + NAMES_PER_CALL), cap: QUICK_CAP, ended })),
      );
    }
    this.#noteLarge(tallies);
    const queues = tallies.map(
      ({ name, maxWaiting, oldestDueAt, ...tally }): Queue => ({
        name,
        ...this.#sizesOf(name, { ...tally.counts, running: roll.running.get(name) ?? 0 }),
        maxWaiting,
        oldestWaitMs: Math.max(0, roll.now - (oldestDueAt ?? roll.now)),
        donePerSecond: perSecond(tally.ended.done, ended),
        deadPerSecond: perSecond(tally.ended.dead, ended),
        servedBy: served.filter((other) => other === name).length,
        paused: paused.includes(name),
      }),
    );
    this.#freshMs = Math.max(FRESH_MS, tallies.reduce((rows, tally) => rows + rowsRead(tally), 0) / ROWS_PER_MS);
    this.#last = { at: roll.now, queues, fleet };
    for (const listener of this.#listeners) listener(this.#last);
    if (!this.#isDeepening) {
      this.#isDeepening = true;
      // The next reading runs into the same trouble, and reports it.
      void this.#deepen(fleet.nodes.length)
        .catch(() => {})
        .finally(() => (this.#isDeepening = false));
    }
    return this.#last;
  }

  #noteLarge(tallies: readonly Tally[]): void {
    const before = this.#large;
    this.#large = new Map();
    for (const { name, counts } of tallies) {
      for (const state of INDEXED_STATES.filter((state) => counts[state] === QUICK_CAP)) {
        const key = `${state} ${name}`;
        const known = this.#isWanted(state) ? before.get(key) : undefined;
        this.#large.set(key, known ?? { name, state, tasks: QUICK_CAP, countedAt: -Infinity });
      }
    }
  }

  #sizesOf(name: string, counts: Record<TaskState, number>): Pick<Queue, "counts" | "capped"> {
    const large = INDEXED_STATES.flatMap((state) => this.#large.get(`${state} ${name}`) ?? []);
    return {
      counts: { ...counts, ...Object.fromEntries(large.map(({ state, tasks }) => [state, tasks])) },
      capped: large
        .filter(({ tasks, countedAt }) => countedAt === -Infinity || tasks === DEEP_CAP)
        .map(({ state }) => state),
    };
  }

  async #deepen(nodes: number): Promise<void> {
    const { store, clock } = this.#access;
    const now = clock.now();
    const isWatched = now - this.#askedAt.byPerson < 2 * FRESH_MS;
    const rowsPerMs = ROWS_PER_MS / (isWatched ? 1 : Math.min(MAX_SHARES, Math.max(1, nodes)));
    // What has never been counted comes first, by its urgency alone.
    const claim = ({ state, countedAt }: LargeCount): number => URGENCY[state] * Math.min(now - countedAt, 2 ** 40);
    const wanted = [...this.#large.values()].filter(({ state }) => this.#isWanted(state));
    this.#deepFreeAt = Math.max(this.#deepFreeAt, now - FRESH_MS);
    for (const large of wanted.sort((a, b) => claim(b) - claim(a))) {
      // A person gets each first count on credit: until then the figure is of little use.
      if (this.#deepFreeAt > now && !(isWatched && large.countedAt === -Infinity)) return;
      await sleep(clock, 0);
      large.tasks = await store.countState(large.name, large.state, DEEP_CAP);
      large.countedAt = clock.now();
      this.#deepFreeAt += large.tasks / rowsPerMs;
    }
  }
}

function perSecond({ tasks, firstAt }: Endings, { after, until, cap }: TallyRequest["ended"]): number {
  return (1000 * tasks) / Math.max(COMMIT_LAG_MS, until - (tasks === cap ? (firstAt as number) : after));
}

function rowsRead({ counts, ended }: Tally): number {
  return Object.values(counts).reduce((sum, tasks) => sum + tasks, ended.done.tasks + ended.dead.tasks);
}
