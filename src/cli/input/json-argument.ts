import { BadJson, parseSpan } from "../../base/json-text.js";
import { parseTupleText } from "../../definitions/tuple-text.js";
import { usageError } from "../errors.js";

/** Turns a JSON error into a usage error with a hint on shell quoting, which is the usual cause. */
function withQuotingHint<Value>(example: string, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof BadJson)) throw error;
    throw usageError(`${error.message}\nIn a shell, put JSON in single quotes, as in ${example}`);
  }
}

export const parseValue = (text: string): unknown => withQuotingHint(`'{"id": 7}' or '"text"'`, () => parseSpan(text));

/** Parses a tuple or pattern: a JSON array, in which a bare `*` or `ANY` is the wildcard. */
export const parseTuple = (text: string): unknown[] => withQuotingHint(`'["job", 7]'`, () => parseTupleText(text));
