import { Batcher } from "../base/batcher.js";
import { ignore } from "../base/ignore.js";
import type { StoreAccess } from "../store/access.js";
import { isStoreError } from "../store/calls.js";
import type { ClaimedTask, Outcome, StepRecord, StoredStep } from "../store/contract.js";
import type { Refusal } from "../store/operations/steps.js";

export interface Pending {
  readonly outcome: Outcome;
  /** Told whether the outcome stands. It is `undefined` if the node stopped before the store answered. */
  settled(stands: boolean | undefined): void;
}

const GATHER_MS = 10;

/** Carries what a node's attempts write to the store: in groups, and through any outage. */
export class Recorder {
  readonly #access: StoreAccess;
  readonly #steps: Batcher<StepRecord, StoredStep>;
  /** Apart from plain steps, which a user's slow statement must not hold up. */
  readonly #writes: Batcher<StepRecord, StoredStep>;
  readonly #outcomes: Batcher<Pending, never>;
  readonly #progress: Batcher<{ task: ClaimedTask; progress: string }, never>;

  /** While the node `isBacklogged`, fewer commits matter more than how soon each outcome shows. */
  constructor(access: StoreAccess, isBacklogged: () => boolean) {
    const { store, clock, calls, hints } = access;
    this.#access = access;
    this.#steps = new Batcher(clock, (records) => store.recordSteps(records));
    this.#writes = new Batcher(clock, (records) => store.recordSteps(records));
    this.#outcomes = new Batcher(
      clock,
      async (batch) => {
        const outcomes = batch.map(({ outcome }) => outcome);
        const verdicts = await calls.persistently(() => store.finish(outcomes)).catch((): boolean[] => []);
        batch.forEach((pending, index) => pending.settled(verdicts[index]));
        if (outcomes.some(({ kind }) => kind === "done" || kind === "dead")) hints.publish({ kind: "done" });
        return [];
      },
      () => (isBacklogged() ? GATHER_MS : 0),
    );
    this.#progress = new Batcher(clock, (reports) =>
      store
        .saveProgress(reports)
        .then(ignore, ignore)
        .then(() => []),
    );
  }

  /** Throws only what the record's own writes throw. */
  record(record: StepRecord): Promise<StoredStep | Refusal> {
    const alone = () => this.#access.store.recordStepAlone(record);
    const batcher = record.writes ? this.#writes : this.#steps;
    // Whoever spoilt the group, each finds out alone what is true for itself.
    return batcher.add(record, record.value?.length).catch(() => this.commit(record.task, record.name, alone, true));
  }

  /** Repeats `send` after store errors, each time making sure first that the last try did not commit after all. */
  commit<Result>(
    task: ClaimedTask,
    step: string,
    send: () => Promise<Result>,
    sentBefore = false,
  ): Promise<Result | StoredStep | Refusal> {
    const { store, calls } = this.#access;
    const explain = () => store.explainFailure(task, step);
    return calls.persistently(async (tries) => {
      const known = tries > 1 || sentBefore ? await explain() : undefined;
      if (known) return known;
      try {
        return await send();
      } catch (error) {
        const explanation = isStoreError(error) ? undefined : await calls.persistently(explain);
        if (explanation) return explanation;
        throw error;
      }
    });
  }

  finish(pending: Pending): void {
    this.#outcomes.post(pending, pending.outcome.kind === "done" ? pending.outcome.result.length : 0);
  }

  /** Progress is a courtesy: it is not repeated after an error. */
  progress(task: ClaimedTask, progress: string): Promise<unknown> {
    return this.#progress.add({ task, progress }, progress.length);
  }

  /** For a write that this node refused itself, knowing that the store would. */
  noteRefusal(task: ClaimedTask, step: string | undefined): void {
    const { store, calls } = this.#access;
    this.#access.finishBeforeStop(calls.briefly(() => store.noteRefusal(task, step))).catch(ignore);
  }
}
