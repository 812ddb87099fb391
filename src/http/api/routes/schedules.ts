import { label } from "../../../base/options.js";
import { toScheduleSummary } from "../../../client/schedules/schedule-info.js";
import { isSkippingTicks } from "../../../monitoring/diagnosis/skipped-ticks.js";
import type { ScheduleRow } from "../../../store/contract.js";
import type { DashboardSource } from "../../source.js";
import type { Router } from "../router.js";
import type { ScheduleList, ScheduleView } from "../types.js";

const PAGE = 50;

export function scheduleRoutes(router: Router, { client, monitor }: DashboardSource): void {
  router.poll("/schedules", async ({ name, cursor }): Promise<ScheduleList> => {
    const rows = await monitor.access.store.listSchedules({
      name: name === undefined ? undefined : label("name", name),
      afterId: cursor === undefined ? undefined : label("cursor", cursor),
      onlyFailing: false,
      limit: PAGE + 1,
    });
    return { schedules: rows.slice(0, PAGE).map(toView), cursor: rows.length > PAGE ? rows[PAGE - 1]?.id : undefined };
  });

  for (const action of ["pause", "resume"] as const) {
    router.act(`/${action}-schedule`, async ({ id }) => {
      await client.schedules[action](label("id", id));
      return { changed: 1 };
    });
  }
  router.act("/trigger-schedule", async ({ id }) => {
    const run = await client.schedules.trigger(label("id", id));
    return { changed: Number(run.created), id: run.id };
  });
  router.act("/delete-schedule", async ({ id }) => ({
    changed: Number(await client.schedules.delete(label("id", id))),
  }));
}

function toView(row: ScheduleRow): ScheduleView {
  const { id, name, cron, timeZone, source, paused, skipped, error, nextAt, lastRun } = toScheduleSummary(row);
  return {
    id,
    name,
    pattern: cron,
    timeZone,
    source,
    paused,
    skipped,
    isSkipping: isSkippingTicks(row),
    error,
    nextAt: nextAt?.getTime() ?? null,
    last: lastRun && { id: lastRun.id, at: lastRun.at.getTime(), state: lastRun.state, deleted: lastRun.deleted },
  };
}
