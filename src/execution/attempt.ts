import { AsyncResource } from "node:async_hooks";
import { type Deferred, deferred } from "../base/deferred.js";
import { emptyContext } from "../base/empty-context.js";
import type { WatchbillError } from "../base/errors.js";
import { CancelToken } from "../base/cancel-token.js";
import { ignore } from "../base/ignore.js";
import { decodeValue, encodeValue } from "../base/values.js";
import { type ClaimedTask, type Outcome, type StoredStep, type TaskState } from "../store/contract.js";
import { streamHint } from "../store/hints.js";
import type { BatchCall } from "./batch-call.js";
import { DroppedSteps } from "./dropped-steps.js";
import { retryDelayMs } from "../definitions/retry-delay.js";
import { outcomeOfFailure, outcomeOfThrow } from "./failure-outcome.js";
import { Journal, type JournalHost, never } from "./journal.js";
import { callWrapped } from "./middleware.js";
import { checkNextInput, type NextInput, outcomeOfRound } from "./next-round.js";
import { keyOf, type TaskDefinition } from "../definitions/definition.js";
import { Parking } from "./parking.js";
import { Progress } from "./progress.js";
import { taskSuspended, lost, timedOut } from "../definitions/abort-reasons.js";
import type { AttemptServices, PendingOutcome } from "./services.js";
import { type RunHost, RunView } from "./run.js";
import { MAX_STEPS } from "./step-errors.js";
import { StepPromise } from "./step-promise.js";
import { insideStep } from "./steps/step.js";
import { type StreamHost, StreamWriter } from "./stream-writer.js";
import type { SuspensionPlan } from "./suspension.js";
import { shield } from "./thrown-errors.js";
import { isTracing } from "../client/tracing.js";
import { validate } from "../definitions/validate.js";

export interface AttemptListener {
  /** A step has a new outcome. */
  recorded(attempt: Attempt, step: StoredStep): void;
  /** The handler does nothing but wait. True if its slot has been given to another task. */
  park(attempt: Attempt): boolean;
  /** Resolves when a parked attempt has a slot again, or has closed. */
  unpark(attempt: Attempt): Promise<void>;
  /** False while the node wants its tasks to leave. */
  mayStay(): boolean;
  /** Whether parked attempts are very many, or are queueing for slots. */
  isCrowded(): boolean;
  /** The attempt no longer needs its slot. */
  closed(attempt: Attempt): void;
  /** The store has answered, or there was nothing to tell it. `outcome` is set if the store accepted one. */
  settled(attempt: Attempt, outcome: Outcome | undefined): void;
  /** A write was refused, because the attempt had been aborted or had lost its task. */
  refused(attempt: Attempt, step: string | undefined): void;
}

/**
 * queued ─► running ─► finishing ─► ended
 *              └─────► suspended
 *
 * From any of the first three, the open states, it may also be aborted or discarded. `#close` is the only way out.
 */
type State =
  | { readonly name: "queued" }
  | { readonly name: "running" }
  /** The handler has returned or thrown. Steps that are under way get to record what they did, or a retry would repeat it. */
  | { readonly name: "finishing"; readonly outcome: Outcome }
  | ClosedState;

type ClosedState =
  | { readonly name: "ended"; readonly outcome: Outcome }
  /** The handler is left where it is. It `wasBusy` if it goes on all the same, having awaited something of its own. */
  | {
      readonly name: "suspended";
      readonly outcome: Outcome;
      readonly atTimeout: boolean;
      isStored: boolean;
      wasBusy: boolean;
    }
  /** The handler is told to stop. There is an outcome only if the task is still this attempt's. */
  | { readonly name: "aborted"; readonly outcome: Outcome | undefined; readonly reason: WatchbillError }
  /** Closed without telling the handler or the store, as a crash would. */
  | { readonly name: "discarded"; readonly outcome?: undefined };

const QUEUED: State = { name: "queued" };
const RUNNING: State = { name: "running" };
const MAX_PROGRESS_BYTES = 4096;
/** Rechecks go on for this long past the task's timeout, after which the handler's own work must be over. */
const RECHECK_MARGIN_MS = 60_000;
/** As a task's `busySteps`: its own work has outlasted its timeout, so the next attempt runs until it ends or times out. */
const NEVER_SUSPEND = MAX_STEPS + 1;

const isSuccess = ({ kind }: Outcome): boolean => kind === "done" || kind === "continued";

/** One claim of one task, from its handler's first line to the way it leaves `running`. */
export class Attempt implements JournalHost, RunHost, StreamHost {
  readonly task: ClaimedTask;
  readonly definition: TaskDefinition;
  readonly services: AttemptServices;
  readonly batch: BatchCall<Attempt> | undefined;
  /** When the claim's reply came, and when the handler began and stopped, on the monotonic clock. */
  readonly claimedAt: number;
  startedAt: number | undefined;
  closedAt: number | undefined;
  /** How much of that time it was parked, and held no slot. */
  parkedMs = 0;
  readonly #listener: AttemptListener;
  #state: State = QUEUED;
  /** A lower bound on the store's clock minus the monotonic clock. */
  #storeOffsetMs: number;
  #context: AsyncResource | undefined;
  #parking: Parking | undefined;
  // Each of these is made when first needed, because most tasks need none.
  #cancelToken: CancelToken | undefined;
  #journal: Journal | undefined;
  #progress: Progress | undefined;
  #stream: StreamWriter | undefined;
  #dropped: DroppedSteps | undefined;
  #threwAtOnce: Set<string> | undefined;
  #nextInput: Promise<NextInput> | undefined;
  /** Ends middleware and spans, since a handler that is suspended or aborted may never return. */
  #wrapperEnd: Deferred<unknown> | undefined;

  constructor(
    task: ClaimedTask,
    definition: TaskDefinition,
    services: AttemptServices,
    listener: AttemptListener,
    now: number,
    batch?: BatchCall<Attempt>,
  ) {
    this.task = task;
    this.definition = definition;
    this.services = services;
    this.batch = batch;
    batch?.add(this);
    this.claimedAt = now;
    this.#listener = listener;
    this.#storeOffsetMs = task.startedAt - now;
  }

  get isOpen(): boolean {
    const { name } = this.#state;
    return name === "running" || name === "queued" || name === "finishing";
  }

  get cancelToken(): CancelToken {
    this.#cancelToken ??= new CancelToken();
    if (this.#state.name === "aborted") this.#cancelToken.cancel(this.#state.reason);
    return this.#cancelToken;
  }

  get journal(): Journal {
    this.#journal ??= new Journal(this, this.task.steps);
    return this.#journal;
  }

  /** The size of its input and of its steps' values. */
  get bytes(): number {
    return this.task.input.length + (this.#journal?.bytes ?? 0);
  }

  get stream(): StreamWriter {
    this.#stream ??= new StreamWriter(this);
    return this.#stream;
  }

  get openedStream(): StreamWriter | undefined {
    return this.#stream;
  }

  storeNow(): number {
    return this.services.access.clock.now() + this.#storeOffsetMs;
  }

  observeStoreTime(at: number): void {
    // Rounded up, so that adding the clock back cannot, by floating-point error, give less than `at`.
    if (at > this.storeNow()) this.#storeOffsetMs = at - this.services.access.clock.now() + 0.001;
  }

  backoffMs(failures: number): number {
    return retryDelayMs(this.definition.backoff, failures, this.services.access.random);
  }

  onThrewAtOnce(step: string): void {
    (this.#threwAtOnce ??= new Set()).add(step);
  }

  reportProgress(value: unknown): Promise<void> {
    const latest = encodeValue(value, "progress", MAX_PROGRESS_BYTES);
    if (!this.isOpen) return Promise.resolve();
    this.#progress ??= new Progress((text) =>
      this.services.recorder.progress(this.task, text).then(() => this.#tellWatchers()),
    );
    this.#progress.report(latest);
    // On SQLite the report waits for the write lock, which a transaction around this call holds.
    return insideStep.current?.holdsLocks ? Promise.resolve() : this.#progress.saved;
  }

  /**
   * The round ends when the handler awaits or returns the promise, which never resolves. So the `finally` blocks around a
   * `return` still run, and may have steps. A handler that forgets to return it continues when it returns.
   */
  continueAsNew(input: unknown): Promise<never> {
    const checked = checkNextInput(this, input).catch((error) => Promise.reject(shield(Object(error))));
    this.#nextInput = checked;
    let isAwaited = false;
    return new StepPromise<never>(this.journal.combinators, () => {
      if (isAwaited) return;
      isAwaited = true;
      checked.then(
        (next) => this.#endRound(next),
        // The handler is given the error, and may catch it and go on without a next round.
        () => (this.#nextInput = undefined),
      );
    }).follow(checked.then(never));
  }

  #endRound(next: NextInput): void {
    if (this.#state.name === "running")
      this.#finish(outcomeOfRound(this, next, this.journal, this.#stream?.roundSize ?? 0));
    else this.#onLateHandler();
  }

  // Running the handler

  /** `around` wraps the handler's call. The attempt may close long before the handler returns. */
  start(around?: (call: () => Promise<void>) => Promise<void>): void {
    if (!this.isOpen) return;
    this.#state = RUNNING;
    // The chunks of steps that were left unfinished are reset at once, whether or not those steps run again.
    if (this.task.hasStream) this.#stream = new StreamWriter(this);
    this.#context = emptyContext();
    const call = (): Promise<void> => {
      // Abort listeners run in `#context`. It must include what `around` adds, or their errors could not be traced.
      if (around) this.#context = new AsyncResource("watchbill");
      return this.#runHandler();
    };
    void this.#context.runInAsyncScope(around ? () => around(call) : call);
  }

  async #runHandler(): Promise<void> {
    const { task, definition } = this;
    try {
      const isWrapped = this.services.middleware.length > 0 || isTracing();
      let input = validate(definition.input, decodeValue(task.input), "input");
      if (input instanceof Promise) input = await input;
      // The key's function may have thrown when the key was first asked for. Asking again shows why.
      if (definition.key) keyOf(definition, input);
      let result = await (isWrapped ? this.#callWrapped(input) : this.#callHandler(input, new RunView(this)));
      if (!this.isOpen) return isWrapped ? undefined : this.#onLateHandler();
      if (this.#nextInput) return this.#endRound(await this.#nextInput);
      if (definition.output) result = await validate(definition.output, result, "result");
      this.#finish({ task, kind: "done", result: encodeValue(result, "result") });
    } catch (error) {
      if (this.isOpen) this.#finish(outcomeOfThrow(this, error, this.#journal, this.#threwAtOnce));
      // Throwing is the right answer to an abort, so it is not late. With middleware, `#callWrapped` watches the handler.
      else if (this.#state.name === "suspended" && !this.#wrapperEnd) this.#onLateHandler();
    }
  }

  #callHandler(input: unknown, run: RunView): unknown {
    return this.batch ? this.batch.join(this, input) : this.definition.handler?.(input, run);
  }

  #callWrapped(input: unknown): Promise<unknown> {
    const call = { name: this.task.name, input, run: new RunView(this) };
    const end = (this.#wrapperEnd = deferred<unknown>());
    end.promise.catch(ignore);
    const handler = async (): Promise<unknown> => {
      try {
        const result = await this.#callHandler(input, call.run);
        if (this.#state.name === "aborted") this.#onLateHandler();
        return result;
      } finally {
        if (this.#state.name === "suspended") this.#onLateHandler();
      }
    };
    return callWrapped(this.task, this.services.middleware, call, () => Promise.race([handler(), end.promise]));
  }

  #finish(outcome: Outcome): void {
    if (!this.isOpen) return this.#onLateHandler();
    if (!this.#journal || this.#journal.hasOnlySuccesses) return this.#close({ name: "ended", outcome });
    this.#state = { name: "finishing", outcome };
    this.#journal.finish();
  }

  /** The handler has returned, or begun or ended `step`, after its attempt had closed. */
  #onLateHandler(step?: string): void {
    const state = this.#state;
    if (state.name === "aborted") {
      void this.services.recorder.note(this.task, [{ kind: "refused", step }]);
      this.#listener.refused(this, step);
    } else if (state.name === "suspended" && !state.wasBusy) {
      state.wasBusy = true;
      this.#abortHandler(taskSuspended(this.task.id));
      this.services.logger.warn(
        { task: this.task.name, id: this.task.id, step },
        "A task was suspended while its handler was awaiting a promise of its own. That copy is aborted, and the task " +
          "runs again. Put the work in a `run.step`, or race waits with `run.race`, so that it is done only once.",
      );
      if (state.isStored) this.#resumeEarly(state);
    }
  }

  #resumeEarly({ atTimeout }: { readonly atTimeout: boolean }): void {
    const { store, calls } = this.services.access;
    calls
      .persistently(() => store.resumeEarly(this.task, atTimeout ? NEVER_SUSPEND : this.journal.stepsBegun))
      .catch(ignore);
  }

  // Calls from the journal

  admitStep(name: string): boolean {
    const state = this.#state;
    if (state.name === "running") return true;
    if (state.name === "finishing" || state.name === "ended") {
      if (isSuccess(state.outcome)) this.#droppedSteps.add({ name });
      return false;
    }
    this.#onLateHandler(name);
    if (state.name === "aborted") throw state.reason;
    return false;
  }

  checkMaySave(name: string): void {
    const state = this.#state;
    if (state.name !== "aborted") return;
    this.#onLateHandler(name);
    throw state.reason;
  }

  onRefused(name: string, state: TaskState | undefined): Error {
    const reason = lost(this.task.id, state ?? "cancelled");
    this.#listener.refused(this, name);
    this.abandon(reason);
    return this.#state.name === "aborted" ? this.#state.reason : reason;
  }

  onRecorded(step: StoredStep): boolean {
    this.#listener.recorded(this, step);
    const next = this.services.testHooks?.afterStep(this, step.name) ?? "continue";
    if (next === "replay") {
      this.journal.close();
      this.#journal = new Journal(this, [...this.journal.stored.values()]);
    }
    return next === "continue";
  }

  onIdle(): void {
    const state = this.#state;
    if (state.name === "finishing") {
      if (isSuccess(state.outcome)) for (const step of this.journal.droppedSteps()) this.#droppedSteps.add(step);
      this.#close({ name: "ended", outcome: state.outcome });
    } else if (state.name === "running" && !this.#isKnownBusy) {
      const plan = this.journal.planSuspension();
      if (plan && !this.#parking?.stays(plan)) this.#suspend(plan, false);
    }
  }

  onOnlyWaiting(): void {
    if (this.#state.name !== "running" || this.#isKnownBusy) return;
    this.#parking ??= new Parking(this, {
      park: () => this.#listener.park(this),
      unpark: () => this.#listener.unpark(this),
      mayStay: () => this.#listener.mayStay(),
      isCrowded: () => this.#listener.isCrowded(),
      leave: (plan) => this.#state.name === "running" && this.#suspend(plan, false),
    });
    this.#parking.park();
  }

  get isParked(): boolean {
    return this.#parking?.isParked ?? false;
  }

  whenInSlot(): Promise<void> | undefined {
    return this.#parking?.unpark();
  }

  /** Whether an earlier run was found awaiting a promise of its own at this point, so that this one keeps its slot. */
  get #isKnownBusy(): boolean {
    return this.journal.stepsBegun <= (this.task.busySteps ?? 0);
  }

  #suspend({ suspension, needsRecheck }: SuspensionPlan, atTimeout: boolean): void {
    const recheckForMs = needsRecheck ? Math.ceil(this.definition.timeoutMs) + RECHECK_MARGIN_MS : undefined;
    const outcome: Outcome = { task: this.task, kind: "suspended", ...suspension, recheckForMs };
    this.#close({ name: "suspended", outcome, atTimeout, isStored: false, wasBusy: false });
    if (atTimeout) this.#abortHandler(taskSuspended(this.task.id));
  }

  get #droppedSteps(): DroppedSteps {
    this.#dropped ??= new DroppedSteps(this.task, this.services);
    return this.#dropped;
  }

  // Closing the attempt

  timeOut(): void {
    // The handler may have been doing nothing but wait this time, and waiting never times a task out.
    const wasKeptRunning = this.#state.name === "running" && this.#isKnownBusy && this.task.busySteps !== NEVER_SUSPEND;
    const plan = wasKeptRunning ? this.journal.planSuspension() : undefined;
    if (plan) return this.#suspend(plan, true);
    const reason = timedOut(`Task ${JSON.stringify(this.task.id)}`, this.definition.timeoutMs);
    this.fail(reason, this.#journal?.activeStep);
  }

  /** Fails the attempt with an error that the handler cannot catch. `reason` becomes the reason of its signal. */
  fail(reason: WatchbillError, step?: string, error: unknown = reason): void {
    this.#close({ name: "aborted", outcome: outcomeOfFailure(this, error, step), reason });
  }

  /** The task is no longer this attempt's to finish. */
  abandon(reason: WatchbillError): void {
    this.#close({ name: "aborted", outcome: undefined, reason });
  }

  discard(): void {
    this.#close({ name: "discarded" });
  }

  #close(state: ClosedState): void {
    if (!this.isOpen) return;
    this.#state = state;
    this.closedAt = this.services.access.clock.now();
    this.#journal?.close();
    if (state.name === "aborted") this.#stream?.stop();
    this.#parking?.close();
    const reason = state.name === "aborted" ? shield(state.reason) : undefined;
    if (this.batch && reason && this.#context) this.#context.runInAsyncScope(() => this.batch?.leave(this, reason));
    else this.batch?.leave(this, reason);
    this.#listener.closed(this);
    if (state.name === "aborted") {
      this.#wrapperEnd?.reject(shield(state.reason));
      this.#abortHandler(state.reason);
    } else {
      this.#wrapperEnd?.resolve(undefined);
    }
    if (state.outcome) this.#send(state.outcome);
    else this.#listener.settled(this, undefined);
  }

  #abortHandler(reason: WatchbillError): void {
    shield(reason);
    // The signal's listeners are the handler's code, and must not see the context of whoever aborts it.
    this.#context?.runInAsyncScope(() => this.cancelToken.cancel(reason));
  }

  #send(outcome: Outcome): void {
    const pending: PendingOutcome & { outcome: Outcome } = {
      outcome,
      failInstead: (error) => (pending.outcome = outcomeOfFailure(this, error)),
      settled: (isAccepted) => {
        if (isAccepted === false) this.#listener.refused(this, undefined);
        this.#listener.settled(this, isAccepted ? pending.outcome : undefined);
        // The store announces by itself that tasks have ended, but not which.
        if (this.#stream || pending.outcome.kind !== "done") this.#tellWatchers();
        if (!isAccepted || pending.outcome !== outcome || this.#state.name !== "suspended") return;
        this.#state.isStored = true;
        if (this.#state.wasBusy) this.#resumeEarly(this.#state);
      },
    };
    const { recorder } = this.services;
    // Waits, the last progress, dropped steps and resets are stored first, so that a client that sees the outcome sees them too.
    const waits = outcome.kind === "suspended" ? this.#journal?.savePostponed() : undefined;
    if (!waits && !this.#progress && !this.#dropped && !this.#stream) recorder.finish(pending);
    else
      void Promise.all([waits, this.#progress?.saved, this.#dropped?.reported, this.#stream?.flush()]).then(() =>
        recorder.finish(pending),
      );
  }

  /** Only a task that has a stream pays for telling other processes. Their watchers of any other task poll. */
  #tellWatchers(): void {
    const { hints } = this.services.access;
    if (this.#stream) hints.publish(streamHint([this.task.seq]));
    else hints.receive(streamHint([this.task.seq]));
  }
}
