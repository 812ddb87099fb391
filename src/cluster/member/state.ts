import { WatchbillError } from "../../base/errors.js";
import { encodeValue } from "../../base/values.js";
import { MAX_STATE_KEYS, MAX_STATE_VALUE_BYTES } from "../protocols/limits.js";
import { isReserved } from "./names.js";

/** Sets a key in `state`, which holds encoded values, within the limits on a member's state. Returns the encoded value. */
export function setEncoded(state: Map<string, string>, key: string, value: unknown): string | undefined {
  if (value === undefined) return void state.delete(key);
  const text = encodeValue(value, `state[${JSON.stringify(key)}]`, MAX_STATE_VALUE_BYTES);
  const isNew = !state.has(key) && !isReserved(key);
  if (isNew && [...state.keys()].filter((other) => !isReserved(other)).length >= MAX_STATE_KEYS) {
    throw new WatchbillError("VALUE_TOO_LARGE", {
      message: `This member's state already has ${MAX_STATE_KEYS} keys, so ${JSON.stringify(key)} was not set.`,
      remedy: "Remove a key by setting it to undefined, or keep such data in a store.",
    });
  }
  state.set(key, text);
  return text;
}
