import { createReadStream } from "node:fs";
import { WatchbillError } from "../../base/errors.js";
import { usageError } from "../errors.js";
import { formatCount } from "../output/text.js";
import { BadJson, itemsOfArray, nextSpan, parseSpan, type Span } from "../../base/json-text.js";

const MAX_MIB = 256;
const MAX_VALUES = 1_000_000;
const LINE_BREAK = /\r\n?|\n/g;

export interface InputFile {
  readonly name: string;
  readonly text: string;
}

/** Reads a file as UTF-8 text. The path `-` means standard input. */
export async function readInputFile(path: string): Promise<InputFile> {
  const name = path === "-" ? "standard input" : path;
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of path === "-" ? process.stdin : createReadStream(path, { highWaterMark: 2 ** 20 })) {
      if ((bytes += chunk.length) > MAX_MIB * 2 ** 20) break;
      chunks.push(chunk);
    }
  } catch (error) {
    throw usageError(`${name} cannot be read: ${(error as Error).message}.`);
  }
  if (bytes > MAX_MIB * 2 ** 20) throw usageError(`${name} is larger than ${MAX_MIB} MiB. Split it.`);
  return { name, text: decodeText(name, Buffer.concat(chunks)) };
}

export function decodeText(name: string, bytes: Uint8Array): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw usageError(`${name} is not UTF-8 text. Save it with the encoding UTF-8, and try again.`);
  }
}

/** Parses JSON Lines or a JSON array, and converts each value. Errors, also those of `convert`, name the line. */
export function mapValues<Item>({ name, text }: InputFile, convert: (value: unknown) => Item): Item[] {
  const items: Item[] = [];
  let offset = 0;
  try {
    for (const span of valuesIn(text)) {
      offset = span.start;
      if (items.length === MAX_VALUES)
        throw new BadJson(`There are more than ${formatCount(MAX_VALUES)} values. Split the file.`, offset);
      items.push(convert(parseSpan(text, span)));
    }
    return items;
  } catch (error) {
    if (!(error instanceof BadJson || error instanceof WatchbillError)) throw error;
    const lineAt = (at: number): number => (text.slice(0, at).match(LINE_BREAK)?.length ?? 0) + 1;
    const [first, last] = (error instanceof BadJson ? [error.start, error.offset] : [offset, offset]).map(lineAt);
    const where = first === last ? `line ${first}` : `lines ${first} to ${last}`;
    throw usageError(`Nothing was enqueued. ${name}, ${where}: ${error.message}`);
  }
}

function valuesIn(text: string): Iterable<Span> {
  const first = nextSpan(text, 0);
  // An empty file usually comes from a failed export, so treat it as an error.
  if (!first) throw new BadJson("It is empty. For no tasks, give [].", 0);
  if (text[first.start] !== "[") return lines(text, first);
  // A leading "[" may also begin JSON Lines whose values are arrays. It does if the first array fits on one line and
  // something follows it.
  const isOneOfMany = !spansLines(text, first.start, first.end) && nextSpan(text, first.end);
  return isOneOfMany ? lines(text, first) : itemsOfArray(text, first.start);
}

/**
 * The values of JSON Lines. A value may span several lines, as `jq` prints it, but each must start on a new line, so
 * that `12 000` is an error and not two values.
 */
function* lines(text: string, first: Span): Generator<Span> {
  for (let span: Span | undefined = first; span; ) {
    yield span;
    const next = nextSpan(text, span.end);
    if (next && !spansLines(text, span.end, next.start))
      throw new BadJson("JSON Lines has one value on a line, with nothing after it, not even a comma.", next.start);
    span = next;
  }
}

const spansLines = (text: string, from: number, to: number): boolean => /[\r\n]/.test(text.slice(from, to));
