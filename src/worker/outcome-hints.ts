import type { Scheduler } from "../maintenance/scheduler.js";
import type { Hints } from "../store/hints.js";
import type { SlotsObserver } from "./slots.js";

/** Announces the work that an attempt's end may have unblocked, so that it need not wait for the next poll. */
export function outcomeHints(hints: Hints, scheduler: Pick<Scheduler, "wake">): SlotsObserver {
  return {
    settled({ task, definition }, outcome) {
      // The task may have freed capacity under a limit or a key. Any node may claim next.
      if (definition.limits || task.key !== null) hints.publish({ kind: "work", name: task.name });
      // The task's retry or sleep may now be the next timer due, or its tuple may be there already.
      if (outcome && outcome.kind !== "done" && outcome.kind !== "reset" && outcome.kind !== "continued")
        scheduler.wake();
    },
  };
}
