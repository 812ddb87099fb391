import type { Clock } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import { type Bulkhead, bulkhead } from "../../resilience/bulkhead.js";
import { type Database, failedQueries, type PoolName, type RunOptions } from "../database.js";
import type { Grouped } from "../contract.js";
import type { Query } from "../sql/query.js";

// Writes share transactions and connections. One that fails, is slow, or waits for somebody's lock must do so alone.

/** Sends a write with the given settings. */
type Send<Result> = (options: RunOptions) => Promise<Result>;

export interface GroupWrite<Item, Result> {
  send(items: readonly Item[], options: RunOptions): Promise<(Result | undefined)[]>;
  /** Whether a statement is this member's own. */
  owns?(item: Item, query: Query<unknown>): boolean;
}

const LOCK_TIMEOUT_MS = { group: 100, splitGroup: 20, firstTry: 50, laterTry: 500 } as const;
const USERS_TIMEOUT_IN_GROUP_MS = 100;
/** How long a write that goes alone may wait for locks in all. */
const PATIENCE_MS: Record<PoolName, number> = { heartbeat: 0, engine: 8000, client: 8000, handler: 60_000 };

/** True for an expired `lock_timeout`. A user's `nowait` fails with the same code, but from another routine. */
function isLockTimeout(error: unknown): boolean {
  const driversOwn = hasCode(error, "STORE_UNAVAILABLE") ? error.cause : error;
  const { code, routine } = (driversOwn ?? {}) as { code?: unknown; routine?: unknown };
  return code === "55P03" && routine === "ProcessInterrupts";
}

/** An outage is the same for every member, and splitting the group would not help. */
function isOutage(error: unknown): boolean {
  if (hasCode(error, "STORE_UNAVAILABLE")) return error.details.contended !== true;
  return hasCode(error, "STOPPED") || (hasCode(error, "STORE_REFUSED") && !failedQueries.has(error));
}

/** Keeps the writes of one pool from holding each other up. */
export class Contention {
  readonly #clock: Clock;
  readonly #pool: PoolName;
  readonly #options: Record<keyof typeof LOCK_TIMEOUT_MS, RunOptions>;
  /** Limits the writes that go alone, so that a connection stays free for groups and reads. */
  readonly #alone: Bulkhead;
  /** Writes that wait for locks take turns on a few connections. */
  readonly #waiting: Bulkhead;
  readonly #splitGroups = bulkhead({ limit: 1, queue: Infinity });

  constructor(database: Database, pool: PoolName, clock: Clock) {
    const size = database.sizeOf(pool);
    const inGroup = { pool, access: "write", usersTimeoutMs: USERS_TIMEOUT_IN_GROUP_MS } as const;
    this.#clock = clock;
    this.#pool = pool;
    this.#options = {
      group: { ...inGroup, lockTimeoutMs: LOCK_TIMEOUT_MS.group },
      splitGroup: { ...inGroup, lockTimeoutMs: LOCK_TIMEOUT_MS.splitGroup },
      firstTry: { pool, access: "write", lockTimeoutMs: LOCK_TIMEOUT_MS.firstTry },
      laterTry: { pool, access: "write", lockTimeoutMs: LOCK_TIMEOUT_MS.laterTry },
    };
    this.#alone = bulkhead({ limit: Math.max(1, size - 1), queue: Infinity });
    this.#waiting = bulkhead({ limit: Math.max(1, Math.floor(size / 4)), queue: Infinity });
  }

  /** Sends one write. If it meets a lock, it is tried again in turn with the others that have. */
  async sendAlone<Result>(send: Send<Result>): Promise<Result> {
    let lastError: unknown;
    try {
      return await this.#alone.execute(() => send(this.#options.firstTry));
    } catch (error) {
      lastError = error;
    }
    const giveUpAt = this.#clock.now() + PATIENCE_MS[this.#pool];
    const tryAgain = (): Promise<Result> =>
      this.#clock.now() < giveUpAt
        ? this.#alone.execute(() => send(this.#options.laterTry))
        : Promise.reject(lastError);
    while (isLockTimeout(lastError) && this.#clock.now() < giveUpAt) {
      try {
        return await this.#waiting.execute(tryAgain);
      } catch (error) {
        lastError = error;
      }
    }
    throw lastError;
  }

  /**
   * Sends writes in one transaction. If a member makes it fail, this still resolves at once, so that the next group can go. The
   * other members are sent again in smaller groups, until only those at fault are left to go alone.
   */
  async sendGroup<Item, Result>(items: readonly Item[], write: GroupWrite<Item, Result>): Promise<Grouped<Result>[]> {
    try {
      return await write.send(items, this.#options.group);
    } catch (error) {
      if (isOutage(error)) throw error;
      return this.#split(items, write, error);
    }
  }

  #split<Item, Result>(items: readonly Item[], write: GroupWrite<Item, Result>, error: unknown): Grouped<Result>[] {
    if (items.length === 1 || isOutage(error)) return items.map(() => undefined);
    const query = failedQueries.get(error as object);
    const culprit = query ? items.findIndex((item) => write.owns?.(item, query)) : -1;
    const others = items.filter((_, index) => index !== culprit);
    const half = Math.ceil(others.length / 2);
    const results: Grouped<Result>[] = [others.slice(0, half), others.slice(half)].flatMap((part) => {
      if (part.length === 0) return [];
      const sent = this.#splitGroups
        .execute(() => write.send(part, this.#options.splitGroup))
        .catch((partsError) => this.#split(part, write, partsError));
      return part.map((_, index) => sent.then((each) => each[index]));
    });
    return culprit < 0 ? results : results.toSpliced(culprit, 0, undefined);
  }
}
