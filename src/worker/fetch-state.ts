import type { Wanted } from "../store/contract.js";
import type { TaskDefinition } from "../definitions/definition.js";

/** Only tasks shorter than this are prefetched, because only for them is a round trip a large share of the time. */
const SHORT_MS = 15;
/** How much work is prefetched for each slot, in running time. */
const PREFETCH_MS = 25;
/** The mean running time follows about this many of the latest runs. */
const RUNS_IN_MEAN = 16;
export const MAX_PREFETCH = 1000;

/** What a node believes about one task name: whether to ask the store for more, and for how many. */
export class FetchState {
  readonly definition: TaskDefinition;
  /** Tasks that no limit applies to may be waiting. */
  hasPlain = false;
  hasSuspects = false;
  /** Tasks under a key or a limit may be waiting. They need a limited claim. */
  hasLimited = false;
  /** Whether `setLimit` has given the name a limit. */
  hasOverride = false;
  /** Counts up over all names, each time that one is given tasks. The name with the lowest goes first. */
  turn = 0;
  /** When a throttle will next allow a start. */
  limitedAgainAt = Infinity;
  /** Whether a drain wants batches that are not full to start now. It is `begun` after the first claim for that. */
  flush: "wanted" | "begun" | undefined;
  /** The priority of its first waiting task at the last claim. Undefined if that may have risen since. */
  frontPriority: number | undefined;
  /** Whether its last limited claim took all that it could have, so that no key was left waiting for its turn. */
  tookAllKeys = false;
  #meanMs = SHORT_MS;
  #runs = 0;
  #prefetch = 0;
  /**
   * Whether a hint has arrived since the claim was sent. If so, an empty result does not prove that nothing is waiting.
   */
  #hinted = false;

  constructor(definition: TaskDefinition) {
    this.definition = definition;
  }

  /** Whether even its tasks without a key need a limited claim. */
  get isLimited(): boolean {
    return this.definition.limits !== undefined || this.hasOverride;
  }

  get isShort(): boolean {
    return this.#meanMs < SHORT_MS;
  }

  /** How many of its tasks are worth prefetching, if the node had no others. */
  worthPrefetching(slots: number): number {
    if (!this.isShort || this.definition.slots !== undefined) return 0;
    return Math.min(MAX_PREFETCH, Math.floor((slots * PREFETCH_MS) / this.#meanMs));
  }

  /** Whether all that the name may have waiting could be taken by a claim that only prefetches. */
  hasOnlyPrefetchable(nowMs: number): boolean {
    return this.#prefetch > 0 && !this.hasSuspects && !this.hasLimited && this.limitedAgainAt > nowMs;
  }

  /** Notes that tasks of this name may be waiting. */
  noteWork(): void {
    if (this.isLimited) this.hasLimited = true;
    else this.hasPlain = true;
    this.#hinted = true;
    this.frontPriority = undefined;
  }

  nextRequest(maxPrefetch: number, minPriority: number | undefined): Wanted {
    if (minPriority === undefined) this.#hinted = false;
    this.frontPriority = undefined;
    const { name, version } = this.definition;
    return { name, version, minPriority, prefetch: Math.min(this.#prefetch, maxPrefetch) };
  }

  /** Notes that a claim without limits found fewer tasks than it asked for. */
  noteExhausted(asked: Wanted): void {
    // Tasks of a lower priority may be left.
    if (asked.minPriority !== undefined) return;
    this.hasPlain = this.#hinted;
    this.#prefetch = 0;
  }

  /** Notes the priority at which a claim found the front of the queue, and left it as it was. */
  noteFront(priority: number): void {
    if (!this.#hinted) this.frontPriority = priority;
  }

  /** Notes that a claim filled the slots that it was for. Prefetching grows for as long as claims do. */
  noteFull(slots: number): void {
    this.#prefetch = Math.min(this.worthPrefetching(slots), 2 * this.#prefetch + slots);
  }

  /** Notes that a limited claim left slots free. */
  noteShort(): void {
    this.#prefetch = 0;
  }

  noteRun(durationMs: number): void {
    this.#runs = Math.min(this.#runs + 1, RUNS_IN_MEAN);
    this.#meanMs += (Math.min(durationMs, 100 * SHORT_MS) - this.#meanMs) / this.#runs;
  }

  /** Stops prefetching, because a prefetched task was released before it could start. */
  stopPrefetching(): void {
    this.#meanMs = Math.max(this.#meanMs, 4 * SHORT_MS);
    this.#runs = RUNS_IN_MEAN;
    this.#prefetch = 0;
  }
}
