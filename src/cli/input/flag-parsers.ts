import { InvalidArgumentError } from "commander";
import { realClock } from "../../base/clock.js";
import { toMs } from "../../base/duration.js";
import { WatchbillError } from "../../base/errors.js";

// Parsers for commander's options and arguments.

export const wholeNumberFrom =
  (min: number, max = Number.MAX_SAFE_INTEGER) =>
  (text: string): number => {
    if (/^-?\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };

/** A bare number is refused: in a shell it could as well mean seconds. */
export function durationInMs(text: string): number {
  try {
    return text === "0" ? 0 : toMs(text, "duration");
  } catch (error) {
    if (!(error instanceof WatchbillError)) throw error;
    throw new InvalidArgumentError('Give a duration with its unit, such as "250ms", "90s", "1h30m" or "3d".');
  }
}

const INSTANT = /^(\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/;

/** The zone is required: the same command must mean the same on every machine. */
export function instant(text: string): Date {
  const [, day] = INSTANT.exec(text) ?? [];
  const date = new Date(text);
  // `Date` would take 30 February for a day in March.
  if (day && date.toJSON() && new Date(day).toJSON()?.startsWith(day)) return date;
  throw new InvalidArgumentError(
    'Give a date and a time with its zone, such as "2030-01-31T09:00Z" or "2030-01-31T09:00+01:00".',
  );
}

/** An instant, or a duration that stands for so long ago. */
export function pastInstant(text: string): Date {
  return /^\d+-/.test(text) ? instant(text) : new Date(realClock.wallNow() - durationInMs(text));
}
