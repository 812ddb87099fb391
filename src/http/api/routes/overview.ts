import { choice, label, wholeNumber } from "../../../base/options.js";
import { VERSION } from "../../../base/version.js";
import { ACTIVITY_SPANS, type ActivitySpan, reportActivity } from "../../../monitoring/statistics/activity-report.js";
import { ChartHistory, HISTORY_MS } from "../../../monitoring/statistics/chart-history.js";
import type { DashboardSource } from "../../source.js";
import { readNumber } from "../params.js";
import type { Router } from "../router.js";
import type { ActivityReport, Charts, Summary } from "../types.js";

const SPANS = Object.keys(ACTIVITY_SPANS) as ActivitySpan[];

/** The queues: their counts, their charts and their pauses. */
export function overviewRoutes(router: Router, { client, monitor }: DashboardSource): void {
  const { access, statistics } = monitor;
  const { store, clock } = access;
  const recent = new ChartHistory();
  statistics.onRefresh((stats) => recent.add(stats));

  router.pollStatistics("/summary", async (): Promise<Summary> => {
    const counting = statistics.readForDashboard({ changed: router.takeChanged() });
    const [stats, vitals] = await Promise.all([counting, monitor.vitals()]);
    return {
      now: clock.wallNow() - vitals.clockSkewMs,
      version: VERSION,
      store: { dialect: store.dialect, location: store.location, sizeBytes: vitals.sizeBytes },
      nodes: stats.liveNodes,
      queues: stats.queues,
      hasMoreNames: stats.hasMoreNames,
      pauses: stats.fleet.pauses,
      problems: monitor.problemsIn(stats, vitals),
    };
  });

  router.pollStatistics("/charts", async ({ span, name }): Promise<Charts> => {
    const spanMs = wholeNumber("span", Number(span ?? HISTORY_MS), 1, HISTORY_MS);
    await statistics.readForDashboard();
    return recent.chart(spanMs, name);
  });

  router.poll(
    "/history",
    async ({ span = "24h", until, name }): Promise<ActivityReport> =>
      reportActivity(store, {
        span: choice("span", span, SPANS),
        endAt: readNumber("until", until),
        name: name === undefined ? undefined : label("name", name),
      }),
  );

  for (const action of ["pause", "resume"] as const) {
    router.act(`/${action}`, async ({ name, key }) => {
      await client[action](label("name", name), { key });
      return { changed: 1 };
    });
  }
}
