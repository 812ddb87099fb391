import type { StoredStep } from "../store/contract.js";
import type { StepCall } from "./step-call.js";
import type { StepHost, Wait, WaitEvent } from "./steps/step.js";

/** A wait that has begun, and has no outcome yet. */
export interface PendingWait {
  readonly wait: Wait;
  readonly call: StepCall;
  /** Gives the handler the outcome, or the error from recording it. */
  settle(outcome: Promise<StoredStep>): void;
  /** The store's time just before the store was last asked for the event, unless that check has expired. */
  checkedAt?: number | undefined;
  /** What that check found. */
  event?: WaitEvent | undefined;
}

interface Candidate {
  readonly pending: PendingWait;
  readonly event: WaitEvent;
}

/**
 * Ends an attempt's waits in the order in which their events happened, however late it checks, so that a race has the
 * same winner whether or not a node was running. A wait that the handler is not awaiting is left as it is.
 */
export class PendingWaits {
  readonly #host: StepHost;
  readonly #all = new Set<PendingWait>();
  /** Whether the handler has had an outcome since it began its latest wait, and so has dropped the losers of any race. */
  #hasDeliveredSinceAdd = false;
  #isStopped = false;
  #writes = 0;

  constructor(host: StepHost) {
    this.#host = host;
  }

  add(pending: PendingWait): void {
    this.#all.add(pending);
    this.#hasDeliveredSinceAdd = false;
  }

  get awaited(): PendingWait[] {
    return [...this.#all].filter((pending) => pending.call.promise.isAwaited);
  }

  /** Whether `advance` has anything to do just now. */
  get canAdvance(): boolean {
    const now = this.#host.storeNow();
    return this.awaited.some((pending) => pending.event || needsCheck(pending) || isDue(pending.wait, now));
  }

  /** Whether an outcome may be on its way to the store. The task must not be suspended for a wait that has ended. */
  get isWriting(): boolean {
    return this.#writes > 0;
  }

  /** From now on, no outcome is recorded. */
  stop(): void {
    this.#isStopped = true;
  }

  /** Makes the next `advance` ask the store again. */
  expireChecks(): void {
    for (const pending of this.#all) if (!pending.event) pending.checkedAt = undefined;
  }

  /** Records the earliest event, if there is one. The handler must get its outcome before the next call. */
  async advance(): Promise<void> {
    const waits = this.awaited;
    const startedAt = this.#host.storeNow();
    const unchecked = new Set(waits.filter(needsCheck));
    await this.#check([...unchecked]);
    const [earliest] = this.#candidates(startedAt);
    if (!earliest) return;
    // An older check may have missed an event that came before this one.
    const isOutdated = (pending: PendingWait): boolean =>
      !pending.event && !unchecked.has(pending) && (pending.checkedAt ?? Infinity) <= earliest.event.at;
    await this.#check(waits.filter(isOutdated));
    if (!this.#isStopped) await this.#whileWriting(this.#record(this.#candidates(startedAt)));
  }

  /** `#record` never rejects: it gives its errors to the handler. */
  async #whileWriting(work: Promise<void>): Promise<void> {
    this.#writes++;
    await work;
    this.#writes--;
  }

  async #check(waits: readonly PendingWait[]): Promise<void> {
    const checkedAt = this.#host.storeNow();
    await Promise.all(
      waits.map(async (pending) => {
        if (!pending.wait.check) return;
        pending.checkedAt = checkedAt;
        try {
          pending.event = await pending.wait.check();
        } catch (error) {
          this.#end(pending, Promise.reject(error));
        }
      }),
    );
  }

  /** The waits that could end now, the earliest first. A tuple from the same millisecond as a deadline beats it. */
  #candidates(since: number): Candidate[] {
    const waits = this.awaited;
    // This node's idea of the store's time may lag behind the events that it has just read.
    const now = waits.reduce((latest, { event }) => Math.max(latest, event?.at ?? 0), since);
    this.#host.observeStoreTime(now);
    return waits
      .flatMap((pending): Candidate[] => {
        const { wait, event } = pending;
        if (event) return [{ pending, event }];
        if (!isDue(wait, now)) return [];
        return [{ pending, event: { at: wait.deadline, seq: LAST, consumes: false, record: () => wait.expire() } }];
      })
      .sort((a, b) => a.event.at - b.event.at || a.event.seq - b.event.seq || precedence(b) - precedence(a));
  }

  async #record(candidates: readonly Candidate[]): Promise<void> {
    const together = countInFirstPromiseAll(candidates);
    // Any other take goes alone, because the outcome before it may make it a loser. The rest can share a commit.
    const firstTake = candidates.findIndex(({ event }) => event.consumes);
    const withoutTakes = !this.#hasDeliveredSinceAdd
      ? 1
      : firstTake === -1
        ? candidates.length
        : Math.max(1, firstTake);
    const count = Math.max(together, withoutTakes);
    await Promise.all(
      candidates.slice(0, count).map(async ({ pending, event }, index) => {
        // If its tuple is gone, a take may have a later one, but none that came after a rival's event.
        const rival = candidates[Math.max(index + 1, together)];
        const notAfter = Math.min(pending.wait.deadline ?? Infinity, rival?.event.at ?? Infinity);
        try {
          const stored = await event.record(notAfter === Infinity ? null : notAfter);
          if (stored) this.#end(pending, Promise.resolve(stored));
          else pending.event = pending.checkedAt = undefined;
        } catch (error) {
          this.#end(pending, Promise.reject(error));
        }
      }),
    );
  }

  #end(pending: PendingWait, outcome: Promise<StoredStep>): void {
    this.#all.delete(pending);
    this.#hasDeliveredSinceAdd = true;
    pending.settle(outcome);
  }
}

const LAST = Number.MAX_SAFE_INTEGER;
/** Each take is a transaction that locks the task's row, so more would only hold connections that other tasks need. */
const MAX_TAKES_AT_ONCE = 16;

/**
 * Among waits for the same tuple, readers go first, and then the take that was awaited last. An older take may be in a
 * helper that has lost a race, which cannot be seen.
 */
const precedence = ({ pending, event }: Candidate): number => (event.consumes ? pending.call.awaitedAfter : LAST);

/** How many of the first candidates are in one `Promise.all`, where none can make another lose. */
function countInFirstPromiseAll(candidates: readonly Candidate[]): number {
  const groups = candidates.slice(0, MAX_TAKES_AT_ONCE).map(({ pending }) => pending.call.promise.promiseAll);
  const firstOutside = groups.findIndex((group) => group === undefined || group !== groups[0]);
  return firstOutside === -1 ? groups.length : firstOutside;
}

const needsCheck = ({ wait, checkedAt }: PendingWait): boolean => wait.check !== undefined && checkedAt === undefined;

const isDue = (wait: Wait, now: number): wait is Wait & { deadline: number } =>
  wait.deadline !== null && wait.deadline <= now;
