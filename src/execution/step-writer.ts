import { ignore } from "../base/ignore.js";
import type { Refusal, StepKind, StepRecord, StoredStep, TaskState } from "../store/contract.js";
import type { ReplayOrder, Ticket } from "./replay-order.js";
import { isFinal } from "./step-call.js";
import type { Step, StepEntry, StepHost } from "./steps/step.js";

export interface StepWriterHost extends StepHost {
  /** Throws if the attempt has been aborted. */
  checkMaySave(name: string): void;
  /** The store has refused a step's record, because the claim is stale. Returns the error to throw into the handler. */
  onRefused(name: string, state: TaskState | undefined): Error;
}

/** Writes the records of one step, and keeps its place in the order in which the handler is given outcomes. */
export class StepWriter implements Step {
  readonly name: string;
  stored: StoredStep | undefined;
  /** The record of a wait's beginning, which is not written while the wait may be over in a moment. */
  postponed: StepRecord | undefined;
  readonly #kind: StepKind;
  readonly #host: StepWriterHost;
  readonly #order: ReplayOrder;
  #ticket: Ticket | undefined;

  constructor(host: StepWriterHost, order: ReplayOrder, name: string, kind: StepKind, stored: StoredStep | undefined) {
    this.name = name;
    this.stored = stored;
    this.#kind = kind;
    this.#host = host;
    this.#order = order;
  }

  toRecord(entry: StepEntry): StepRecord {
    this.giveUpTurn();
    const { status, value, failures = 0, wakeInMs, wakeAt, writes, message } = entry;
    const position = this.#order.nextPosition();
    if (isFinal(entry)) this.#ticket = this.#order.reserve(position);
    // Every field is listed, because records of one shape are much faster to read than those made by spreading.
    return {
      task: this.#host.task,
      name: this.name,
      kind: this.#kind,
      position,
      isFirstAndLast: this.#ticket !== undefined && this.stored === undefined,
      status,
      value,
      failures,
      wakeInMs,
      wakeAt,
      writes,
      message,
    };
  }

  async save<Saved extends StoredStep | undefined>(send: () => Promise<Saved | Refusal>): Promise<Saved> {
    this.#host.checkMaySave(this.name);
    const saved = await send();
    if (saved && "refused" in saved) throw this.#host.onRefused(this.name, saved.state);
    if (!isFinal(saved)) this.giveUpTurn();
    return saved;
  }

  record(entry: StepEntry): Promise<StoredStep> {
    const record = this.toRecord(entry);
    const saving = this.save(() => this.#host.services.recorder.record(record));
    const { wakeInMs } = entry;
    if (wakeInMs === undefined) return saving;
    // The deadline shows the store's time. Without it, every wait would overrun by as much as the claim's reply was late.
    return saving.then((saved) => {
      if (saved.wakeAt !== null) this.#host.observeStoreTime(saved.wakeAt - wakeInMs);
      return saved;
    });
  }

  recordLater(entry: StepEntry): void {
    this.postponed = this.toRecord(entry);
  }

  /** Never rejects, because the record only shows readers what the task waits for. */
  async savePostponed(): Promise<void> {
    const record = this.postponed;
    if (!record) return;
    this.postponed = undefined;
    // Set first, because a write that fails may have been committed.
    this.stored = { ...record, wakeAt: null, fence: record.task.fence };
    await this.save(() => this.#host.services.recorder.record(record)).catch(ignore);
  }

  /** Gives a promise if the handler must first be given the outcomes of other steps. */
  waitForTurn(): Promise<void> | undefined {
    const ticket = this.#ticket;
    this.#ticket = undefined;
    return ticket && this.#order.waitForTurn(ticket, false);
  }

  giveUpTurn(): void {
    if (this.#ticket) this.#order.cancel(this.#ticket);
    this.#ticket = undefined;
  }
}
