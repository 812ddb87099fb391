import { inspect } from "node:util";
import { shorten } from "../../base/shorten.js";
import { decodeValue, encodeValue } from "../../base/values.js";
import { decodeAwaited } from "../../client/obstacle.js";
import type { ErrorData } from "../../definitions/error-data.js";
import { formatPattern } from "../../definitions/tuple-text.js";
import type { Awaited, ErrorView, Excerpt } from "./types.js";

// Users' values as text. They are formatted with `inspect`, because JSON would lose a Date, a BigInt or a Map.

const LENGTHS = { block: 20_000, line: 300 } as const;
const WHOLE = { depth: null, maxArrayLength: null, maxStringLength: null } as const;
/** A value that is stored in more characters than this is not decoded for its excerpt. */
const MAX_DECODED = 50_000;

export const showWhole = (encoded: string): string => inspect(decodeValue(encoded), { ...WHOLE, breakLength: 100 });

export const showOnOneLine = (value: unknown): string =>
  inspect(value, { ...WHOLE, breakLength: Infinity, compact: true });

const excerpt = (text: string, length: number): Excerpt => ({
  text: shorten(text, length),
  isCut: text.length > length,
});

export function blockExcerpt(encoded: string): Excerpt {
  if (encoded.length > MAX_DECODED) return excerpt(encoded, LENGTHS.block);
  return excerpt(inspect(decodeValue(encoded), { ...WHOLE, breakLength: 42 }), LENGTHS.block);
}

/** If only the start of the value was loaded, that is shown as it is stored. */
export function lineExcerpt(encoded: string, isWhole: boolean): Excerpt {
  return excerpt(isWhole ? showOnOneLine(decodeValue(encoded)) : encoded, LENGTHS.line);
}

export function errorLine({ name, code, message }: ErrorData): string {
  return shorten(`${name}${code === undefined ? "" : ` [${code}]`}: ${message}`, LENGTHS.line);
}

export function toErrorView({ name, message, code, stack, step, cause, ...own }: ErrorData): ErrorView {
  const fields = Object.entries(own).map(([field, value]) => [field, showOnOneLine(value)] as const);
  return { name, message, code, stack, step, fields, cause: cause && toErrorView(cause) };
}

/** What a waiting step waits for. Its pattern can be edited into the tuple that answers it. */
export function toAwaited(stepValue: string): Awaited {
  const awaited = decodeAwaited(stepValue);
  if ("message" in awaited) return awaited;
  const { space, pattern } = awaited;
  return { space, pattern: pattern && formatPattern(pattern, (value) => encodeValue(value, "pattern")) };
}
