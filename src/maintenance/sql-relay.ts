import { WakeableLoop } from "../base/wakeable-loop.js";
import type { StoreAccess } from "../store/access.js";
import type { Scheduler } from "./scheduler.js";

export interface SqlRelayDependencies {
  readonly access: StoreAccess;
  readonly scheduler: Scheduler;
  readonly isReadOnly: () => boolean;
  readonly isLeaderOrAlone: () => boolean;
}

const GAP_MS = { least: 40, most: 1000 } as const;
/** Looking may take one part in this many of the time. It gets slow while an old snapshot holds vacuum up. */
const COST_DIVISOR = 5;
/** How long after the last call from SQL the relay keeps looking. */
const WATCH_MS = 3_600_000;

/**
 * Announces the tasks and messages that callers add from SQL on PostgreSQL, so that they start before the next poll. One node
 * does that for the fleet, and only while its polls show that there are such callers.
 */
export class SqlRelay {
  readonly #deps: SqlRelayDependencies;
  readonly #loop: WakeableLoop;
  #calls = 0;
  #watchUntil = -Infinity;

  constructor(deps: SqlRelayDependencies) {
    this.#deps = deps;
    this.#loop = new WakeableLoop(deps.access.clock);
    deps.scheduler.onPoll(({ sqlCalls }) => {
      if (sqlCalls === this.#calls) return;
      const now = deps.access.clock.now();
      if (now >= this.#watchUntil) this.#loop.wake();
      this.#calls = sqlCalls;
      this.#watchUntil = now + WATCH_MS;
    });
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#loop.run(signal, () => this.#round());
  }

  async #round(): Promise<void> {
    const { access, isReadOnly, isLeaderOrAlone } = this.#deps;
    const startedAt = access.clock.now();
    if (startedAt >= this.#watchUntil) return;
    if (isReadOnly() || !isLeaderOrAlone()) return this.#loop.wakeIn(GAP_MS.most);
    if (await access.store.relaySqlHints()) return this.#loop.wake();
    const costMs = access.clock.now() - startedAt;
    this.#loop.wakeIn(Math.min(GAP_MS.most, Math.max(GAP_MS.least, costMs * COST_DIVISOR)));
  }
}
