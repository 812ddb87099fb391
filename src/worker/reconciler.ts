import type { WakeableLoop } from "../base/wakeable-loop.js";
import type { StoreAccess } from "../store/access.js";
import type { Slots } from "./slots.js";

const INTERVAL_MS = { busy: 1000, idle: 10_000, hinted: 100 } as const;
/** For this long after a claim has failed, it may still arrive and commit. */
const LATE_CLAIM_MS = 30_000;

/**
 * Decides when the node compares its tasks with the store's view of them. That is done in the claimer's loop, because a task
 * that the node does not know of may be released only while no claim is in flight.
 */
export class Reconciler {
  readonly #access: StoreAccess;
  readonly #slots: Slots;
  readonly #loop: WakeableLoop;
  readonly #claimsOutsideLoop = { begun: 0, ended: 0 };
  #mustRelease = false;
  #reconciledAt = 0;
  #dueAt = Infinity;
  /** Looking for claims that the node does not know of takes a scan, so it is done less often than checking those it does. */
  #fullDueAt = 0;
  #failedAt = -Infinity;

  constructor(access: StoreAccess, slots: Slots, loop: WakeableLoop) {
    this.#access = access;
    this.#slots = slots;
    this.#loop = loop;
    access.hints.on(({ kind }) => {
      if (slots.held === 0) return;
      // On SQLite, a cancel by another process shows only as a `changed` hint.
      if (kind === "changed") this.#reconcileBy(this.#reconciledAt + INTERVAL_MS.hinted);
      if (kind === "cancel") this.#reconcileBy(0);
    });
  }

  /** False while there may be tasks to release. */
  get allowsClaimsOutsideLoop(): boolean {
    return !this.#mustRelease && !this.#slots.hasUnreleased && !this.#mayHaveLateClaim;
  }

  get #mayHaveLateClaim(): boolean {
    return this.#access.clock.now() < this.#failedAt + LATE_CLAIM_MS;
  }

  /** `claim` must have handed its tasks to the slots by the time it resolves. */
  async claimOutsideLoop<Result>(claim: () => Promise<Result>): Promise<Result> {
    this.#claimsOutsideLoop.begun++;
    try {
      return await claim();
    } catch (error) {
      this.noteFailedClaim();
      throw error;
    } finally {
      this.#claimsOutsideLoop.ended++;
      if (this.#mustRelease) this.#loop.wake();
    }
  }

  /** The claim may have committed despite its error. Reconciling releases whatever it took. */
  noteFailedClaim(): void {
    this.#dueAt = this.#fullDueAt = 0;
    this.#failedAt = this.#access.clock.now();
  }

  releaseUnknown(): void {
    this.#mustRelease = true;
    this.#reconcileBy(0);
  }

  async reconcileIfDue(owner: string): Promise<void> {
    const { clock } = this.#access;
    this.#mustRelease ||= this.#slots.hasUnreleased;
    const { begun, ended } = this.#claimsOutsideLoop;
    const releases = this.#mustRelease && begun === ended;
    if (!releases && this.#dueAt > clock.now()) return;
    this.#dueAt = Infinity;
    const isFull = releases || this.#fullDueAt <= clock.now();
    await this.#slots.reconcile(owner, isFull, () => this.#claimsOutsideLoop.begun === ended);
    if (releases) this.#mustRelease = false;
    this.#reconciledAt = clock.now();
    if (isFull) this.#fullDueAt = this.#reconciledAt + INTERVAL_MS[this.#mayHaveLateClaim ? "busy" : "idle"];
  }

  /** Call at the end of each round of the loop. */
  scheduleNext(): void {
    this.#reconcileBy(Math.min(this.#dueAt, this.#reconciledAt + INTERVAL_MS[this.#slots.held > 0 ? "busy" : "idle"]));
  }

  #reconcileBy(atMs: number): void {
    this.#dueAt = Math.min(this.#dueAt, atMs);
    this.#loop.wakeIn(atMs - this.#access.clock.now());
  }
}
