import { EarliestTimer } from "../base/earliest-timer.js";
import type { Suspension } from "../store/contract.js";
import type { Journal } from "./journal.js";
import type { StepHost } from "./steps/step.js";

// Beginning, checking and ending a wait take round trips in which none of the handler's code runs. The attempt is parked for
// that time: it keeps its task, and gives its slot to another.
//
// A parked task with many steps also stays on its node through a short wait. If it were suspended each time, a loop would
// replay all of its earlier rounds in every round.

const MIN_STEPS_TO_STAY = 16;
const STAY_MS_PER_STEP = 1;
const MAX_STAY_MS = 1000;
/** After this long a task leaves at its next wait, so that pauses, priorities and new versions reach a loop. */
const MAX_VISIT_MS = 5000;

export interface SlotKeeper {
  park(): boolean;
  unpark(): Promise<void>;
  mayStay(): boolean;
}

/** Whether one attempt is parked, and whether it stays on its node in place of being suspended. */
export class Parking {
  readonly #host: StepHost & { readonly claimedAt: number };
  readonly #keeper: SlotKeeper;
  /** Undefined unless the attempt is parked. */
  #parkedAt: number | undefined;
  #unparking: Promise<void> | undefined;
  #timer: EarliestTimer | undefined;

  constructor(host: StepHost & { readonly claimedAt: number }, keeper: SlotKeeper) {
    this.#host = host;
    this.#keeper = keeper;
  }

  park(): void {
    if (this.#parkedAt === undefined && !this.#unparking && this.#keeper.park())
      this.#parkedAt = this.#host.services.access.clock.now();
  }

  /** Gives undefined if the attempt has its slot. */
  unpark(): Promise<void> | undefined {
    if (this.#parkedAt === undefined) return this.#unparking;
    this.stop();
    this.#unparking = this.#keeper.unpark().then(() => {
      this.#unparking = undefined;
    });
    return this.#unparking;
  }

  /** If true, the journal is asked to decide again when the stay is over. */
  stays({ wakeAt, targets, retry }: Suspension, journal: Pick<Journal, "stepsBegun" | "review">): boolean {
    const { task, definition, services, claimedAt } = this.#host;
    const { clock } = services.access;
    // A task that stays is still `running`, and would keep its place under a key or a limit.
    const holdsPlace = definition.limits !== undefined || definition.slots !== undefined || task.key !== null;
    if (this.#parkedAt === undefined || retry || holdsPlace || journal.stepsBegun < MIN_STEPS_TO_STAY) return false;
    const until = this.#parkedAt + Math.min(MAX_STAY_MS, journal.stepsBegun * STAY_MS_PER_STEP);
    const leftMs = until - clock.now();
    const mayEndInTime = targets.length > 0 || (wakeAt ?? Infinity) - this.#host.storeNow() <= leftMs;
    if (leftMs <= 0 || !mayEndInTime || this.#parkedAt - claimedAt > MAX_VISIT_MS || !this.#keeper.mayStay())
      return false;
    (this.#timer ??= new EarliestTimer(clock, () => journal.review())).fireBy(until);
    return true;
  }

  stop(): void {
    this.#parkedAt = undefined;
    this.#timer?.cancel();
  }
}
