import { hasCode } from "../base/errors.js";
import { timeout } from "../resilience/timeout.js";
import type { StoreAccess } from "../store/access.js";
import type { SpaceSizes } from "../store/contract.js";
import { unavailable } from "../store/errors.js";
import { QueueStatistics, type QueueStats } from "./statistics/queue-statistics.js";
import { type BacklogAlarm, GrowthDetector } from "./statistics/backlog-growth.js";
import {
  failingNodes,
  growingBacklog,
  type Problem,
  scheduleProblem,
  staleNodes,
  storeFailure,
  storeProblems,
  UNSERVED_MS,
  unserved,
} from "./diagnosis/problems.js";
import { SingleFlightCache } from "../base/single-flight-cache.js";
import { measureStore, type StoreVitals } from "./statistics/store-vitals.js";

/** The state of the store and its queues. The figures are undefined if the store did not answer in time. */
export interface StoreStatus {
  readonly stats: QueueStats | undefined;
  readonly vitals: StoreVitals | undefined;
  readonly spaces: SpaceSizes | undefined;
  readonly problems: readonly Problem[];
}

const VITALS_FRESH_MS = 5000;
const SPACES_FRESH_MS = 10_000;
const DEADLINE_MS = 3000;

/** One process's view of its store, which health, metrics and the dashboard share. It reads only when asked. */
export class Monitor {
  readonly access: StoreAccess;
  readonly statistics: QueueStatistics;
  readonly #growth = new GrowthDetector();
  readonly #vitals: SingleFlightCache<StoreVitals>;
  readonly #spaces: SingleFlightCache<SpaceSizes>;

  constructor(access: StoreAccess, onAlarm?: (alarm: BacklogAlarm) => void) {
    this.access = access;
    this.statistics = new QueueStatistics(access);
    this.statistics.onRefresh((stats) => {
      for (const alarm of this.#growth.observe(stats)) onAlarm?.(alarm);
    });
    this.#vitals = new SingleFlightCache(access.clock, () => measureStore(access));
    this.#spaces = new SingleFlightCache(access.clock, () => access.store.measureSpaces());
  }

  spaces({ isFresh = false } = {}): Promise<SpaceSizes> {
    return this.#spaces.get(isFresh ? 0 : SPACES_FRESH_MS);
  }

  vitals(): Promise<StoreVitals> {
    return this.#vitals.get(VITALS_FRESH_MS);
  }

  /** Never rejects: a store that fails is one of the problems. */
  async status(reading: "read" | "readAll" = "read"): Promise<StoreStatus> {
    try {
      return await this.withDeadline(async () => {
        const [stats, vitals] = [await this.statistics[reading](), await this.vitals()];
        return { stats, vitals, spaces: await this.spaces(), problems: this.problemsIn(stats, vitals) };
      });
    } catch (error) {
      return { stats: undefined, vitals: undefined, spaces: undefined, problems: [storeFailure(error)] };
    }
  }

  problemsIn({ queues, fleet }: QueueStats, vitals: StoreVitals): Problem[] {
    const others = [
      staleNodes(fleet),
      unserved(queues, UNSERVED_MS),
      failingNodes(fleet),
      scheduleProblem(fleet),
    ].filter((problem) => problem !== undefined);
    return [...storeProblems(vitals), ...this.#growth.alarms.map(growingBacklog), ...others];
  }

  /**
   * Runs a read, and fails with `STORE_UNAVAILABLE` after `DEADLINE_MS`: a health check must report a slow store, not
   * hang.
   */
  withDeadline<Value>(read: (call: { readonly signal: AbortSignal }) => Promise<Value>): Promise<Value> {
    const { store, clock } = this.access;
    const late = (): Error => unavailable(store.location, `it gave no answer within ${DEADLINE_MS / 1000} s`);
    return timeout(DEADLINE_MS, { clock })
      .execute(read)
      .catch((error) => Promise.reject(hasCode(error, "TIMEOUT") ? late() : error));
  }
}
