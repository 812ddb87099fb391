import { createHash } from "node:crypto";
import { Alarm } from "../base/alarm.js";
import { hasCode } from "../base/errors.js";
import type { Logger } from "../base/logger.js";
import { encodeValue } from "../base/values.js";
import type { StoreAccess } from "../store/access.js";
import type { StoredSchedule } from "../store/operations/schedules.js";
import { Calendar } from "./calendar.js";
import type { TaskPlan } from "./plan.js";
import type { CronOptions } from "./types.js";

export interface Schedule {
  readonly plan: TaskPlan;
  readonly cron: Required<CronOptions>;
  readonly calendar: Calendar;
}

/** Throws for a bad pattern or time zone. */
export function readSchedules(plans: Iterable<TaskPlan>): Promise<Schedule[]> {
  return Promise.all([...plans].flatMap((plan) => (plan.cron ? [toSchedule(plan, plan.cron)] : [])));
}

async function toSchedule(plan: TaskPlan, cron: Required<CronOptions>): Promise<Schedule> {
  return { plan, cron, calendar: await Calendar.of(cron) };
}

export interface CronParts {
  readonly access: StoreAccess;
  readonly schedules: readonly Schedule[];
  readonly owner: () => string | undefined;
  readonly isReadOnly: () => boolean;
  readonly logger: Logger;
}

const LOOK_AGAIN_MS = { usual: 15_000, soon: 250 } as const;

/**
 * Ticks the schedules that this node's code declares, and no others: so one that no code declares any more stops.
 * A starting node's declaration replaces the stored one. After that it gives way to any other whose author is alive.
 */
export function runCron(parts: CronParts, declared: Set<string>, signal: AbortSignal): Promise<void> {
  const { access, schedules, isReadOnly } = parts;
  const { store, clock } = access;
  const alarm = new Alarm(clock);
  return alarm.loop(signal, async () => {
    const owner = parts.owner();
    if (owner === undefined || isReadOnly()) return alarm.ringIn(LOOK_AGAIN_MS.soon);
    const { now, schedules: rows } = await store.readSchedules(schedules.map(({ plan }) => plan.name));
    alarm.ringIn(LOOK_AGAIN_MS.usual);
    for (const schedule of schedules) {
      const { name } = schedule.plan;
      const spec = JSON.stringify(schedule.cron);
      const row = rows.find((stored) => stored.name === name);
      if (!declared.has(name) || !row || (row.spec !== spec && !row.authorIsAlive)) {
        await store.declareSchedule(name, spec, schedule.calendar.next(now), owner);
        declared.add(name);
        alarm.ring();
      } else if (row.spec === spec && row.nextAt !== null) {
        if (row.nextAt <= now) await tick(parts, schedule, { ...row, nextAt: row.nextAt }, now);
        alarm.ringIn(row.nextAt - now);
      }
    }
  });
}

async function tick(
  { access, logger }: CronParts,
  schedule: Schedule,
  row: StoredSchedule & { nextAt: number },
  now: number,
): Promise<void> {
  const { plan, cron, calendar } = schedule;
  const { name, version, maxWaiting } = plan;
  const stem = name.length > 200 ? createHash("sha256").update(name).digest("hex") : name;
  const tasks = calendar.due(row.nextAt, now, cron.missed).map((at) => {
    return {
      id: `${stem}@${new Date(at).toISOString()}`,
      nonce: 0,
      priority: 0,
      input: encodeValue(undefined, "input"),
      at,
    };
  });
  const move = { spec: row.spec, from: row.nextAt, to: calendar.next(now), skipIfUnfinished: cron.overlap === "skip" };
  try {
    await access.store.tickSchedule({ ...move, runs: { name, version, maxWaiting, tasks } });
  } catch (error) {
    if (!hasCode(error, "QUEUE_FULL", "ID_CONFLICT")) throw error;
    logger.warn({ task: name }, `A cron tick was skipped. ${error.message}`);
    await access.store.tickSchedule({ ...move, runs: { name, tasks: [] } });
  }
  access.hints.publish({ kind: "work", name });
}
