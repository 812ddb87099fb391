import { inspect, stripVTControlCharacters, styleText } from "node:util";
import { formatDuration } from "../../base/duration.js";

/** Characters that a terminal would act on instead of showing: controls, line separators and changes of direction. */
export const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;
const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

export const escapeCharacter = (character: string): string =>
  `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Escapes users' text to one line with no control characters. Every name, id and message passes through here. */
export const safe = (text: string): string =>
  text.replace(UNPRINTABLE, (character) => SHORT_ESCAPES[character] ?? escapeCharacter(character));

/** As `safe`, but it keeps line breaks. */
export const safeLines = (text: string): string => text.split(/\r?\n/).map(safe).join("\n");

export const quoted = (text: string): string => `"${safe(text)}"`;

/** A stored value on one line. */
export const showValue = (value: unknown): string =>
  safe(inspect(value, { depth: 6, breakLength: Infinity, compact: true, maxStringLength: 1000 }));

export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "blue" | "magenta" | "cyan";

/** Styles text, except in a pipe and under `NO_COLOR`. */
export function paint(style: Style, text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

const WIDE = /[\p{Emoji_Presentation}\p{Script=Han}\u3000-\u30ff\uac00-\ud7a3\uff01-\uff60]/gu;

/** The columns that text takes in a terminal. */
export function widthOf(text: string): number {
  return stripVTControlCharacters(text)
    .replace(/\p{Mark}/gu, "")
    .replace(WIDE, "..").length;
}

export const formatCount = (count: number): string => count.toLocaleString("en-US");

/** `"1 task"`, `"3,000 tasks"`. */
export const plural = (count: number, noun: string): string => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** `"4.2s ago"` or `"in 3d"`. */
export function relativeTime(atMs: number, nowMs: number): string {
  return atMs > nowMs ? `in ${formatDuration(atMs - nowMs)}` : `${formatDuration(nowMs - atMs)} ago`;
}

/** Local time, as `"14:03:59"`. */
export const timeOfDay = (atMs: number): string => new Date(atMs).toTimeString().slice(0, 8);

/** `"a, b, c and 12 more"`. */
export function nameSome(names: readonly string[], most = 6): string {
  const shown = names.slice(0, most).map(safe).join(", ");
  return names.length > most ? `${shown} and ${formatCount(names.length - most)} more` : shown;
}

export const heading = (text: string): string => paint("bold", text);
