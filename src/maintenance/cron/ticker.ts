import assert from "node:assert/strict";
import { hasCode } from "../../base/errors.js";
import type { Logger } from "../../base/logger.js";
import { randomNonce } from "../../base/random.js";
import { WakeableLoop } from "../../base/wakeable-loop.js";
import type { LeaseState } from "../../liveness/lease-state.js";
import type { StoreAccess } from "../../store/access.js";
import type { NameSchedules, ScheduleFailure, Tick, TickBatch, TickedName, TickResult } from "../../store/contract.js";
import type { Scheduler } from "../scheduler.js";
import type { Schedule } from "./cron.js";
import { failureOf, type PlannedTick, planTicks } from "./plan.js";

export interface TickerDependencies {
  readonly access: StoreAccess;
  readonly lease: LeaseState;
  readonly scheduler: Scheduler;
  readonly served: readonly Schedule[];
  readonly isReadOnly: () => boolean;
  readonly logger: Logger;
}

const RECHECK_MS = { declarations: 15_000, soon: 250, failed: 60_000 } as const;
/** A tick that is further off than this needs no timer yet, because a later poll tells of it again. */
const HORIZON_MS = 5000;

/**
 * Enqueues the runs of the schedules whose tasks this node serves. Every node has one; no leader is needed. It learns from
 * the node's polls when a schedule is due, so until then it asks the store nothing, unless a task has a `cron` option.
 */
export class Ticker {
  readonly #deps: TickerDependencies;
  readonly #loop: WakeableLoop;
  readonly #served: ReadonlyMap<string, Schedule>;
  /** The names whose `cron` option this node has stored. It outlives restarts of the loop. */
  readonly #declared = new Set<string>();

  constructor(deps: TickerDependencies) {
    this.#deps = deps;
    this.#loop = new WakeableLoop(deps.access.clock);
    this.#served = new Map(deps.served.map((each) => [each.definition.name, each]));
    deps.scheduler.onPoll(({ now, nextTickAt }) => this.#wakeAt(nextTickAt, now));
  }

  wake(): void {
    this.#loop.wake();
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#loop.run(signal, () => this.#round());
  }

  #wakeAt(at: number | null, now: number): void {
    if (at === null || at > now + HORIZON_MS) return;
    if (at > now) this.#loop.wakeIn(at - now);
    else this.#loop.wake();
  }

  async #round(): Promise<void> {
    const { access, lease, isReadOnly } = this.#deps;
    const { owner } = lease;
    if (owner === undefined || isReadOnly()) return this.#loop.wakeIn(RECHECK_MS.soon);
    const { now, schedules: rows } = await access.store.readSchedules(this.#toTicked([...this.#served.keys()]));
    if (await this.#declare(rows, now, owner)) return this.#loop.wake();
    const due: string[] = [];
    for (const { name, nextAt } of rows.filter(({ isPaused }) => !isPaused)) {
      if (nextAt !== null && nextAt <= now) due.push(name);
      else this.#wakeAt(nextAt, now);
    }
    if (due.length === 0) return;
    // If nothing moved, another node is ticking these schedules, or a caller's transaction has them locked.
    if (await this.#tickBatch(due, now)) this.#loop.wake();
    else this.#loop.wakeIn(RECHECK_MS.soon);
  }

  /**
   * Stores the tasks' `cron` options, and returns true if it wrote any. A starting node's option replaces the stored one,
   * unless a live node has a higher version of the task. After that, the node replaces a different option only if the node
   * that stored it is gone.
   */
  async #declare(rows: readonly NameSchedules[], now: number, node: string): Promise<boolean> {
    const { store, random } = this.#deps.access;
    let hasWritten = false;
    for (const { name, ...stored } of rows) {
      const { definition, own } = this.#servedAs(name);
      if (!own) continue;
      this.#loop.wakeIn(RECHECK_MS.declarations);
      const isOutdated = !this.#declared.has(name) || (stored.spec !== own.spec && !stored.authorIsAlive);
      if (!isOutdated || definition.version < stored.version) continue;
      const nextAt = own.calendar.next(now);
      await store.declareSchedule({ name, spec: own.spec, nextAt, node, revision: randomNonce(random) });
      this.#declared.add(name);
      hasWritten = true;
    }
    return hasWritten;
  }

  /** Returns true if it dealt with any schedule. */
  async #tickBatch(names: readonly string[], now: number): Promise<boolean> {
    const { store, clock } = this.#deps.access;
    const due = await store.readDueSchedules(this.#toTicked(names), now);
    const definitionOf = (name: string) => this.#servedAs(name).definition;
    const { ticks, failures } = await planTicks(due, now, { definitionOf, clock });
    const results = await this.#write(ticks, failures);
    if (failures.length > 0) await store.postponeSchedules(failures, now + RECHECK_MS.failed);
    const [first, ...others] = [...failures, ...results.filter(({ error }) => error !== null)];
    if (first) {
      const more = others.length === 0 ? "" : ` So did those of ${others.length} more schedules.`;
      const message = `A tick of the schedule ${JSON.stringify(first.id)} failed: ${first.error}${more}`;
      this.#deps.logger.warn({ schedule: first.id }, message);
    }
    return results.length + failures.length > 0;
  }

  /** If the store refuses a batch, it is split until the schedules at fault are left, and those are added to `failures`. */
  async #write(ticks: readonly PlannedTick[], failures: ScheduleFailure[]): Promise<TickResult[]> {
    const { store, random } = this.#deps.access;
    const [first] = ticks;
    if (!first) return [];
    try {
      return await store.tickSchedules(toBatches(ticks), randomNonce(random));
    } catch (error) {
      if (hasCode(error, "STORE_UNAVAILABLE", "STOPPED")) throw error;
      if (ticks.length === 1) {
        failures.push(failureOf(first, error));
        return [];
      }
      const half = Math.ceil(ticks.length / 2);
      return [
        ...(await this.#write(ticks.slice(0, half), failures)),
        ...(await this.#write(ticks.slice(half), failures)),
      ];
    }
  }

  #toTicked(names: readonly string[]): TickedName[] {
    return names.map((name) => ({ name, spec: this.#servedAs(name).own?.spec ?? null }));
  }

  #servedAs(name: string): Schedule {
    const served = this.#served.get(name);
    assert(served, "The store gives only the names that it is asked about.");
    return served;
  }
}

/** One batch for each name. A tick whose runs need another version than the first stays due, and goes in a later batch. */
function toBatches(ticks: readonly PlannedTick[]): TickBatch[] {
  const batches = new Map<string, TickBatch & { hasDefinition: boolean; ticks: Tick[] }>();
  for (const { definition, version, isChecked, ...tick } of ticks) {
    const { name, maxWaiting } = definition;
    const batch = batches.get(name) ?? { name, version, maxWaiting, hasDefinition: true, ticks: [] };
    batch.hasDefinition &&= isChecked;
    batches.set(name, batch);
    if (batch.version === version) batch.ticks.push(tick);
  }
  return [...batches.values()];
}
