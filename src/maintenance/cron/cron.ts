import { Calendar } from "../../definitions/cron/calendar.js";
import type { TaskDefinition } from "../../definitions/definition.js";

/** A task that a node serves, and whose schedules it therefore ticks. */
export interface Schedule {
  readonly definition: TaskDefinition;
  /** The task's own `cron` option, if it has one, with its stored form. */
  readonly own: { readonly spec: string; readonly calendar: Calendar } | undefined;
}

/** Rejects for a bad pattern or time zone. */
export async function readSchedules(definitions: Iterable<TaskDefinition>): Promise<Schedule[]> {
  return Array.from(definitions, (definition) => {
    const { cron } = definition;
    return { definition, own: cron && { spec: JSON.stringify(cron), calendar: Calendar.of(cron, "cron.timeZone") } };
  });
}
