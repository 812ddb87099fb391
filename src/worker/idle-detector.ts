import { abandonOnAbort } from "../base/abort.js";
import { sleep } from "../base/clock.js";
import { formatDuration } from "../base/duration.js";
import { WatchbillError } from "../base/errors.js";
import type { LeaseState } from "../liveness/lease-state.js";
import type { Schedule } from "../maintenance/cron/cron.js";
import type { Scheduler } from "../maintenance/scheduler.js";
import type { StoreAccess } from "../store/access.js";
import type { PollResult } from "../store/contract.js";
import { isStoreError } from "../store/retrying/calls.js";
import type { Worker } from "./worker.js";

/** What a node has done since it started. */
export interface DrainResult {
  /** Tasks that it finished. */
  readonly done: number;
  /** Tasks that died on it. */
  readonly dead: number;
  /** Attempts that failed, and whose tasks had retries left. */
  readonly failed: number;
}

export interface IdleDetectorDependencies {
  readonly access: StoreAccess;
  readonly worker: Worker;
  readonly scheduler: Scheduler;
  readonly lease: LeaseState;
  readonly served: readonly Schedule[];
  readonly isReadOnly: () => boolean;
  /** False while any of the node's loops has yet to start, or to restart after a failure. */
  readonly areLoopsRunning: () => boolean;
}

/** Longer than it takes to evict a node that has gone silent. */
const GIVE_UP_MS = 60_000;
const RECHECK_MS = { least: 2, most: 200 } as const;
/** Two heartbeat intervals. */
const FRESH_BEAT_MS = 2000;

/** Why the node cannot yet be called idle. It completes a sentence that begins with "because". */
type Obstacle = string | undefined;

/**
 * Tells when a node has nothing left that it can run now. The store cannot say so directly, since a waiting task may be
 * held back by a limit. So the node polls and claims, and is idle if that started nothing and nothing is about to fall to it.
 */
export class IdleDetector {
  /** How many attempts have ended on this node, in any way. */
  attempts = 0;
  readonly #deps: IdleDetectorDependencies;
  readonly #counts = { done: 0, dead: 0, failed: 0 };
  /** Each peer's heartbeat counter when it was first seen. */
  readonly #firstBeats = new Map<string, number>();
  #polls = 0;
  #latestPoll: PollResult | undefined;

  constructor(deps: IdleDetectorDependencies) {
    this.#deps = deps;
    deps.worker.slots.observe({
      settled: (_, outcome) => {
        this.attempts++;
        const kind = outcome?.kind;
        if (kind === "done" || kind === "dead" || kind === "failed") this.#counts[kind]++;
      },
    });
    deps.scheduler.onPoll((poll) => {
      this.#polls++;
      this.#latestPoll = poll;
    });
  }

  get result(): DrainResult {
    return { ...this.#counts };
  }

  /** Rejects with the signal's reason, or with `TIMEOUT` if due work has not moved for a minute. */
  async untilIdle(signal: AbortSignal): Promise<void> {
    const { access, worker } = this.#deps;
    const { clock } = access;
    for (;;) {
      await abandonOnAbort(worker.slots.whenEmpty(), signal);
      const [attempts, since] = [this.attempts, clock.now()];
      const hasWorked = (): boolean => this.attempts !== attempts || worker.slots.held > 0;
      const pass = { signal, hasWorked, giveUpAt: since + GIVE_UP_MS };
      for (let waitMs: number = RECHECK_MS.least; ; waitMs = Math.min(RECHECK_MS.most, waitMs * 2)) {
        const obstacle = await this.#findObstacle(pass);
        if (hasWorked()) break;
        if (obstacle === undefined) return;
        if (clock.now() >= pass.giveUpAt) throw stuck(obstacle);
        await sleep(clock, waitMs, signal);
      }
    }
  }

  async #findObstacle(pass: Pass): Promise<Obstacle> {
    // The cheap check goes first. It goes last too, for tasks that a tick or a takeover made while the others ran.
    const checks = [this.#pollAndClaim, this.#checkSchedules, this.#checkPeers, this.#pollAndClaim];
    try {
      for (const check of checks) {
        const obstacle = await abandonOnAbort(check(pass), pass.signal);
        if (obstacle !== undefined || pass.hasWorked()) return obstacle;
      }
    } catch (error) {
      if (!isStoreError(error)) throw error;
      return `the store failed: ${error.message.replace(/\.$/, "")}`;
    }
    return undefined;
  }

  readonly #pollAndClaim = async (pass: Pass): Promise<Obstacle> => {
    const { access, worker, scheduler, lease, areLoopsRunning, isReadOnly } = this.#deps;
    const isAble = (): boolean => areLoopsRunning() && lease.owner !== undefined;
    const mayWait = (): boolean => isAble() && !pass.hasWorked() && access.clock.now() < pass.giveUpAt;
    const unable = "the node could not read the store, or claim from it";
    // The first poll may have begun before the last outcome was written.
    for (const enough = this.#polls + 2; this.#polls < enough; await sleep(access.clock, 1, pass.signal)) {
      if (!mayWait()) return unable;
      scheduler.wake();
    }
    const { now, nextTaskAt, nextWakeUpAt, abandonedCascade } = this.#latestPoll as PollResult;
    // Only now, so that batches go on filling for as long as the node has other work.
    if (!pass.hasWorked()) worker.claimer.flushBatches();
    // A loop that was woken starts in a deferred callback, and so does each further round that it asks for.
    for (let quietTurns = 0; quietTurns < 3; quietTurns = worker.claimer.busySince === undefined ? quietTurns + 1 : 0) {
      if (!mayWait()) return unable;
      if (worker.claimer.busySince === undefined) await new Promise<void>((resolve) => access.clock.defer(resolve));
      else await sleep(access.clock, 1, pass.signal);
    }
    if (!isAble()) return unable;
    pass.dueBy ??= now;
    const isDue = Math.min(nextTaskAt ?? Infinity, nextWakeUpAt ?? Infinity) <= pass.dueBy || abandonedCascade !== null;
    return isDue && !isReadOnly() ? "tasks that are due could not be woken" : undefined;
  };

  readonly #checkSchedules = async ({ dueBy = Infinity }: Pass): Promise<Obstacle> => {
    const { access, served, isReadOnly } = this.#deps;
    if (isReadOnly() || served.length === 0) return undefined;
    const byName = new Map(served.map((each) => [each.definition.name, each]));
    const names = served.map(({ definition: { name }, own }) => ({ name, spec: own?.spec ?? null }));
    for (const { name, ...stored } of (await access.store.readSchedules(names)).schedules) {
      const { definition, own } = byName.get(name) as Schedule;
      // A node that left before it had stored a new `cron` option would find no missed tick the next time, either.
      if (own && stored.spec !== own.spec && !stored.authorIsAlive && definition.version >= stored.version)
        return `the schedule of ${JSON.stringify(name)} could not be stored`;
      if (!stored.isPaused && (stored.nextAt ?? Infinity) <= dueBy)
        return `a schedule of ${JSON.stringify(name)} could not tick`;
    }
    return undefined;
  };

  /** The tasks of a crashed node are due as well. If no run stayed long enough to evict it, they would never move. */
  readonly #checkPeers = async (): Promise<Obstacle> => {
    const { access, lease, served, isReadOnly } = this.#deps;
    if (isReadOnly()) return undefined;
    const names = new Set(served.map(({ definition }) => definition.name));
    const { now, nodes } = await access.store.readFleet();
    for (const { id, beat } of nodes) if (!this.#firstBeats.has(id)) this.#firstBeats.set(id, beat);
    const doubtful = nodes.find(({ id, beat, beatAt, evicted, running, serves }) => {
      const isAlive = evicted === null && beat !== this.#firstBeats.get(id) && now - beatAt < FRESH_BEAT_MS;
      return id !== lease.owner && running > 0 && !isAlive && serves.some(({ name }) => names.has(name));
    });
    return doubtful && `${doubtful.id} holds tasks, sends no heartbeats, and could not be evicted`;
  };
}

/** The checks that follow one moment at which the node held no task. */
interface Pass {
  readonly signal: AbortSignal;
  readonly hasWorked: () => boolean;
  readonly giveUpAt: number;
  /** The store's time at the first poll. What falls due later is not waited for, or other nodes' timers could hold this one for ever. */
  dueBy?: number;
}

function stuck(obstacle: string): WatchbillError {
  return new WatchbillError("TIMEOUT", {
    message: `The drain made no progress for ${formatDuration(GIVE_UP_MS)}, because ${obstacle}.`,
    remedy: "Nothing is lost. Run `watchbill doctor` to find the cause, then drain again.",
  });
}
