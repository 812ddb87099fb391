import type { StandardSchemaV1 } from "@standard-schema/spec";
import { invalidOption, label } from "../base/options.js";
import { schemaOption } from "./validate.js";

/** A kind of message, as `message()` returns it. Senders pass `Sent`, and `Received` is what the schema makes of it. */
export interface Message<Sent = unknown, Received = Sent> {
  readonly name: string;
  readonly schema: StandardSchemaV1 | undefined;
  /** Only for type inference. It is never set. */
  readonly types?: { readonly sent: Sent; readonly received: Received };
}

/**
 * Defines a kind of message, for `client.send` and `run.receive`. A schema checks it at both ends.
 *
 * @throws `INVALID_OPTION` for a bad name or schema.
 * @example
 * ```ts
 * import { message } from "watchbill";
 * import { z } from "zod";
 *
 * const approval = message("approval", z.object({ ok: z.boolean() }));
 * const note = message<string>("note");
 * ```
 */
export function message<Sent = unknown, Received = Sent>(
  name: string,
  schema?: StandardSchemaV1<Sent, Received>,
): Message<Sent, Received> {
  return Object.freeze({ name: label("name", name), schema: schemaOption("schema", schema) });
}

/** Checks what was passed as a message's kind. A bare name stands for a kind with no schema. */
export function toMessage(given: Message | string): Message {
  if (typeof given === "string") return message(label("message", given));
  if (typeof given === "object" && given !== null && "schema" in given) return message(given.name, given.schema);
  throw invalidOption("message", given, "what `message()` returned, or its name");
}
