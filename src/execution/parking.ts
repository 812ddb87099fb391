import type { Cancel } from "../base/clock.js";
import { CRASHES_TO_SUSPECT } from "../store/contract.js";
import { type Journal, never } from "./journal.js";
import type { StepHost } from "./steps/step.js";
import type { SuspensionPlan } from "./suspension.js";

// Beginning, checking and ending a wait take round trips in which none of the handler's code runs. The attempt is parked for
// that time: it keeps its task, and gives its slot to another.
//
// A parked task also stays on its node through a short wait. That saves a suspension, a claim and a replay, and a loop would
// replay all of its earlier rounds in every round.

const STAY_MS = { least: 250, most: 1000, perStep: 1 } as const;
/** With this many steps to replay, a task stays even for an event that nothing says is near. */
const MANY_STEPS = 16;
/**
 * After this long a task leaves at its next wait, so that pauses, priorities and new versions reach a loop. On a crowded node
 * it leaves much sooner, or loops would keep every slot among themselves. The time for each step pays for its replay.
 */
const VISIT_MS = { most: 5000, crowded: { least: 50, most: 1000, perStep: 1 } } as const;

interface ParkingHost extends StepHost {
  readonly startedAt: number | undefined;
  readonly journal: Pick<Journal, "stepsBegun" | "activeStep" | "review">;
}

export interface SlotKeeper {
  park(): boolean;
  unpark(): Promise<void>;
  mayStay(): boolean;
  isCrowded(): boolean;
  /** Suspends the task. */
  leave(plan: SuspensionPlan): void;
}

/** Whether one attempt is parked, and whether it stays on its node in place of being suspended. */
export class Parking {
  readonly #host: ParkingHost;
  readonly #keeper: SlotKeeper;
  /** Undefined unless the attempt is parked. */
  #parkedAt: number | undefined;
  #unparking: Promise<void> | undefined;
  #cancelTimer: Cancel | undefined;

  constructor(host: ParkingHost, keeper: SlotKeeper) {
    this.#host = host;
    this.#keeper = keeper;
  }

  get isParked(): boolean {
    return this.#parkedAt !== undefined;
  }

  #scaledBySteps({ least, most, perStep }: Record<keyof typeof STAY_MS, number>): number {
    return Math.min(most, Math.max(least, this.#host.journal.stepsBegun * perStep));
  }

  park(): void {
    if (this.#parkedAt === undefined && !this.#unparking && this.#keeper.park())
      this.#parkedAt = this.#host.services.access.clock.now();
  }

  /** Gives undefined if the attempt has its slot. */
  unpark(): Promise<void> | undefined {
    if (this.#parkedAt === undefined) return this.#unparking;
    this.#reset();
    this.#leaveUnlessResumed();
    this.#unparking = this.#keeper.unpark().then(() => {
      this.#unparking = undefined;
      this.#reset();
    });
    return this.#unparking;
  }

  /** Long tasks may have taken every slot during the wait, while other nodes are idle. */
  #leaveUnlessResumed(): void {
    this.#cancelTimer = this.#host.services.access.clock.after(this.#scaledBySteps(STAY_MS), () => {
      const step = this.#host.journal.activeStep;
      if (step === undefined) return this.#leaveUnlessResumed();
      const suspension = { step, wakeAt: Math.floor(this.#host.storeNow()), targets: [] };
      this.#keeper.leave({ suspension, endsSoon: false, needsRecheck: false });
    });
  }

  /** If true, the journal is asked to decide again when the stay is over. */
  stays({ suspension: { wakeAt, targets, retry }, endsSoon }: SuspensionPlan): boolean {
    const { services, startedAt = 0, journal } = this.#host;
    const { clock } = services.access;
    if (this.#parkedAt === undefined || retry || holdsPlace(this.#host)) return false;
    const leftMs = this.#parkedAt + this.#scaledBySteps(STAY_MS) - clock.now();
    const mayEndInTime =
      endsSoon ||
      (targets.length > 0 && journal.stepsBegun >= MANY_STEPS) ||
      (wakeAt ?? Infinity) - this.#host.storeNow() <= leftMs;
    const visitMs = this.#keeper.isCrowded() ? this.#scaledBySteps(VISIT_MS.crowded) : VISIT_MS.most;
    if (leftMs <= 0 || !mayEndInTime || this.#parkedAt - startedAt > visitMs || !this.#keeper.mayStay()) return false;
    this.#cancelTimer ??= clock.after(Math.ceil(leftMs), () => {
      this.#cancelTimer = undefined;
      journal.review();
    });
    return true;
  }

  /** The attempt has closed. If it was parked, its handler gets no slot again, and so is left where it is. */
  close(): void {
    if (this.isParked) this.#unparking = never();
    this.#reset();
  }

  #reset(): void {
    this.#parkedAt = undefined;
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
  }
}

/** A task that stays is still `running`. It would keep its place under a key or a limit, or as the node's one suspect. */
const holdsPlace = ({ task, definition, services }: StepHost): boolean =>
  services.knowledgeOf(task.name)?.isLimited === true ||
  definition.slots !== undefined ||
  task.key !== null ||
  task.crashes >= CRASHES_TO_SUSPECT;
