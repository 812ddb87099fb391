import { BadJson, itemsOfArray, parseSpan } from "../base/json-text.js";
import { ANY, type Tuple } from "./tuple.js";

// Tuples and patterns as people type them, in the CLI and in the dashboard: a JSON array, with a bare `*` for any value.

/** `ANY` is accepted as the wildcard too. Throws `BadJson`. */
export function parseTupleText(given: string): unknown[] {
  const text = given.trim();
  if (!text.startsWith("[")) throw new BadJson("A tuple or a pattern is a JSON array.", 0);
  return Array.from(itemsOfArray(text, 0), (span) =>
    ["*", "ANY"].includes(text.slice(span.start, span.end)) ? ANY : parseSpan(text, span),
  );
}

export function formatPattern(pattern: Tuple, format: (value: unknown) => string): string {
  return `[${pattern.map((value) => (value === ANY ? "*" : format(value))).join(", ")}]`;
}
