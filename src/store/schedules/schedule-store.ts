import type { Runner } from "../commit/runner.js";
import type { ScheduleStore } from "../contract.js";
import { type Database, ENGINE_READ, ENGINE_WRITE } from "../database.js";
import { declareSchedule, readSchedules, tickSchedule } from "./schedules.js";

export function scheduleStore(database: Database, runner: Runner): ScheduleStore {
  return {
    readSchedules: (wanted) => database.run(() => readSchedules(wanted), ENGINE_READ),
    declareSchedule: (...schedule) => database.run(() => declareSchedule(...schedule), ENGINE_WRITE),
    tickSchedule: (tick) => runner.write(() => tickSchedule(tick), ENGINE_WRITE),
  };
}
