import { encodeValue } from "../base/values.js";
import { keyOf } from "../definitions/definition.js";
import { validate } from "../definitions/validate.js";
import type { NextRound, Outcome } from "../store/contract.js";
import type { Journal } from "./journal.js";
import { nestedStep } from "./step-errors.js";
import { insideStep, type StepHost } from "./steps/step.js";

export type NextInput = Omit<NextRound, "bytes">;

/** What deleting a step costs the store, besides its value. */
const BYTES_PER_STEP = 400;
/** An outcome of this size is the last of its batch. A larger figure would only keep the node from starting tasks. */
const FULL_BATCH_BYTES = 4_000_000;

/** Checks the input of `run.continueAsNew`, as `enqueue` would. */
export async function checkNextInput(host: StepHost, given: unknown): Promise<NextInput> {
  const { definition } = host;
  const outer = insideStep.current;
  if (outer?.host === host) throw nestedStep("continueAsNew", outer.name);
  const input = encodeValue(given, "input");
  const parsed = await validate(definition.input, given, "input");
  return { input, key: definition.key ? keyOf(definition, parsed) : null, version: definition.version };
}

/** `otherBytes` is the size of what else the round leaves to be deleted. */
export function outcomeOfRound({ task }: StepHost, next: NextInput, journal: Journal, otherBytes: number): Outcome {
  let bytes = next.input.length + otherBytes;
  for (const { value } of journal.stored.values()) bytes += BYTES_PER_STEP + (value?.length ?? 0);
  return { task, kind: "continued", ...next, bytes: Math.min(bytes, FULL_BATCH_BYTES) };
}
