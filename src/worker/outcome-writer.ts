import { Batcher } from "../base/batcher.js";
import { hasCode } from "../base/errors.js";
import type { PendingOutcome } from "../execution/services.js";
import type { StoreAccess } from "../store/access.js";
import { isAboutTheWrite, isTasksFault } from "../store/retrying/blame.js";
import { isStoreError } from "../store/retrying/calls.js";
import type { Outcome } from "../store/contract.js";
import { refusedByStore } from "../store/errors.js";

/** Smaller outcomes are bounded well enough by their number. */
const COUNTED_FROM_BYTES = 1000;
const BYTES_PER_ID = 30;

const isRefusal = (error: unknown): boolean => hasCode(error, "STORE_REFUSED") || isAboutTheWrite(error);

/** Writes attempts' outcomes in batches, through any outage. One that the store refuses holds up no other. */
export class OutcomeWriter {
  /** The size of the large outcomes that the store has yet to take. */
  pendingBytes = 0;
  /** Sends outcomes, and says of each whether the store accepted it. */
  finish: (outcomes: Outcome[]) => Promise<boolean[]>;
  readonly #sizes = new WeakMap<PendingOutcome, number>();
  readonly #access: StoreAccess;
  readonly #batchers: readonly [even: Batcher<PendingOutcome, never>, odd: Batcher<PendingOutcome, never>];

  /** `delayMs` says how long to wait for more outcomes before a batch is sent. */
  constructor(access: StoreAccess, delayMs: () => number) {
    this.#access = access;
    this.finish = (outcomes) => access.store.finish(outcomes);
    const write = (batch: PendingOutcome[]) => this.#writeBatch(batch).then(() => []);
    const even = new Batcher(access.clock, write, delayMs);
    this.#batchers = [even, access.store.hasRoundTrips ? new Batcher(access.clock, write, delayMs) : even];
  }

  add(pending: PendingOutcome): void {
    const bytes = bytesOf(pending.outcome);
    if (bytes >= COUNTED_FROM_BYTES) {
      this.#sizes.set(pending, bytes);
      this.pendingBytes += bytes;
    }
    const { task } = pending.outcome;
    // A key's next task waits for this commit, so keyed tasks go in two halves: the node runs one while the store commits the
    // other. Tasks without a key gain more from sharing one commit.
    this.#batchers[task.key !== null && task.seq % 2 === 1 ? 1 : 0].post(pending, bytes);
  }

  /** A refused batch is bisected until each outcome at fault is alone. Those are retried in the background. */
  async #writeBatch(batch: readonly PendingOutcome[]): Promise<void> {
    let accepted: boolean[];
    try {
      accepted = await this.#access.calls.persistently(() => this.#send(batch), {
        activity: "Recording outcomes",
        givesUp: (streak) => isRefusal(streak.error) || isTasksFault(streak),
      });
    } catch (error) {
      if (hasCode(error, "STOPPED")) return this.#settle(batch, []);
      if (batch.length === 1) return void this.#writeAlone(batch[0] as PendingOutcome);
      const half = batch.length >> 1;
      await this.#writeBatch(batch.slice(0, half));
      return this.#writeBatch(batch.slice(half));
    }
    this.#settle(batch, accepted);
  }

  /**
   * If the store keeps refusing the outcome, the attempt fails instead. That failure is retried without limit, because
   * the task has no other way out of `running`.
   */
  async #writeAlone(pending: PendingOutcome): Promise<void> {
    const { calls } = this.#access;
    const activity = `Recording the outcome of a ${JSON.stringify(pending.outcome.task.name)} task`;
    const send = () => this.#send([pending]);
    const accepted = await calls
      .persistently(send, { activity, givesUp: isTasksFault })
      .catch((error) => {
        if (hasCode(error, "STOPPED")) throw error;
        pending.failInstead(error);
        return calls.persistently(send, { activity });
      })
      .catch((): boolean[] => []);
    this.#settle([pending], accepted);
  }

  /**
   * Wraps raw driver errors, such as a trigger's, which the store passes on unchanged because it takes them for a
   * user's.
   */
  #send(batch: readonly PendingOutcome[]): Promise<boolean[]> {
    const { store } = this.#access;
    return this.finish(batch.map(({ outcome }) => outcome)).catch((error) => {
      throw isStoreError(error) || hasCode(error, "STOPPED") ? error : refusedByStore(store.location, error);
    });
  }

  #settle(batch: readonly PendingOutcome[], accepted: readonly boolean[]): void {
    for (const [index, pending] of batch.entries()) {
      this.pendingBytes -= this.#sizes.get(pending) ?? 0;
      pending.settled(accepted[index]);
    }
  }
}

/** About how much of a batch's size an outcome makes up. */
function bytesOf(outcome: Outcome): number {
  if (outcome.kind === "done") return outcome.result.length;
  if (outcome.kind === "continued") return outcome.bytes;
  if (outcome.kind !== "suspended") return "error" in outcome ? outcome.error.length : 0;
  return outcome.targets.reduce(
    (sum, target) =>
      sum + BYTES_PER_ID * ("message" in target ? 1 : ("children" in target ? target.children : target.pattern).length),
    0,
  );
}
