import type { StandardSchemaV1 } from "@standard-schema/spec";
import { validate } from "../../definitions/validate.js";
import type { StepHost } from "./step.js";

/** An asynchronous schema may take any time, so its task takes a slot again, and its `timeout` runs. */
export function validateForWait(
  host: StepHost,
  schema: StandardSchemaV1,
  value: unknown,
  what: "tuple" | "message",
): unknown {
  const result = validate(schema, value, what);
  if (result instanceof Promise) void host.whenInSlot();
  return result;
}
