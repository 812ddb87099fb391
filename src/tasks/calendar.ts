import type { Cron } from "croner";
import { invalidOption } from "../base/options.js";
import type { CronOptions } from "./types.js";

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;
const MAX_CAUGHT_UP = 100;

/** The ticks of one cron pattern in one time zone. */
export class Calendar {
  readonly #local: Cron;
  /** Only for a pattern that runs in every hour. */
  readonly #steady: Cron | undefined;
  readonly #offsets: Intl.DateTimeFormat;

  static async of(options: Required<CronOptions>): Promise<Calendar> {
    return new Calendar((await import("croner")).Cron, options);
  }

  private constructor(Pattern: typeof Cron, { pattern, timeZone }: Required<CronOptions>) {
    try {
      this.#offsets = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
    } catch {
      throw invalidOption("cron.timeZone", timeZone, 'an IANA name, such as "Europe/Oslo"');
    }
    try {
      // With a colon the library would read it as a single date.
      if (pattern.includes(":")) throw new Error("it has a colon");
      this.#local = new Pattern(pattern, { timezone: timeZone });
    } catch (error) {
      throw invalidOption("cron", pattern, `five fields, or six with seconds first (${(error as Error).message})`);
    }
    const fields = pattern.split(/\s+/);
    const isHourly = pattern === "@hourly" || fields[fields.length > 5 ? 2 : 1] === "*";
    this.#steady = isHourly ? new Pattern(pattern, { utcOffset: 0 }) : undefined;
  }

  /** A fixed time runs once, and later if a change of the clocks skips it. An hourly pattern keeps its rhythm. */
  next(afterMs: number): number | null {
    const local = this.#local.nextRun(new Date(afterMs))?.getTime();
    const offsets = this.#steady ? [afterMs, afterMs + DAY_MS].map((at) => this.#offsetAt(at)) : [];
    const steady = offsets.flatMap((offset) => {
      const tick = this.#steady?.nextRun(new Date(afterMs + offset))?.getTime();
      return tick !== undefined && this.#offsetAt(tick - offset) === offset ? [tick - offset] : [];
    });
    const ticks = [...steady, local ?? Infinity].filter((tick) => tick > afterMs && tick < Infinity);
    if (ticks.length > 0) return Math.min(...ticks);
    // In the second pass of a repeated hour, the library answers with a time from the first.
    return local === undefined ? null : this.next(afterMs + 30 * MINUTE_MS);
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

  #offsetAt(ms: number): number {
    const [, sign, hours, minutes] = /([+-])(\d\d):(\d\d)/.exec(this.#offsets.format(ms)) ?? [];
    return sign ? Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * MINUTE_MS : 0;
  }
}
