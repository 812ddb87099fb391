import { invalidOption, label } from "../../base/options.js";
import { MAX_KEY_BYTES } from "../protocols/limits.js";

const RESERVED_PREFIX = "watchbill:";

/** Whether a topic or a state key is reserved for Watchbill's internal use. */
export const isReserved = (name: string): boolean => name.startsWith(RESERVED_PREFIX);

/** Validates a name, key or topic. Its size is limited so that it fits in a datagram. */
export function shortLabel(option: string, value: unknown, maxBytes: number): string {
  const text = label(option, value);
  if (Buffer.byteLength(text) > maxBytes) throw invalidOption(option, value, `text of at most ${maxBytes} bytes`);
  return text;
}

/** Validates a state key or a topic that is about to be written. */
export function checkWritable(what: "key" | "topic", name: string, mayWriteReserved: boolean): void {
  shortLabel(what, name, MAX_KEY_BYTES);
  if (!isReserved(name) || mayWriteReserved) return;
  throw invalidOption(what, name, `a ${what} that does not begin with "${RESERVED_PREFIX}", which is Watchbill's own`);
}
