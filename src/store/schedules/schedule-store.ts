import type { Runner } from "../commit/runner.js";
import type { ScheduleStore } from "../contract.js";
import { CLIENT_READ, type Database, ENGINE_READ, ENGINE_WRITE } from "../database.js";
import type { Announced } from "../hints.js";
import type { Operation } from "../sql/query.js";
import { declareSchedule, deleteSchedule, setSchedule, setSchedulePaused } from "./change.js";
import { readDueSchedules, readSchedules } from "./due.js";
import { getSchedule, listSchedules } from "./read.js";
import { postponeSchedules, tickSchedules } from "./tick.js";
import { triggerSchedule } from "./trigger.js";

export function scheduleStore(database: Database, runner: Runner): ScheduleStore {
  const sets = runner.groupCommit("client");
  const write = <Result>(tx: unknown, operation: () => Operation<Announced<Result>>): Result | Promise<Result> =>
    tx === undefined ? runner.writeAlone(operation, "client") : runner.writeInside(tx, operation);
  return {
    getSchedule: (id) => database.run(() => getSchedule(id), CLIENT_READ),
    listSchedules: (page) => database.run(() => listSchedules(page), CLIENT_READ),
    setSchedule: (schedule, tx) =>
      tx === undefined
        ? sets(() => setSchedule(schedule, false), schedule.input.length + BYTES_PER_SET)
        : write(tx, () => setSchedule(schedule, true)),
    deleteSchedule: (id, tx) => write(tx, () => deleteSchedule(id)),
    setSchedulePaused: (id, isPaused, tx) => write(tx, () => setSchedulePaused(id, isPaused)),
    triggerSchedule: (trigger, tx) => write(tx, () => triggerSchedule(trigger, tx !== undefined)),

    readSchedules: (names) => database.run(() => readSchedules(names), ENGINE_READ),
    declareSchedule: (declaration) => database.run(() => declareSchedule(declaration), ENGINE_WRITE),
    readDueSchedules: (names, now) => database.run(() => readDueSchedules(names, now), ENGINE_WRITE),
    async tickSchedules(batches, revision) {
      // Sorted, because each name's count of waiting tasks has a lock.
      const sorted = batches.toSorted((a, b) => (a.name < b.name ? -1 : 1));
      const settled = await runner.writeTogether(
        sorted.map((batch) => () => tickSchedules(batch, revision)),
        ENGINE_WRITE,
      );
      return settled.flatMap((each) => {
        if (each.status === "rejected") throw each.reason;
        return each.value;
      });
    },
    postponeSchedules: (failures, retryAt) => database.run(() => postponeSchedules(failures, retryAt), ENGINE_WRITE),
  };
}

/** Each `set` has statements of its own. Counting them as this many bytes keeps a shared transaction short. */
const BYTES_PER_SET = 20_000;
