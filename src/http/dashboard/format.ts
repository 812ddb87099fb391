const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
] as const;

export const count = (value: number): string => value.toLocaleString("en");
export const short = (value: number): string => SHORT.format(value);
export const plural = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** The two largest units: `4.2s`, `1h 30m`. */
export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 10_000) return `${Number((ms / 1000).toFixed(1))}s`;
  const largest = UNITS.findIndex(([, unitMs]) => ms >= unitMs);
  return UNITS.slice(largest, largest + 2)
    .map(([unit, unitMs], index) => [Math.floor((index ? ms % (UNITS[largest]?.[1] as number) : ms) / unitMs), unit])
    .filter(([amount]) => amount !== 0)
    .map((part) => part.join(""))
    .join(" ");
}

export function relative(at: number, now: number): string {
  const apartMs = Math.round(Math.abs(at - now) / 1000) * 1000;
  if (apartMs <= 1000) return "now";
  return at > now ? `in ${duration(apartMs)}` : `${duration(apartMs)} ago`;
}

export const moment = (at: number): string =>
  new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });

export function bytes(value: number): string {
  return value < 2 ** 30 ? `${(value / 2 ** 20).toFixed(1)} MiB` : `${(value / 2 ** 30).toFixed(1)} GiB`;
}
