import type { Cancel } from "../base/clock.js";
import { CRASHES_TO_SUSPECT } from "../store/contract.js";
import type { Journal } from "./journal.js";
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
/** After this long a task leaves at its next wait, so that pauses, priorities and new versions reach a loop. */
const MAX_VISIT_MS = 5000;

interface ParkingHost extends StepHost {
  readonly claimedAt: number;
  readonly journal: Pick<Journal, "stepsBegun" | "activeStep" | "review">;
}

export interface SlotKeeper {
  park(): boolean;
  unpark(): Promise<void>;
  mayStay(): boolean;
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

  get #stayMs(): number {
    return Math.min(STAY_MS.most, Math.max(STAY_MS.least, this.#host.journal.stepsBegun * STAY_MS.perStep));
  }

  park(): void {
    if (this.#parkedAt === undefined && !this.#unparking && this.#keeper.park())
      this.#parkedAt = this.#host.services.access.clock.now();
  }

  /** Gives undefined if the attempt has its slot. */
  unpark(): Promise<void> | undefined {
    if (this.#parkedAt === undefined) return this.#unparking;
    this.stop();
    this.#cancelTimer = this.#host.services.access.clock.after(this.#stayMs, () => this.#leaveForAnyNode());
    this.#unparking = this.#keeper.unpark().then(() => {
      this.#unparking = undefined;
      this.stop();
    });
    return this.#unparking;
  }

  /** Long tasks may have taken every slot during the wait, while other nodes are idle. */
  #leaveForAnyNode(): void {
    const step = this.#host.journal.activeStep;
    if (step === undefined) return;
    const suspension = { step, wakeAt: Math.floor(this.#host.storeNow()), targets: [] };
    this.#keeper.leave({ suspension, endsSoon: false, needsRecheck: false });
  }

  /** If true, the journal is asked to decide again when the stay is over. */
  stays({ suspension: { wakeAt, targets, retry }, endsSoon }: SuspensionPlan): boolean {
    const { services, claimedAt, journal } = this.#host;
    const { clock } = services.access;
    if (this.#parkedAt === undefined || retry || holdsPlace(this.#host)) return false;
    const leftMs = this.#parkedAt + this.#stayMs - clock.now();
    const mayEndInTime =
      endsSoon ||
      (targets.length > 0 && journal.stepsBegun >= MANY_STEPS) ||
      (wakeAt ?? Infinity) - this.#host.storeNow() <= leftMs;
    if (leftMs <= 0 || !mayEndInTime || this.#parkedAt - claimedAt > MAX_VISIT_MS || !this.#keeper.mayStay())
      return false;
    this.#cancelTimer ??= clock.after(Math.ceil(leftMs), () => {
      this.#cancelTimer = undefined;
      journal.review();
    });
    return true;
  }

  stop(): void {
    this.#parkedAt = undefined;
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
  }
}

/** A task that stays is still `running`. It would keep its place under a key or a limit, or as the node's one suspect. */
const holdsPlace = ({ task, definition }: StepHost): boolean =>
  definition.limits !== undefined ||
  definition.slots !== undefined ||
  task.key !== null ||
  task.crashes >= CRASHES_TO_SUSPECT;
