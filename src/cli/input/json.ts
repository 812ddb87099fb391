// `JSON.parse` reads each value. This finds where values begin and end, so that an error can name its line, and sees
// numbers as they were written, before they are rounded.
import { shorten } from "../text.js";

/** Where one value lies in a text. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

export class BadJson extends Error {
  /** Where the trouble is, as nearly as is known. */
  readonly offset: number;

  constructor(message: string, offset: number) {
    super(message);
    this.offset = offset;
  }
}

const STRING = /"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"?/.source;
const TOKEN = new RegExp(`${STRING}|[[\\]{},]|[^ \\t\\r\\n"[\\]{},]+`, "g");
const STRING_OR_NUMBER = new RegExp(`${STRING}|-?\\d[\\d.eE+-]*`, "g");
const MAY_BE_INEXACT = /\d{16}|\d[eE]/;

/** The next value or punctuation mark from `from` on. A value that never closes runs to the end of the text. */
export function nextSpan(text: string, from: number): Span | undefined {
  let start: number | undefined;
  let depth = 0;
  TOKEN.lastIndex = from;
  for (let token = TOKEN.exec(text); token; token = TOKEN.exec(text)) {
    start ??= token.index;
    if (token[0] === "[" || token[0] === "{") depth++;
    else if (token[0] === "]" || token[0] === "}") depth--;
    if (depth <= 0) return { start, end: TOKEN.lastIndex };
  }
  return start === undefined ? undefined : { start, end: text.length };
}

/** The items of the array that opens at `start`, after which the text must end. */
export function* itemsOfArray(text: string, start: number): Generator<Span> {
  const next = ({ end }: Span): Span => {
    const span = nextSpan(text, end);
    if (span) return span;
    throw new BadJson('The array has no closing "]". Was it cut short?', text.trimEnd().length);
  };
  let span = next({ start, end: start + 1 });
  while (text[span.start] !== "]") {
    yield span;
    const comma = next(span);
    if (text[comma.start] === "]") span = comma;
    else if (text[comma.start] !== ",") throw new BadJson('A "," or "]" is missing after this item.', span.end - 1);
    else if (text[(span = next(comma)).start] === "]")
      throw new BadJson("JSON allows no comma after the last item. Remove it.", comma.start);
  }
  const rest = nextSpan(text, span.end);
  if (rest) throw new BadJson("There is more after the end of the array. Give one array, or JSON Lines.", rest.start);
}

export function parseSpan(text: string, { start, end }: Span = { start: 0, end: text.length }): unknown {
  const source = text.slice(start, end);
  let value: unknown;
  try {
    value = JSON.parse(source);
  } catch (error) {
    const reason = (error as Error).message.replace(/( in JSON)? at position.*|, (\.\.\.)?".*| is not valid JSON/s, "");
    const firstLine = shorten(source.slice(0, 100).split(/[\r\n]/)[0] as string, 60);
    const why = reason.startsWith('"') ? "" : ` (${reason})`;
    throw new BadJson(`This is not valid JSON${why}: ${firstLine}`, start);
  }
  if (MAY_BE_INEXACT.test(source)) refuseInexactNumbers(source, start);
  return value;
}

function refuseInexactNumbers(source: string, start: number): void {
  for (const { 0: literal, index } of source.matchAll(STRING_OR_NUMBER)) {
    if (literal.startsWith('"') || isKept(literal)) continue;
    const message = `The number ${shorten(literal, 40)} would become ${Number(literal)}. Put it in quotes, as text.`;
    throw new BadJson(message, start + index);
  }
}

/** A fraction is expected to be rounded. A whole number, such as an id, must keep every digit. */
function isKept(literal: string): boolean {
  const number = Number(literal);
  if (Math.abs(number) <= Number.MAX_SAFE_INTEGER) return true;
  return Number.isFinite(number) && digitsOf(literal) === digitsOf(String(number));
}

const digitsOf = (literal: string): string | undefined =>
  literal.replace(/e.*|[-.]/gi, "").match(/[1-9](\d*[1-9])?/)?.[0];
