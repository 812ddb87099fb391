import { decodeValue } from "../../base/values.js";
import type { CronOptions } from "../../definitions/task-options.js";
import { CRON_PREFIX, type ScheduleRow } from "../../store/contract.js";
import type { LastRun, ScheduleInfo } from "./types.js";

// A caller's driver may give numbers as text or as BigInts, so each is converted.

const toDate = (ms: number | null): Date | undefined => (ms === null ? undefined : new Date(Number(ms)));

export function toScheduleSummary(row: Omit<ScheduleRow, "input">): Omit<ScheduleInfo, "input"> {
  const { pattern, timeZone, overlap, missed } = JSON.parse(row.spec) as Required<CronOptions>;
  const paused = Number(row.paused) === 1;
  return {
    id: row.id,
    name: row.name,
    cron: pattern,
    timeZone,
    overlap,
    missed,
    tags: JSON.parse(row.tags) as string[],
    source: row.id.startsWith(CRON_PREFIX) ? "code" : "runtime",
    paused,
    nextAt: paused ? undefined : toDate(row.nextAt),
    lastRun: toLastRun(row),
    skipped: Number(row.skipped),
    error: row.error ?? undefined,
  };
}

export function toScheduleInfo(row: ScheduleRow): ScheduleInfo {
  return { ...toScheduleSummary(row), input: decodeValue(row.input) };
}

function toLastRun(row: Omit<ScheduleRow, "input">): LastRun | undefined {
  if (row.lastId === null) return undefined;
  return {
    id: row.lastId,
    at: new Date(Number(row.lastAt)),
    state: row.lastState ?? undefined,
    endedAt: toDate(row.lastEndedAt),
    deleted: Number(row.lastIsKept) === 0,
  };
}
