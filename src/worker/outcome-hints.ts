import type { Scheduler } from "../maintenance/scheduler.js";
import type { Hints } from "../store/hints.js";
import type { Claimer } from "./claimer.js";
import type { SlotsObserver } from "./slots.js";
import type { Successors } from "./successors.js";

/** Announces the work that an attempt's end may have unblocked, so that it need not wait for the next poll. */
export function outcomeHints(
  hints: Hints,
  scheduler: Pick<Scheduler, "wakeForTimers">,
  claimer: Pick<Claimer, "fetchStateOf">,
  successors: Pick<Successors, "hadSuccessor">,
): SlotsObserver {
  return {
    settled({ task, definition }, outcome) {
      // The task may have freed capacity under a limit or a key. Any node may claim next.
      if ((task.key !== null || claimer.fetchStateOf(task.name).isLimited) && !successors.hadSuccessor(task))
        hints.publish({ kind: "work", name: task.name });
      if (definition.limits?.shared) hints.publish({ kind: "limit", name: definition.limits.shared.name });
      // The task's retry or sleep may now be the next timer due, or its tuple may be there already.
      if (outcome && outcome.kind !== "done" && outcome.kind !== "reset" && outcome.kind !== "continued")
        scheduler.wakeForTimers();
    },
  };
}
