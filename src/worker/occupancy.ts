import type { Clock } from "../base/clock.js";
import type { TaskDefinition } from "../definitions/definition.js";
import type { Attempt } from "../execution/attempt.js";

/** A parked attempt keeps its handler and steps in memory, so their number follows the node's slots. */
const PARKED_PER_SLOT = { crowded: 8, most: 128 } as const;
/** Past one for each slot, no more are parked while their inputs and steps come to this much. */
const MAX_PARKED_BYTES = 16_000_000;

/** The tasks of a batch have one slot together. */
const holderOf = (attempt: Attempt): object => attempt.batch ?? attempt;

/** Keeps track of who has a node's slots. */
export class Occupancy {
  readonly #slots: number;
  readonly #clock: Clock;
  readonly #holders = new Set<object>();
  /** For the tasks that have a `slots` option: those that have been claimed and have not closed. */
  readonly #holdersByTask = new Map<TaskDefinition, Set<object>>();
  readonly #parked = new Map<Attempt, { readonly since: number; readonly bytes: number }>();
  #parkedBytes = 0;
  /** The parked attempts that want a slot again, oldest first. */
  readonly #resuming = new Map<Attempt, () => void>();

  constructor(slots: number, clock: Clock) {
    this.#slots = slots;
    this.#clock = clock;
  }

  get occupied(): number {
    return this.#holders.size;
  }

  get parked(): number {
    return this.#parked.size;
  }

  get resuming(): number {
    return this.#resuming.size;
  }

  get isCrowded(): boolean {
    return this.#resuming.size > 0 || this.#parked.size > PARKED_PER_SLOT.crowded * this.#slots;
  }

  /** The slots that nobody has, and that no parked attempt is waiting for. It may be negative. */
  get vacant(): number {
    return this.#slots - this.#holders.size - this.#resuming.size;
  }

  allowedFor(definition: TaskDefinition): number {
    return (definition.slots ?? Infinity) - (this.#holdersByTask.get(definition)?.size ?? 0);
  }

  admit(attempt: Attempt): void {
    const { definition } = attempt;
    if (definition.slots === undefined) return;
    this.#holdersByTask.set(definition, (this.#holdersByTask.get(definition) ?? new Set()).add(holderOf(attempt)));
  }

  hasSlotFor({ batch }: Attempt): boolean {
    return batch !== undefined && this.#holders.has(batch);
  }

  occupy(attempt: Attempt): void {
    this.#holders.add(holderOf(attempt));
  }

  /** Gives false if too many are parked already. */
  park(attempt: Attempt): boolean {
    const perSlot = this.#parkedBytes < MAX_PARKED_BYTES ? PARKED_PER_SLOT.most : 1;
    if (this.#parked.size >= perSlot * this.#slots) return false;
    const { bytes } = attempt;
    this.#holders.delete(attempt);
    this.#parked.set(attempt, { since: this.#clock.now(), bytes });
    this.#parkedBytes += bytes;
    return true;
  }

  unpark(attempt: Attempt): Promise<void> {
    return new Promise((resume) => this.#resuming.set(attempt, resume));
  }

  /** Gives a slot to the parked attempt that has wanted one longest, if there is both. */
  resumeNext(): Attempt | undefined {
    if (this.#resuming.size === 0 || this.#holders.size >= this.#slots) return undefined;
    const attempt = this.#resuming.keys().next().value as Attempt;
    this.#endParking(attempt);
    this.#holders.add(attempt);
    return attempt;
  }

  remove(attempt: Attempt): void {
    if (this.#parked.size > 0) this.#endParking(attempt);
    if (attempt.batch && !attempt.batch.isOver) return;
    this.#holders.delete(holderOf(attempt));
    this.#holdersByTask.get(attempt.definition)?.delete(holderOf(attempt));
  }

  #endParking(attempt: Attempt): void {
    const parked = this.#parked.get(attempt);
    if (!parked) return;
    attempt.parkedMs += this.#clock.now() - parked.since;
    this.#parkedBytes -= parked.bytes;
    this.#resuming.get(attempt)?.();
    this.#parked.delete(attempt);
    this.#resuming.delete(attempt);
  }
}
