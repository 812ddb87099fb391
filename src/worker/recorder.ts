import assert from "node:assert/strict";
import { Batcher } from "../base/batcher.js";
import { ignore } from "../base/ignore.js";
import type { AttemptRecorder, PendingOutcome, StepRecorder } from "../execution/services.js";
import type { StoreAccess } from "../store/access.js";
import { isSerializationFailure, isTasksFault } from "../store/retrying/blame.js";
import { isStoreError } from "../store/retrying/calls.js";
import type { ClaimedTask, Grouped, Note, Refusal, StepRecord, StoredStep } from "../store/contract.js";
import { OutcomeWriter } from "./outcome-writer.js";
import { ProgressWriter } from "./progress-writer.js";

const OUTCOME_DELAY_MS = 10;

/** Writes the steps, progress and outcomes of a node's attempts to the store, in batches, retrying through outages. */
export class Recorder implements StepRecorder, AttemptRecorder {
  readonly #access: StoreAccess;
  readonly #steps: Batcher<StepRecord, Grouped<StoredStep>>;
  /**
   * Steps that carry users' SQL have their own batches, so that a slow statement does not hold up plain steps. They go one
   * at a time, because two could deadlock on the users' rows.
   */
  readonly #writes: Batcher<StepRecord, Grouped<StoredStep>>;
  readonly #outcomes: OutcomeWriter;
  readonly #progress: ProgressWriter;
  #isBacklogged = false;

  /** Without `delaysOutcomes`, an outcome never waits for others to share its commit. */
  constructor(access: StoreAccess, { delaysOutcomes }: { readonly delaysOutcomes: boolean }) {
    const { store, clock } = access;
    this.#access = access;
    this.#steps = new Batcher(clock, (records) => store.recordSteps(records));
    this.#writes = new Batcher(clock, (records) => store.recordWrites(records));
    this.#outcomes = new OutcomeWriter(access, () => (delaysOutcomes && this.#isBacklogged ? OUTCOME_DELAY_MS : 0));
    this.#progress = new ProgressWriter(access);
  }

  /** While claimed tasks are waiting for slots, fewer commits matter more than how soon each outcome shows. */
  setBacklogged(isBacklogged: boolean): void {
    this.#isBacklogged = isBacklogged;
  }

  /** Throws what the record's own writes throw, and `STORE_REFUSED` if a working store keeps refusing it. */
  record(record: StepRecord): Promise<StoredStep | Refusal> {
    const batcher = record.writes ? this.#writes : this.#steps;
    const sendAlone = () => this.#recordAlone(record);
    return batcher.add(record, record.value?.length).then((stored) => stored ?? sendAlone(), sendAlone);
  }

  async #recordAlone(record: StepRecord): Promise<StoredStep | Refusal> {
    const send = () => this.#access.store.recordStepAlone(record);
    // A record that the store passed over is stale or already final, and the next round finds out which.
    for (let tries = 0; tries < 2; tries++) {
      const result = await this.commit(record.task, record.name, send, true);
      if (result) return result;
    }
    assert.fail(`The step ${JSON.stringify(record.name)} already has an outcome from an earlier claim.`);
  }

  /**
   * Retries `send` after store errors, each time checking first that the previous try did not commit. It throws once
   * the errors have lasted so long that the task itself must be their cause.
   */
  commit<Result>(
    task: ClaimedTask,
    step: string,
    send: () => Promise<Result>,
    sentBefore = false,
  ): Promise<Result | StoredStep | Refusal> {
    const { store, calls } = this.#access;
    const explain = () => store.explainFailure(task, step);
    const tryOnce = async (tries: number): Promise<Result | StoredStep | Refusal> => {
      const known = tries > 1 || sentBefore ? await explain() : undefined;
      if (known) return known;
      try {
        return await this.#progress.around(task, send);
      } catch (error) {
        if (isSerializationFailure(error)) this.#progress.noteSerializationFailure(task);
        const explanation = isStoreError(error) ? undefined : await calls.persistently(explain);
        if (explanation) return explanation;
        throw error;
      }
    };
    return calls.persistently(tryOnce, {
      activity: `Committing a step of a "${task.name}" task`,
      givesUp: isTasksFault,
    });
  }

  /** Replaces the store's own `finish`, for a caller that adds work to the same commit. */
  finishWith(finish: OutcomeWriter["finish"]): void {
    this.#outcomes.finish = finish;
  }

  get pendingOutcomeBytes(): number {
    return this.#outcomes.pendingBytes;
  }

  finish(pending: PendingOutcome): void {
    this.#outcomes.add(pending);
  }

  progress(task: ClaimedTask, progress: string): Promise<unknown> {
    return this.#progress.add(task, progress);
  }

  /** Adds to the task's history. It never rejects: like progress, a note is not worth waiting out an outage for. */
  note(task: ClaimedTask, notes: readonly Note[]): Promise<void> {
    const { store, calls } = this.#access;
    return this.#access.finishBeforeStop(calls.briefly(() => store.addNotes(task, notes))).catch(ignore);
  }
}
