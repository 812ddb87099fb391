import { type Deferred, deferred } from "../base/deferred.js";
import type { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import { label } from "../base/options.js";
import { decodeStored } from "../base/values.js";
import type { StepKind, StoredStep } from "../store/contract.js";
import type { ErrorData } from "../definitions/error-data.js";
import { StepError } from "../definitions/errors.js";
import { BlockedSteps } from "./blocked-steps.js";
import { Combinators } from "./combinators.js";
import type { DroppedStep } from "./dropped-steps.js";
import { ReplayOrder } from "./replay-order.js";
import { type Delivery, isFinal, type StepCall } from "./step-call.js";
import {
  duplicateStep,
  FEWER_STEPS,
  MAX_STEPS,
  nestedStep,
  stepMismatch,
  tooManySteps,
  WARN_AT_STEPS,
} from "./step-errors.js";
import { StepPromise } from "./step-promise.js";
import { StepWriter, type StepWriterHost } from "./step-writer.js";
import { insideStep, isPause, type StepExecutor } from "./steps/step.js";
import { planSuspension, type SuspensionPlan } from "./suspension.js";
import { isUnhandled, shield } from "./thrown-errors.js";

/** What a journal asks of its attempt, and tells it. */
export interface JournalHost extends StepWriterHost {
  /** False if the step must not start. Throws if the attempt has been aborted. */
  admitStep(name: string): boolean;
  /** For a fault that the handler must not be able to catch. */
  fail(error: WatchbillError, step: string): void;
  /** A step has a new outcome. False if the handler is not to be given it. */
  onRecorded(step: StoredStep): boolean;
  /** No step is under way, and the handler has had every outcome so far. */
  onIdle(): void;
  /** The handler awaits a wait, and no other kind of step is under way. */
  onOnlyWaiting(): void;
  readonly isParked: boolean;
}

/** Stops a handler for good, and leaves it to the garbage collector. Throwing instead would run its `catch` blocks. */
export const never = (): Promise<never> => new Promise(ignore);

/** One run of a handler through its steps. Replays those that are recorded, executes the others, and tracks which are blocked. */
export class Journal {
  readonly stored = new Map<string, StoredStep>();
  readonly calls = new Map<string, StepCall>();
  /** The outcomes that the handler has been given, in that order. */
  readonly delivered: Delivery[] = [];
  readonly combinators = new Combinators();
  /** About how large the values of the steps are. */
  bytes = 0;
  readonly #host: JournalHost;
  readonly #order: ReplayOrder;
  readonly #active = new Set<StepCall>();
  /** The waits that have begun, and have no outcome yet. */
  readonly #waits = new Map<StepCall, StepWriter>();
  readonly #failed: StepCall[] = [];
  #blocked: BlockedSteps | undefined;
  /** The call that last began to take each pattern. */
  #takers: Map<string, StepCall> | undefined;
  /** How many outcomes had been delivered when one last went to a combinator that may be a race. */
  #lastRaceAt = 0;
  #hasWarnedOfRivalTake = false;
  /** Resolved once the waits that came due before this attempt have ended, so that no later step wins a race with them. */
  #caughtUp: Deferred<void> | undefined;
  /** Calls that are being replayed, or are beginning or ending a wait. No other wait may end before they have. */
  #unsettled = 0;
  #state: "open" | "finishing" | "closed" = "open";
  #isReviewScheduled = false;
  #isParkingScheduled = false;

  constructor(host: JournalHost, steps: readonly StoredStep[]) {
    this.#host = host;
    for (const step of steps) this.#remember(step);
    this.#order = new ReplayOrder(host.services.access.clock, steps);
    if (steps.some(({ status }) => status === "waiting")) this.#caughtUp = deferred();
  }

  #remember(step: StoredStep): StoredStep {
    this.stored.set(step.name, step);
    this.bytes += step.value?.length ?? 0;
    return step;
  }

  get stepsBegun(): number {
    return this.calls.size;
  }

  /** A step that is under way, if there is one. */
  get activeStep(): string | undefined {
    return this.#active.values().next().value?.name;
  }

  /** Whether every step that was called has succeeded, so that none can have been dropped. */
  get hasOnlySuccesses(): boolean {
    return this.#active.size + this.#blockedCount + this.#failed.length === 0;
  }

  get #blockedCount(): number {
    return this.#blocked?.calls.size ?? 0;
  }

  recorded(name: string): StoredStep | undefined {
    const stored = this.stored.get(name);
    return isFinal(stored) ? stored : undefined;
  }

  /**
   * Gives the step's value: the recorded one, or else the one that its executor records. `prepare` checks the step's arguments,
   * and is not called for a step that has its outcome.
   */
  perform(
    name: string,
    kind: StepKind,
    prepare: (call: { onTake: (pattern: string) => void }) => StepExecutor,
    toResult?: (value: unknown) => unknown,
  ): StepPromise {
    const promise = new StepPromise(this.combinators, () => {
      call.awaitedAfter = this.delivered.length;
      if (this.#blocked?.calls.has(call)) this.review();
    });
    const begunAfter = this.delivered.length;
    const call: StepCall = { name, promise, awaitedAfter: begunAfter, begunAfter, error: undefined };
    const onTake = (pattern: string): void => this.#beginTake(call, pattern);
    const outcome = this.#perform(call, kind, () => prepare({ onTake }), toResult);
    return promise.follow(outcome, (error) => {
      call.error = shield(Object(error));
      this.#failed.push(call);
      promise.markHandled();
    });
  }

  async #perform(
    call: StepCall,
    kind: StepKind,
    prepare: () => StepExecutor,
    toResult?: (value: unknown) => unknown,
  ): Promise<unknown> {
    const { name } = call;
    if (!this.#host.admitStep(name)) return never();
    this.#register(call);
    const recorded = this.stored.get(name);
    if (recorded && recorded.kind !== kind) {
      this.#host.fail(stepMismatch(name, recorded.kind, kind), name);
      return never();
    }
    const isReplay = isFinal(recorded);
    let final: StoredStep;
    this.#active.add(call);
    try {
      final = await (isReplay ? this.#replay(recorded) : this.#execute(call, kind, prepare()));
      this.delivered.push({ call, record: final });
      if (this.#mayBeInRace(call)) this.#lastRaceAt = this.delivered.length;
    } finally {
      this.#active.delete(call);
      this.review();
    }
    if (!isReplay && !this.#host.onRecorded(final)) return never();
    const value = decodeStored(final.value);
    if (final.status === "failed") throw new StepError(name, value as ErrorData);
    return toResult ? toResult(value) : value;
  }

  #register(call: StepCall): void {
    const { name } = call;
    label("step name", name);
    const outer = insideStep.current;
    if (outer?.host === this.#host) throw nestedStep(name, outer.name);
    if (this.calls.has(name)) throw duplicateStep(name);
    if (this.calls.size === MAX_STEPS) throw tooManySteps();
    this.calls.set(name, call);
    // A step that is on record is being replayed, and the warning was given when it first ran.
    if (this.calls.size !== WARN_AT_STEPS || this.stored.has(name)) return;
    const { task, services } = this.#host;
    services.logger.warn(
      { task: task.name, id: task.id, steps: WARN_AT_STEPS },
      `A task has begun ${WARN_AT_STEPS} steps, and dies if it goes past ${MAX_STEPS}. ${FEWER_STEPS}`,
    );
  }

  /** Warns of a take that may have lost a race unseen, and would then swallow a tuple that a later take is meant for. */
  #beginTake(call: StepCall, pattern: string): void {
    const rival = (this.#takers ??= new Map()).get(pattern);
    this.#takers.set(pattern, call);
    const isPending = rival && (this.#active.has(rival) || this.#blocked?.calls.has(rival));
    if (!isPending || this.#hasWarnedOfRivalTake || !this.#mayHaveLostRace(rival)) return;
    this.#hasWarnedOfRivalTake = true;
    const { task, services } = this.#host;
    services.logger.warn(
      { task: task.name, id: task.id, step: call.name, rival: rival.name },
      "An earlier take of the same pattern or message is still waiting. If it is in a helper or a `Promise.all` that lost a " +
        "race, it may yet take one. Race the waits themselves with `run.race`, or give the wait a `timeout`.",
    );
  }

  #mayBeInRace({ promise }: StepCall): boolean {
    return promise.combinedBy.some((each) => !this.combinators.isPromiseAll(each));
  }

  /** Whether a race has been decided since this wait was awaited. A helper around the wait may have been in that race. */
  #mayHaveLostRace(call: StepCall): boolean {
    return call.promise.isAwaited && call.awaitedAfter < this.#lastRaceAt;
  }

  async #replay(recorded: StoredStep): Promise<StoredStep> {
    this.#unsettled++;
    await this.#order.waitForTurn(this.#order.reserve(recorded.position), true);
    this.#unsettled--;
    return recorded;
  }

  async #execute(call: StepCall, kind: StepKind, executor: StepExecutor): Promise<StoredStep> {
    const { name } = call;
    const isWait = kind === "sleep" || kind === "waitFor" || kind === "receive" || kind === "join";
    const step = new StepWriter(this.#host, this.#order, name, kind, this.stored.get(name));
    if (isWait) this.#beginWait(call, step);
    try {
      // The handler of a parked attempt goes on by itself only if it had a promise of its own.
      const slot = !isWait && this.#host.whenInSlot();
      if (slot) await this.#unlessClosed(slot);
      if (!isWait && this.#caughtUp) {
        this.review();
        await this.#unlessClosed(this.#caughtUp.promise);
      }
      while (!isFinal(step.stored)) {
        const next = await executor(step);
        if ("status" in next) step.stored = this.#remember(next);
        else if (isPause(next)) await this.#block(call).pause(call, next);
        else {
          this.#unsettled--;
          step.stored = this.#remember(await this.#block(call).wait(call, next));
        }
      }
      const turn = step.waitForTurn();
      if (turn) await turn;
      return step.stored;
    } finally {
      step.giveUpTurn();
      if (isWait) {
        this.#waits.delete(call);
        const slot = this.#host.whenInSlot();
        if (slot) await this.#unlessClosed(slot);
        this.#unsettled--;
      }
    }
  }

  #beginWait(call: StepCall, step: StepWriter): void {
    this.#unsettled++;
    this.#waits.set(call, step);
    if (this.#isParkingScheduled) return;
    this.#isParkingScheduled = true;
    // Deferred, so that the handler has run as far as it can.
    this.#host.services.access.clock.defer(() => {
      this.#isParkingScheduled = false;
      // In a combinator, a wait may stand beside work of the handler's own.
      const isPlainlyAwaited = ({ promise }: StepCall) => promise.isAwaited && promise.combinedBy.length === 0;
      const isWaiting =
        [...this.#waits.keys()].some(isPlainlyAwaited) && [...this.#active].every((each) => this.#waits.has(each));
      if (isWaiting && this.#state === "open") this.#host.onOnlyWaiting();
    });
  }

  async #unlessClosed(ready: Promise<void>): Promise<void> {
    await ready;
    if (this.#state === "closed") await never();
  }

  #block(call: StepCall): BlockedSteps {
    this.#blocked ??= new BlockedSteps(this.#host, {
      onUnblocked: (unblocked, block) => {
        if (!isPause(block)) this.#unsettled++;
        this.#active.add(unblocked);
      },
      onWake: () => this.review(),
    });
    this.#active.delete(call);
    this.#reviewSoon();
    return this.#blocked;
  }

  /** Decides what happens next, once the handler has run as far as it can with what it has been given. */
  review(): void {
    if (this.#state !== "open" || this.#blockedCount > 0 || this.#caughtUp) this.#reviewSoon();
  }

  #reviewSoon(): void {
    if (this.#isReviewScheduled) return;
    this.#isReviewScheduled = true;
    this.#host.services.access.clock.defer(() => void this.#review());
  }

  async #review(): Promise<void> {
    if (this.#state === "open" && this.#unsettled === 0 && this.#blocked?.waits.canAdvance) {
      await this.#blocked.waits.advance();
      this.#isReviewScheduled = false;
      return this.review();
    }
    this.#isReviewScheduled = false;
    if (this.#state === "closed" || this.#unsettled > 0) return;
    this.#caughtUp?.resolve();
    this.#caughtUp = undefined;
    if (this.#active.size === 0) this.#host.onIdle();
    if (this.#state !== "open") return;
    this.#blocked?.watch();
    const saving = !this.#host.isParked && this.savePostponed();
    if (!saving) return;
    this.#unsettled++;
    await saving;
    this.#unsettled--;
    this.review();
  }

  /** Records the beginning of the waits that have no record yet. Gives undefined if there are none. */
  savePostponed(): Promise<unknown> | undefined {
    const saving = [...this.#waits.values()].filter(({ postponed }) => postponed).map((step) => step.savePostponed());
    return saving.length > 0 ? Promise.all(saving) : undefined;
  }

  /** What the task would wait for if it were suspended now, or `undefined` if it cannot be. */
  planSuspension(): SuspensionPlan | undefined {
    if (!this.#blocked || this.#active.size > 0 || this.#blocked.waits.isWriting) return undefined;
    return planSuspension(this.#blocked.calls, this.delivered.length);
  }

  /** The handler has returned or thrown. Steps that are under way go on, and `onIdle` follows. */
  finish(): void {
    this.#state = "finishing";
    this.#blocked?.stop();
    this.review();
  }

  /** The steps that the handler left unfinished without racing them, and the failures that it never caught. */
  droppedSteps(): DroppedStep[] {
    const unfinished = [...(this.#blocked?.calls ?? [])]
      .filter(([{ promise }]) => !promise.hasLostRace)
      .map(([call, block]) => ({
        name: call.name,
        mayHaveLostRace: !isPause(block) && (this.#mayBeInRace(call) || this.#mayHaveLostRace(call)),
      }));
    const uncaught = this.#failed.filter(
      ({ promise, error }) => !promise.hasSubscribers || (error && isUnhandled(error)),
    );
    return [...unfinished, ...uncaught];
  }

  close(): void {
    this.#state = "closed";
    this.#blocked?.stop();
  }
}
