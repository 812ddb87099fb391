import {
  type Activity,
  type ActivityRow,
  ALL_NAMES,
  HOUR_MS,
  MAX_NAMES,
  MINUTE_MS,
  type NamedActivity,
  NO_ACTIVITY,
} from "../../store/contract.js";
import type { Store } from "../../store/store.js";
import { type Charts, NAMES_CHARTED, takeoverTimes } from "./chart-history.js";

/** The two durations are means. */
export type ActivityMeasure = "done" | "failed" | "dead" | "waitMs" | "runMs";

export interface ActivityReport extends Charts<ActivityMeasure> {
  readonly since: number;
  readonly until: number;
  /** The time that each point covers. */
  readonly stepMs: number;
  /** Each name's sums over the whole period, busiest first. */
  readonly names: readonly NamedActivity[];
  readonly hasMoreNames: boolean;
}

/** Each period ends on a multiple of `alignMs`. Whole hours let the store add up its rows for hours, which are fewer. */
export const ACTIVITY_SPANS = {
  "1h": { spanMs: HOUR_MS, stepMs: MINUTE_MS, alignMs: MINUTE_MS },
  "6h": { spanMs: 6 * HOUR_MS, stepMs: 2 * MINUTE_MS, alignMs: HOUR_MS },
  "24h": { spanMs: 24 * HOUR_MS, stepMs: 10 * MINUTE_MS, alignMs: HOUR_MS },
  "7d": { spanMs: 7 * 24 * HOUR_MS, stepMs: HOUR_MS, alignMs: HOUR_MS },
} as const;

export type ActivitySpan = keyof typeof ACTIVITY_SPANS;

const SUMS = ["done", "failed", "dead", "starts", "waitMs", "runs", "runMs"] as const;

/** The stored activity of one name or of all, for the span that ends at `endAt`, or now. */
export async function reportActivity(
  store: Store,
  { span, endAt, name }: { span: ActivitySpan; endAt: number | undefined; name: string | undefined },
): Promise<ActivityReport> {
  const { spanMs, stepMs, alignMs } = ACTIVITY_SPANS[span];
  const fleet = await store.readFleet();
  const until = Math.ceil(Math.min(endAt ?? Infinity, fleet.now + 1) / alignMs) * alignMs;
  const period = { since: until - spanMs, until };
  const sums = (await store.sumActivity(period, MAX_NAMES + 2)).filter((each) => each.name !== ALL_NAMES);
  const busiest = sums.slice(0, NAMES_CHARTED).map((each) => each.name);
  const charted = name === undefined ? busiest.sort() : [name];
  const hasOthers = name === undefined && sums.length > charted.length;
  const rows = await store.readActivity(hasOthers ? [...charted, ALL_NAMES] : charted, period, stepMs);

  const steps = Array.from({ length: spanMs / stepMs }, (_, index) => period.since + index * stepMs);
  const times = steps.filter((at) => at <= fleet.now);
  const pointsOf = pointsByName(rows, times);
  const series = charted.map((each) => toSeries(each, pointsOf(each)));
  if (hasOthers) series.push(toSeries(null, charted.map(pointsOf).reduce(subtract, pointsOf(ALL_NAMES))));
  return {
    ...period,
    stepMs,
    times,
    series,
    takeovers: takeoverTimes(fleet).filter((at) => at >= period.since && at < until),
    names: sums.filter((each) => each.name === (name ?? each.name)).slice(0, MAX_NAMES),
    hasMoreNames: name === undefined && sums.length > MAX_NAMES,
  };
}

function pointsByName(rows: readonly ActivityRow[], times: readonly number[]): (name: string) => Activity[] {
  const found = new Map(rows.map((row) => [`${row.at} ${row.name}`, row]));
  return (name) => times.map((at) => found.get(`${at} ${name}`) ?? NO_ACTIVITY);
}

/** A node may have added its counts between the reads of two names, so a difference can be below zero. */
function subtract(whole: Activity[], part: Activity[]): Activity[] {
  return whole.map((point, index) => {
    const rest = { ...point };
    for (const sum of SUMS) rest[sum] = Math.max(0, point[sum] - (part[index]?.[sum] ?? 0));
    return rest;
  });
}

function toSeries(name: string | null, points: readonly Activity[]): ActivityReport["series"][number] {
  const mean = (sumMs: number, count: number): number | null => (count > 0 ? Math.round(sumMs / count) : null);
  return {
    name,
    done: points.map(({ done }) => done),
    failed: points.map(({ failed }) => failed),
    dead: points.map(({ dead }) => dead),
    waitMs: points.map(({ waitMs, starts }) => mean(waitMs, starts)),
    runMs: points.map(({ runMs, runs }) => mean(runMs, runs)),
  };
}
