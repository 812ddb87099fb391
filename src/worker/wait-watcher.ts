import type { Unsubscribe } from "../base/emitter.js";
import type { Attempt } from "../execution/attempt.js";
import type { WaitWatcher } from "../execution/services.js";
import type { StoreAccess } from "../store/access.js";
import type { ClaimedTask, Outcome } from "../store/contract.js";
import { PollRounds } from "../store/retrying/poll-rounds.js";
import type { SlotsObserver } from "./slots.js";

/** An attempt's check costs several times as much as a client's, and a busy node has hundreds of attempts that wait. */
const GAP_MS_PER_ATTEMPT = 0.25;

/** Tells the attempts that wait on this node when to check the store again. */
export class NodeWaitWatcher implements WaitWatcher, SlotsObserver {
  readonly #rounds: PollRounds;
  readonly #bySeq = new Map<number, () => void>();

  constructor({ clock, hints }: StoreAccess) {
    this.#rounds = new PollRounds(clock, hints, GAP_MS_PER_ATTEMPT);
  }

  watch({ seq }: ClaimedTask, onCheckDue: () => void): Unsubscribe {
    this.#bySeq.set(seq, onCheckDue);
    this.#rounds.noteArrival();
    const unsubscribe = this.#rounds.subscribe(onCheckDue);
    return () => {
      unsubscribe();
      if (this.#bySeq.get(seq) === onCheckDue) this.#bySeq.delete(seq);
    };
  }

  /** A parent need not wait for the next round to hear of a child that ran on its own node. */
  settled({ task }: Attempt, outcome: Outcome | undefined): void {
    if (task.parent !== null && outcome) this.#bySeq.get(task.parent)?.();
  }
}
