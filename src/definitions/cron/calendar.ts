import { WatchbillError } from "../../base/errors.js";
import { invalidOption } from "../../base/options.js";
import { findDialectMismatch } from "./dialects.js";
import type { CronOptions } from "../task-options.js";
import loadCroner from "./load-croner.cjs";

type Cron = InstanceType<ReturnType<typeof loadCroner>["Cron"]>;

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
const MAX_CAUGHT_UP = 100;
const MAX_CACHED = 2000;

/** Many schedules share few patterns and zones, and both are slow to parse. */
const calendars = new Map<string, Calendar>();
const offsetFormats = new Map<string, Intl.DateTimeFormat>();

function cached<Value>(cache: Map<string, Value>, key: string, make: () => Value): Value {
  const known = cache.get(key);
  if (known) return known;
  const made = make();
  if (cache.size === MAX_CACHED) cache.clear();
  cache.set(key, made);
  return made;
}

/** The ticks of one cron pattern in one time zone. */
export class Calendar {
  /** Matches real time if the pattern runs in every hour. Otherwise it matches wall-clock times, written as UTC. */
  readonly #cron: Cron;
  readonly #runsEveryHour: boolean;
  readonly #offsets: Intl.DateTimeFormat;

  /**
   * Throws `INVALID_OPTION` for an unknown time zone, or a pattern that is malformed, ambiguous or never ticks.
   * `zoneOption` names the time zone's option in that error.
   */
  static of({ pattern, timeZone }: { pattern: string; timeZone: string }, zoneOption = "timeZone"): Calendar {
    return cached(calendars, `${timeZone}\0${pattern}`, () => new Calendar(pattern, timeZone, zoneOption));
  }

  private constructor(pattern: string, timeZone: string, zoneOption: string) {
    const { Cron, CronPattern } = loadCroner();
    try {
      const makeFormat = () => new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
      this.#offsets = cached(offsetFormats, timeZone, makeFormat);
    } catch {
      throw invalidOption(zoneOption, timeZone, 'an IANA name, such as "Europe/Oslo"');
    }
    const mismatch = findDialectMismatch(pattern);
    if (mismatch) throw badPattern(pattern, mismatch);
    try {
      // With a colon the library would read it as a single date.
      if (pattern.includes(":")) throw new Error("it has a colon");
      this.#runsEveryHour = new CronPattern(pattern).hour.every(Boolean);
      this.#cron = new Cron(pattern, this.#runsEveryHour ? { timezone: timeZone } : { utcOffset: 0 });
    } catch (error) {
      throw invalidOption("cron", pattern, `five fields, or six with seconds first (${(error as Error).message})`);
    }
    // Patterns have no year, so one that ticks at all ticks after any date.
    if (this.next(0) === null) {
      throw badPattern(pattern, {
        reason: "never ticks, because none of its months has such a day",
        remedy: "Correct the day or the month. The day `L` is the last of each month.",
      });
    }
  }

  /**
   * The first tick after `afterMs`. Across a change of the clocks, a pattern that runs in every hour keeps its rhythm,
   * and any other runs each of its times once. Croner's `fixedTimeRule` cannot give the second rule: it leaves out
   * patterns with a step, and drops a time when the clocks skip to midnight.
   */
  next(afterMs: number): number | null {
    if (this.#runsEveryHour) return this.#matchAfter(afterMs);
    let wallMs = this.#matchAfter(afterMs + this.#offsetAt(afterMs));
    // In the second pass of a repeated hour, the matches that follow were already reached in the first.
    for (; wallMs !== null; wallMs = this.#matchAfter(wallMs)) {
      const tick = this.#whenClocksReach(wallMs);
      if (tick > afterMs) return tick;
    }
    return null;
  }

  /** Which of the ticks from `dueAt` until now should become tasks. */
  due(dueAt: number, now: number, missed: CronOptions["missed"]): number[] {
    const wanted = missed === "all" ? MAX_CAUGHT_UP : 1;
    // Looks further and further back, so that a long outage of a fast schedule is not walked tick by tick.
    for (let spanMs = 1000; ; spanMs *= 2) {
      const from = Math.max(dueAt - 1, now - spanMs);
      const ticks: number[] = [];
      for (let tick = this.next(from); tick !== null && tick <= now; tick = this.next(tick)) ticks.push(tick);
      if (ticks.length < wanted && from >= dueAt) continue;
      return ticks.slice(-wanted).filter((tick) => missed !== "skip" || now - tick < MINUTE_MS);
    }
  }

  /** How many ticks there are from `dueAt` until now. It stops counting at `most`. */
  count(dueAt: number, now: number, most: number): number {
    let ticks = 0;
    for (let tick = this.next(dueAt - 1); tick !== null && tick <= now && ticks < most; tick = this.next(tick)) ticks++;
    return ticks;
  }

  #matchAfter(ms: number): number | null {
    return this.#cron.nextRun(new Date(ms))?.getTime() ?? null;
  }

  /** The first instant at which the zone's clocks show `wallMs` or later. */
  #whenClocksReach(wallMs: number): number {
    const [before, after] = [this.#offsetAt(wallMs - DAY_MS), this.#offsetAt(wallMs + DAY_MS)];
    for (const offset of [before, after]) if (this.#offsetAt(wallMs - offset) === offset) return wallMs - offset;
    // The clocks skip this time, so find the change, which always falls on a whole minute.
    let change = Math.ceil((wallMs - after) / MINUTE_MS) * MINUTE_MS;
    while (this.#offsetAt(change) === before) change += MINUTE_MS;
    return change;
  }

  #offsetAt(ms: number): number {
    const [, sign, hours, minutes] = /([+-])(\d\d):(\d\d)/.exec(this.#offsets.format(ms)) ?? [];
    return sign ? Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * MINUTE_MS : 0;
  }
}

function badPattern(pattern: string, { reason, remedy }: { reason: string; remedy: string }): WatchbillError {
  const message = `The cron pattern "${pattern}" ${reason}.`;
  return new WatchbillError("INVALID_OPTION", { message, remedy, details: { option: "cron" } });
}
