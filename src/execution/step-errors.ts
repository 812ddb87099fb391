import { WatchbillError } from "../base/errors.js";
import type { StepKind } from "../store/contract.js";

// The ways in which a handler can misuse its steps.

export const MAX_STEPS = 10_000;
export const WARN_AT_STEPS = MAX_STEPS / 2;
export const FEWER_STEPS =
  "End a long loop with `return run.continueAsNew(input)`, or spread the work over child tasks with `run.spawnMany`.";

export function duplicateStep(name: string): WatchbillError {
  return new WatchbillError("DUPLICATE_STEP", {
    message: `The step name ${JSON.stringify(name)} was used twice in one run.`,
    remedy: "Give each step its own name. In a loop, put the item's id into it.",
    details: { step: name },
  });
}

export function nestedStep(name: string, outer: string): WatchbillError {
  return new WatchbillError("NESTED_STEP", {
    message: `Step ${JSON.stringify(name)} was begun inside step ${JSON.stringify(outer)}.`,
    remedy: "Call steps from the handler itself, or from plain functions that it calls.",
    details: { step: name, outer },
  });
}

export function stepMismatch(name: string, recorded: StepKind, asked: StepKind): WatchbillError {
  return new WatchbillError("STEP_MISMATCH", {
    message: `Step ${JSON.stringify(name)} was recorded by \`run.${recorded}\`, but the code now calls \`run.${asked}\` for it.`,
    remedy: "Give the changed step a new name, or keep the old code for this `run.version`. Then retry the task.",
    details: { step: name },
  });
}

export function tooManySteps(): WatchbillError {
  return new WatchbillError("VALUE_TOO_LARGE", {
    message: `A task can have at most ${MAX_STEPS} steps.`,
    remedy: FEWER_STEPS,
  });
}
