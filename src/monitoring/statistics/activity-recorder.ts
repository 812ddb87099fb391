import type { Cancel } from "../../base/clock.js";
import type { Emitter } from "../../base/emitter.js";
import { ignore } from "../../base/ignore.js";
import type { NodeEvents } from "../../definitions/events.js";
import type { Attempt } from "../../execution/attempt.js";
import { timeout } from "../../resilience/timeout.js";
import type { StoreAccess } from "../../store/access.js";
import { type ActivityBatch, type ActivityRow, MINUTE_MS, NO_ACTIVITY, type Outcome } from "../../store/contract.js";
import type { SlotsObserver } from "../../worker/slots.js";

export interface ActivityRecorderParts {
  readonly access: StoreAccess;
  readonly events: Pick<Emitter<NodeEvents>, "on">;
  /** Identifies this process. */
  readonly writer: string;
  readonly isReadOnly: () => boolean;
}

const FLUSH_MS = 60_000;
/** A store that does not answer must not hold up a stop for the sake of a chart. */
const LAST_FLUSH_MS = 1000;
/** While the store refuses writes, the oldest counts beyond this many are dropped. */
const MAX_ROWS = 2000;

/**
 * Counts a node's attempts by name and minute, and adds the counts to the store a minute after the first. An idle node has
 * no timer and writes nothing. A node that crashes loses the counts of its last minute.
 */
export class ActivityRecorder implements SlotsObserver {
  readonly #parts: ActivityRecorderParts;
  /** Each name's row for the minute in which it was last counted. */
  readonly #latest = new Map<string, ActivityRow>();
  #minutes: ActivityRow[] = [];
  /** A batch that may or may not have been stored. It is sent again unchanged, so that the store can tell. */
  #unconfirmed: ActivityBatch | undefined;
  #batches = 0;
  /** The store's clock less this process's monotonic one, as of the last claim. */
  #storeOffsetMs: number;
  #cancelTimer: Cancel | undefined;
  #flushed = Promise.resolve();
  #isStopped = false;

  constructor(parts: ActivityRecorderParts) {
    const { clock } = parts.access;
    this.#parts = parts;
    this.#storeOffsetMs = clock.wallNow() - clock.now();
    // The events also cover tasks that die in an eviction, which have no attempt here.
    for (const kind of ["failed", "dead"] as const)
      parts.events.on(kind, ({ name }) => this.#rowOf(name, clock.now() + this.#storeOffsetMs)[kind]++);
  }

  started({ task, startedAt }: Attempt): void {
    if (startedAt !== undefined) this.#storeOffsetMs = task.startedAt - startedAt;
    const row = this.#rowOf(task.name, task.startedAt);
    const waitMs = Math.max(0, task.startedAt - task.runAt);
    row.starts++;
    row.waitMs += waitMs;
    if (waitMs > row.maxWaitMs) row.maxWaitMs = waitMs;
  }

  settled({ task, startedAt, closedAt }: Attempt, outcome: Outcome | undefined): void {
    if (!outcome || startedAt === undefined || closedAt === undefined) return;
    const runMs = closedAt - startedAt;
    const row = this.#rowOf(task.name, task.startedAt + runMs);
    if (outcome.kind === "done") row.done++;
    row.runs++;
    row.runMs += runMs;
    if (runMs > row.maxRunMs) row.maxRunMs = runMs;
  }

  /** Stores what is left. Call it once the worker has stopped, and before the store closes. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#cancelTimer?.();
    if (!this.#hasCounts) return;
    await timeout(LAST_FLUSH_MS, { clock: this.#parts.access.clock })
      .execute(() => this.#flush())
      .catch(ignore);
  }

  get #hasCounts(): boolean {
    return this.#minutes.length > 0 || this.#unconfirmed !== undefined;
  }

  #rowOf(name: string, at: number): ActivityRow {
    const latest = this.#latest.get(name);
    if (latest && at >= latest.at && at < latest.at + MINUTE_MS) return latest;
    const minute = Math.floor(at / MINUTE_MS) * MINUTE_MS;
    let row = this.#minutes.findLast((each) => each.at === minute && each.name === name);
    if (!row) {
      row = { name, at: minute, ...NO_ACTIVITY };
      const dropped = this.#minutes.push(row) > MAX_ROWS && this.#minutes.shift();
      if (dropped && this.#latest.get(dropped.name) === dropped) this.#latest.delete(dropped.name);
      this.#flushLater();
    }
    this.#latest.set(name, row);
    return row;
  }

  #flushLater(): void {
    if (this.#isStopped) return;
    this.#cancelTimer ??= this.#parts.access.clock.after(FLUSH_MS, () => {
      this.#cancelTimer = undefined;
      void this.#flush();
    });
  }

  /** A failure is not reported: the node's other writes meet the same one, and report it. */
  #flush(): Promise<void> {
    this.#flushed = this.#flushed
      .then(() => this.#send())
      .catch(ignore)
      .then(() => {
        if (this.#hasCounts) this.#flushLater();
      });
    return this.#flushed;
  }

  async #send(): Promise<void> {
    const { access, writer, isReadOnly } = this.#parts;
    if (isReadOnly()) return;
    if (this.#unconfirmed) await access.store.addActivity(this.#unconfirmed);
    this.#unconfirmed = undefined;
    if (this.#minutes.length === 0) return;
    const minutes = this.#minutes.map((row) => ({
      ...row,
      runMs: Math.round(row.runMs),
      maxRunMs: Math.round(row.maxRunMs),
    }));
    this.#minutes = [];
    this.#latest.clear();
    this.#unconfirmed = { writer, number: ++this.#batches, minutes };
    await access.store.addActivity(this.#unconfirmed);
    this.#unconfirmed = undefined;
  }
}
