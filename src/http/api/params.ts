import { WatchbillError } from "../../base/errors.js";
import { BadJson, parseSpan } from "../../base/json-text.js";
import { invalidOption, wholeNumber } from "../../base/options.js";
import { decodeValue } from "../../base/values.js";
import { toStoreFilter } from "../../client/filters.js";
import { parseTupleText } from "../../definitions/tuple-text.js";
import { ANY } from "../../definitions/tuple.js";
import { type ListCursor, type ListFilter, TASK_STATES, type TaskState } from "../../store/contract.js";

// Reads a request's arguments. Each function throws `INVALID_OPTION` for text that it cannot use.

export type Params = Readonly<Record<string, string | undefined>>;

export function readNumber(option: string, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  return wholeNumber(option, /^\d+$/.test(text) ? Number(text) : text, 0, Number.MAX_SAFE_INTEGER);
}

/** `since` and `until` are in milliseconds since 1970. */
export function readFilter({ name, state, key, tag, parent, since, until, beforeSeq }: Params): ListFilter {
  const period = { since: readNumber("since", since), until: readNumber("until", until) };
  const filter = toStoreFilter({ name, state: state as TaskState, key, tag, parent, ...period });
  return { ...filter, beforeSeq: readNumber("beforeSeq", beforeSeq) };
}

export const writeCursor = ({ state, sortKey = 0, seq }: ListCursor): string => `${state}.${sortKey}.${seq}`;

export function readCursor(cursor: string | undefined): ListCursor | undefined {
  if (cursor === undefined) return undefined;
  const [, state, sortKey, seq] = /^([a-z]+)\.(-?\d{1,15})\.(\d{1,15})$/.exec(cursor) ?? [];
  if (!TASK_STATES.includes(state as TaskState)) throw invalidOption("cursor", cursor, "the cursor of the page before");
  return { state: state as TaskState, sortKey: Number(sortKey), seq: Number(seq) };
}

function parse<Value>(option: string, example: string, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    const reason = error instanceof BadJson ? error.message : "It has a `$wb` field that stands for no value.";
    throw new WatchbillError("INVALID_OPTION", {
      message: `\`${option}\` cannot be read. ${reason}`,
      remedy: `Write it as in ${example}.`,
      details: { option },
    });
  }
}

/** A value is edited in the form in which it is stored, so that a Date or a BigInt in it survives. */
const revive = (json: unknown): unknown => decodeValue(JSON.stringify(json));

export const readValue = (option: string, text: string): unknown =>
  parse(option, '{"id": 7} or "text"', () => revive(parseSpan(text)));

/** The quotes that a shell needs around it may be pasted along. */
export function readTuple(option: string, text: string): unknown[] {
  const example = option === "pattern" ? '["paid", 42, *]' : '["paid", 42]';
  return parse(option, example, () =>
    parseTupleText(text.trim().replace(/^'(.*)'$/s, "$1")).map((value) => (value === ANY ? ANY : revive(value))),
  );
}

/** As in the CLI, and `"*"` in quotes is a wildcard too. */
export const readPattern = (text: string): unknown[] =>
  readTuple("pattern", text).map((value) => (value === "*" ? ANY : value));
