const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
type Unit = readonly [symbol: string, ms: number];
const UNITS: readonly Unit[] = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
];

export const count = (value: number): string => value.toLocaleString("en");
export const short = (value: number): string => SHORT.format(value);
export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (clause: string): string => `${capitalized(clause)}.`;

/** The two largest units: `4.2s`, `1h 30m`. */
export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 10_000) return `${Number((ms / 1000).toFixed(1))}s`;
  const index = UNITS.findIndex(([, unitMs]) => ms >= unitMs);
  const [large, largeMs] = UNITS[index] as Unit;
  const [small, smallMs] = UNITS[index + 1] ?? ["", Infinity];
  const rest = Math.floor((ms % largeMs) / smallMs);
  return `${Math.floor(ms / largeMs)}${large}${rest > 0 ? ` ${rest}${small}` : ""}`;
}

export function relative(at: number, now: number): string {
  const apartMs = Math.round(Math.abs(at - now) / 1000) * 1000;
  if (apartMs <= 1000) return "now";
  return at > now ? `in ${duration(apartMs)}` : `${duration(apartMs)} ago`;
}

/** In the browser's time zone, or in the one given. A zone that the browser does not know gives UTC, and says so. */
export function moment(at: number, timeZone?: string): string {
  const format = (zone: string | undefined): string =>
    new Date(at).toLocaleString(undefined, {
      dateStyle: "medium",
      timeStyle: "long",
      hourCycle: "h23",
      timeZone: zone,
    });
  try {
    return format(timeZone);
  } catch {
    return format("UTC");
  }
}

/** A count that may have stopped at a cap. */
export const atLeast = (value: number, isCapped: boolean): string => count(value) + (isCapped ? "+" : "");

export function bytes(value: number): string {
  return value < 2 ** 30 ? `${(value / 2 ** 20).toFixed(1)} MiB` : `${(value / 2 ** 30).toFixed(1)} GiB`;
}
