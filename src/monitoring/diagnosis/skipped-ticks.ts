import { Calendar } from "../../definitions/cron/calendar.js";
import type { CronOptions } from "../../definitions/task-options.js";
import { hasEnded, type ScheduleRow } from "../../store/contract.js";

/** Whether a schedule has dropped a tick since its last run began, and will drop more, because that run has not ended. */
export function isSkippingTicks(row: Omit<ScheduleRow, "input">): boolean {
  const { paused, skipped, lastAt, lastState, nextAt } = row;
  if (paused || skipped === 0 || lastAt === null || nextAt === null) return false;
  const cron = JSON.parse(row.spec) as Required<CronOptions>;
  if (cron.overlap !== "skip" || lastState === null || hasEnded({ state: lastState })) return false;
  try {
    return (Calendar.of(cron).next(lastAt) ?? Infinity) < nextAt;
  } catch {
    // This process does not know the time zone. The count says that some tick was dropped.
    return true;
  }
}
