import type { Cancel } from "../base/clock.js";
import { WatchbillError } from "../base/errors.js";
import { label } from "../base/options.js";
import { Scope } from "../base/scope.js";
import { decodeStored } from "../base/values.js";
import type { StepKind, StepRecord, StoredStep, Wait } from "../store/contract.js";
import type { Refusal } from "../store/operations/steps.js";
import type { Attempt } from "./attempt.js";
import { type ErrorData, StepError } from "./errors.js";
import { lost } from "./reasons.js";
import { type Ticket, Turnstile } from "./turnstile.js";

const MAX_STEPS = 10_000;

/** What a step cannot go on without. */
export interface Block {
  readonly blocked: true;
  readonly wakeAt: number | null;
  readonly wait?: Wait;
  readonly retry?: { readonly error: string | undefined };
}

export type Entry = Pick<StepRecord, "status" | "value"> &
  Partial<Pick<StepRecord, "failures" | "wakeInMs" | "writes">>;

/** One step of one attempt, as the code that carries it out sees it. */
export interface Step {
  readonly name: string;
  /** What the store has of it so far. */
  readonly stored: StoredStep | undefined;
  /** Makes the record of `entry`, which takes the next position. */
  stamp(entry: Entry): StepRecord;
  /** Throws if the attempt is over, or turns out to be. */
  save<Saved extends StoredStep | undefined>(send: () => Promise<Saved | Refusal>): Promise<Saved>;
}

/** Takes a step as far as it can go for now. */
export type Advance = (step: Step) => Promise<StoredStep | Block>;

/** The step whose function the calling code is in. */
export const insideStep = new Scope<{ readonly attempt: Attempt; readonly name: string; readonly holdsLocks?: true }>();

const isFinal = (step: Pick<StoredStep, "status"> | undefined): boolean =>
  step?.status === "done" || step?.status === "failed";
/** A handler that is not to go on is left waiting, for the garbage collector. An error would land in its `catch`. */
export const never = (): Promise<never> => new Promise(() => {});

/** An attempt's steps: which are recorded, which are under way, and whether all that is left is to wait. */
export class Journal {
  readonly #attempt: Attempt;
  readonly #stored: Map<string, StoredStep>;
  readonly #turnstile: Turnstile;
  /** Each step that was begun, and how much the handler had been told by then. */
  readonly #named = new Map<string, number>();
  /** The step that last began to take each pattern. */
  readonly #takers = new Map<string, string>();
  readonly #active = new Set<string>();
  readonly #blocked = new Map<string, Block & { readonly cancel: Cancel | undefined }>();
  #nextPosition: number;
  /** How many outcomes the handler has been told. */
  #told = 0;

  constructor(attempt: Attempt) {
    const { steps } = attempt.task;
    this.#attempt = attempt;
    this.#stored = new Map(steps.map((step) => [step.name, step]));
    this.#turnstile = new Turnstile(attempt.parts.access.clock);
    this.#nextPosition = steps.reduce((next, { position }) => Math.max(next, position + 1), 0);
  }

  /** A step that is under way, if there is one. */
  get activeStep(): string | undefined {
    return this.#active.values().next().value;
  }

  get blocks(): [string, Block][] {
    return [...this.#blocked];
  }

  /** Whether the handler was told something after it began a wait. It may then have moved on, as from a race. */
  get mayHaveMovedOn(): boolean {
    return [...this.#blocked.keys()].some((name) => this.#mayBeLeftBehind(name));
  }

  #mayBeLeftBehind(name: string): boolean {
    return (this.#blocked.has(name) || this.#active.has(name)) && (this.#named.get(name) as number) < this.#told;
  }

  /** A take that lost a race is still live, and would swallow the tuple that this one is waiting for. */
  beginTake(name: string, pattern: string): void {
    const rival = this.#takers.get(pattern);
    if (rival !== undefined && this.#mayBeLeftBehind(rival)) throw rivalTake(name, rival);
    this.#takers.set(pattern, name);
  }

  /** Gives the step's value: the recorded one, or else what its `Advance` comes to. */
  async perform(name: string, kind: StepKind, prepare: () => Advance): Promise<unknown> {
    if (!this.#attempt.mayBeginStep(name)) return never();
    const advance = prepare();
    this.#admit(name);
    const stored = this.#stored.get(name);
    if (stored && stored.kind !== kind) {
      this.#attempt.die(mismatch(name, stored.kind, kind), name);
      return never();
    }
    const isReplay = isFinal(stored);
    let ticket = stored && isReplay ? this.#turnstile.reserve(stored.position) : undefined;
    const dropTicket = (): void => {
      if (ticket) this.#turnstile.giveUp(ticket);
      ticket = undefined;
    };
    const step = {
      name,
      stored,
      stamp: ({ status, value, failures = 0, wakeInMs, writes }: Entry): StepRecord => {
        dropTicket();
        const position = this.#nextPosition++;
        if (isFinal({ status })) ticket = this.#turnstile.reserve(position);
        const { task } = this.#attempt;
        const isFirstAndLast = isFinal({ status }) && !this.#stored.has(name);
        return { task, name, kind, status, value, failures, position, wakeInMs, writes, isFirstAndLast };
      },
      save: (send) => this.#save(name, send),
    } satisfies Step;

    this.#active.add(name);
    try {
      while (!isFinal(step.stored)) {
        const next = await advance(step);
        if ("blocked" in next || !isFinal(next)) dropTicket();
        if ("blocked" in next) await this.#block(name, next);
        else this.#stored.set(name, (step.stored = next));
      }
      const turn = ticket && this.#turnstile.wait(ticket as Ticket, isReplay);
      ticket = undefined;
      if (turn) await turn;
    } finally {
      dropTicket();
      this.#told++;
      this.#rest(name);
    }
    const { status, value } = step.stored as StoredStep;
    if (!isReplay && !this.#attempt.goesOnAfter(name)) return never();
    const decoded = decodeStored(value);
    if (status === "failed") throw new StepError(name, decoded as ErrorData);
    return decoded;
  }

  #admit(name: string): void {
    label("step name", name);
    const outer = insideStep.current;
    if (outer?.attempt === this.#attempt) throw nested(name, outer.name);
    if (this.#named.has(name)) throw duplicate(name);
    if (this.#named.size === MAX_STEPS) throw tooManySteps();
    this.#named.set(name, this.#told);
  }

  async #save<Saved extends StoredStep | undefined>(
    name: string,
    send: () => Promise<Saved | Refusal>,
  ): Promise<Saved> {
    const attempt = this.#attempt;
    attempt.refuseIfAbandoned(name);
    const saved = await send();
    if (saved === undefined || !("refused" in saved)) return saved;
    attempt.wasRefused(name);
    throw attempt.abandon(lost(attempt.task.id, saved.state));
  }

  /** Resolves only if the time comes while the attempt is still open. Otherwise a later attempt takes the step up. */
  #block(name: string, block: Block): Promise<void> {
    const attempt = this.#attempt;
    return new Promise((resolve) => {
      const due = (): void => {
        // With nothing else going on, a retry is a new attempt, and shows as one in the history.
        if (block.retry && this.#active.size === 0) return attempt.suspend();
        this.#blocked.delete(name);
        this.#active.add(name);
        resolve();
      };
      const waitMs = block.wakeAt === null || !attempt.isOpen ? undefined : block.wakeAt - attempt.storeNow();
      const cancel = waitMs === undefined ? undefined : attempt.parts.access.clock.after(waitMs, due);
      this.#blocked.set(name, { ...block, cancel });
      this.#rest(name);
    });
  }

  #rest(name: string): void {
    this.#active.delete(name);
    if (this.#active.size === 0) this.#attempt.stepsAtRest(this.#blocked.size > 0);
  }

  /** Lets a test kit run the handler again from its top. No step may be under way. */
  rewind(): void {
    this.close();
    this.#named.clear();
    this.#blocked.clear();
  }

  close(): void {
    for (const { cancel } of this.#blocked.values()) cancel?.();
  }
}

function duplicate(name: string): WatchbillError {
  return new WatchbillError("DUPLICATE_STEP", {
    message: `The step name ${JSON.stringify(name)} was used twice in one run.`,
    remedy: "Give each step its own name. In a loop, put the item's id into it.",
    details: { step: name },
  });
}

function nested(name: string, outer: string): WatchbillError {
  return new WatchbillError("NESTED_STEP", {
    message: `Step ${JSON.stringify(name)} was begun inside step ${JSON.stringify(outer)}.`,
    remedy: "Call steps from the handler itself, or from plain functions that it calls.",
    details: { step: name, outer },
  });
}

function rivalTake(name: string, rival: string): WatchbillError {
  return new WatchbillError("DUPLICATE_STEP", {
    message: `Step ${JSON.stringify(name)} would take the same tuples as step ${JSON.stringify(rival)}, which is still waiting.`,
    remedy: "Give `run.waitFor` a `timeout`, instead of racing it with something else.",
    details: { step: name, rival },
  });
}

function mismatch(name: string, recorded: StepKind, asked: StepKind): WatchbillError {
  return new WatchbillError("STEP_MISMATCH", {
    message: `Step ${JSON.stringify(name)} was recorded by \`run.${recorded}\`, but the code now calls \`run.${asked}\` for it.`,
    remedy: "Give the changed step a new name, or keep the old code for this `run.version`. Then retry the task.",
    details: { step: name },
  });
}

function tooManySteps(): WatchbillError {
  return new WatchbillError("VALUE_TOO_LARGE", {
    message: `A task can have at most ${MAX_STEPS} steps.`,
    remedy: "Spread the work over child tasks with `run.spawnMany`.",
  });
}
