// Splits JSON text into values, each of which `JSON.parse` then parses. Knowing where a value lies lets an error name
// its line, and lets us check numbers as they were written, before they are rounded. A real JSON scanner, such as
// jsonc-parser's, would give misleading errors: it reads `007` or `2024-01-31` as several numbers that lack commas.
import { shorten } from "./shorten.js";

/** Where one value lies in a text. */
export interface Span {
  readonly start: number;
  readonly end: number;
  readonly isUnclosed?: boolean;
}

export class BadJson extends Error {
  /** The offset of the error in the text, or the best estimate of it. */
  readonly offset: number;
  /** The offset of the value that contains the error. */
  readonly start: number;

  constructor(message: string, offset: number, start = offset) {
    super(message);
    this.offset = offset;
    this.start = start;
  }
}

const STRING = /"[^"\\\r\n]*(?:\\.[^"\\\r\n]*)*"?/.source;
const TOKEN = new RegExp(`${STRING}|[[\\]{},]|[^ \\t\\r\\n"[\\]{},]+`, "g");
const STRING_OR_NUMBER = new RegExp(`${STRING}|-?\\d[\\d.eE+-]*`, "g");
const STRING_OR_WORD = new RegExp(`${STRING}|[^ \\t\\r\\n"[\\]{},:]+`, "g");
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
  return start === undefined ? undefined : { start, end: text.length, isUnclosed: true };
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

export function parseSpan(text: string, span: Span = { start: 0, end: text.length }): unknown {
  const source = text.slice(span.start, span.end);
  let value: unknown;
  try {
    value = JSON.parse(source);
  } catch (error) {
    throw explain(error as Error, source, span);
  }
  if (MAY_BE_INEXACT.test(source)) refuseInexactNumbers(source, span.start);
  return value;
}

function explain({ message }: Error, source: string, { start, isUnclosed }: Span): BadJson {
  if (isUnclosed)
    return new BadJson(`This is not valid JSON (a bracket or a quote is not closed): ${near(source, 0)}`, start);
  const position = Number(/ at position (\d+)/.exec(message)?.[1] ?? findStrayWord(source));
  const reason = message.replace(/( in JSON)? at position.*|, (\.\.\.)?".*|^".*/s, "");
  return new BadJson(
    `This is not valid JSON${reason && ` (${reason})`}: ${near(source, position)}`,
    start + position,
    start,
  );
}

/** `JSON.parse` gives no position for a word that it does not know, such as `NaN`. */
function findStrayWord(source: string): number {
  for (const { 0: word, index } of source.matchAll(STRING_OR_WORD)) {
    if (!/^(["\d]|-\d|(true|false|null)$)/.test(word)) return index;
  }
  return 0;
}

/** The part of one line around a position. */
function near(source: string, position: number): string {
  const before = source
    .slice(Math.max(0, position - 40), position)
    .split(/[\r\n]/)
    .at(-1);
  const after = source.slice(position, position + 80).split(/[\r\n]/)[0];
  return shorten(`${before}${after}`.trim(), 70);
}

function refuseInexactNumbers(source: string, start: number): void {
  for (const { 0: literal, index } of source.matchAll(STRING_OR_NUMBER)) {
    if (literal.startsWith('"') || survivesParsing(literal)) continue;
    const message = `The number ${shorten(literal, 40)} would become ${Number(literal)}. Put it in quotes, as text.`;
    throw new BadJson(message, start + index);
  }
}

/**
 * Whether parsing keeps a number exact enough. A fraction may be rounded, but an integer may be an id and must not be.
 */
function survivesParsing(literal: string): boolean {
  const number = Number(literal);
  if (Math.abs(number) <= Number.MAX_SAFE_INTEGER) return true;
  return Number.isFinite(number) && digitsOf(literal) === digitsOf(String(number));
}

const digitsOf = (literal: string): string | undefined =>
  literal.replace(/e.*|[-.]/gi, "").match(/[1-9](\d*[1-9])?/)?.[0];
