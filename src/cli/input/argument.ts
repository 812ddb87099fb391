import { ANY } from "../../space/tuple.js";
import { usageError } from "../errors.js";
import { BadJson, itemsOfArray, parseSpan } from "./json.js";

function explaining<Value>(example: string, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof BadJson)) throw error;
    throw usageError(`${error.message}\nIn a shell, put JSON in single quotes, as in ${example}`);
  }
}

export const parseValue = (text: string): unknown => explaining(`'{"id": 7}' or '"text"'`, () => parseSpan(text));

/** A JSON array, in which a bare `*` or `ANY` is the wildcard. */
export function parseTuple(argument: string): unknown[] {
  const text = argument.trim();
  return explaining(`'["job", 7]'`, () => {
    if (!text.startsWith("[")) throw new BadJson("A tuple or a pattern is a JSON array.", 0);
    return Array.from(itemsOfArray(text, 0), (span) =>
      ["*", "ANY"].includes(text.slice(span.start, span.end)) ? ANY : parseSpan(text, span),
    );
  });
}
