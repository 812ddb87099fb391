import { invalidOption } from "./options.js";

/** Milliseconds, or text such as `"250ms"`, `"90s"`, `"1h30m"`, `"3d"` or `"5 minutes"`. */
export type Duration = number | string;

const UNIT_MS = { w: 604_800_000, d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 } as const;
const UNIT_NAMES: Record<keyof typeof UNIT_MS, string> = {
  w: "weeks?",
  d: "days?",
  h: "hours?|hrs?",
  m: "minutes?|mins?",
  s: "seconds?|secs?",
  ms: "milliseconds?|msecs?",
};
const UNITS = Object.entries(UNIT_NAMES).map(([short, long]) => ({
  pattern: new RegExp(`^(${short}|${long})$`),
  ms: UNIT_MS[short as keyof typeof UNIT_MS],
}));
const PART = /\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*/gy;
const LONGEST_MS = 100 * 365 * UNIT_MS.d;

/** Checks a duration and converts it to milliseconds. `option` names the setting in the error. */
export function toMs(duration: Duration, option: string): number {
  const ms = typeof duration === "string" ? parse(duration) : duration;
  if (typeof ms === "number" && ms >= 0 && ms <= LONGEST_MS) return ms;
  throw invalidOption(option, duration, 'milliseconds, or text such as "90s", "1h30m" or "3 days", up to 100 years');
}

export function positiveMs(duration: Duration, option: string): number {
  const ms = toMs(duration, option);
  if (ms > 0) return ms;
  throw invalidOption(option, duration, "a duration above zero");
}

function parse(text: string): number | undefined {
  let ms = 0;
  let read = 0;
  for (const [part, amount, unit] of text.matchAll(PART)) {
    ms += Number(amount) * (UNITS.find(({ pattern }) => pattern.test(unit as string))?.ms ?? NaN);
    read += part.length;
  }
  return read > 0 && read === text.length ? ms : undefined;
}

/** Formats a duration for display, with its two largest units, such as `"1h30m"` or `"4.2s"`. */
export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))}s`;
  const rounded = Math.round(ms / 1000) * 1000;
  const [large, small] =
    rounded < UNIT_MS.h ? (["m", "s"] as const) : rounded < UNIT_MS.d ? (["h", "m"] as const) : (["d", "h"] as const);
  const rest = Math.floor((rounded % UNIT_MS[large]) / UNIT_MS[small]);
  return `${Math.floor(rounded / UNIT_MS[large])}${large}${rest > 0 ? `${rest}${small}` : ""}`;
}
