import type { ActivityMeasure, ActivityReport, ActivitySpan } from "../../api/types.js";
import type { Params } from "../api.js";
import { count, duration, moment, plural, short } from "../format.js";
import { useLive } from "../live.js";
import { Card, Empty, Heading, Loaded, Tabs } from "../parts/basics.js";
import { Chart, colourOf, Swatch } from "../parts/chart.js";
import { type Column, Table } from "../parts/table.js";
import { link } from "../route.js";
import { useSummary } from "../summary.js";

type Sums = ActivityReport["names"][number];

const SPANS: readonly ActivitySpan[] = ["1h", "6h", "24h", "7d"];
const KEPT_MS = 7 * 86_400_000;
const COUNTS = { done: "Done", failed: "Failed attempts", dead: "Died" } as const;
const MEANS = { waitMs: "Mean wait", runMs: "Mean run time" } as const;

export function History({ params }: { params: Params }) {
  const { name, until } = params;
  const span = SPANS.find((each) => each === params.span) ?? "24h";
  const live = useLive<ActivityReport>("history", { span, until, name }, { everyMs: 30_000 });
  const about = name ? (
    <a href={link("history", { span, until })}>Back to all names</a>
  ) : (
    "What the fleet has done in the last week. Nodes report once a minute, so the newest point is still growing."
  );
  return (
    <>
      <Heading title={name ?? "History"} about={about}>
        <Tabs
          label="Time span"
          tabs={SPANS.map((text) => ({ text, href: link("history", { name, span: text, until }), on: text === span }))}
        />
      </Heading>
      <Loaded live={live}>{(report) => <Report report={report} params={{ name, span, until }} />}</Loaded>
    </>
  );
}

function Report({ report, params }: { report: ActivityReport; params: Params }) {
  const { now } = useSummary();
  const { since, until, stepMs, names, takeovers } = report;
  const later = 2 * until - since;
  const chart = (measure: ActivityMeasure, title: string, format: (value: number) => string, total?: string) => (
    <Card key={measure} title={title} aside={<b>{total}</b>}>
      <Chart charts={report} measure={measure} label={title} format={format} />
    </Card>
  );
  const sum = (field: keyof typeof COUNTS | keyof typeof MEANS | "starts" | "runs"): number =>
    names.reduce((total, each) => total + each[field], 0);
  return (
    <>
      <div class="heading">
        <span class="muted">
          {moment(since)} to {until > now ? "now" : moment(until)}, a point for every {duration(stepMs)}
        </span>
        <div class="row">
          {since > now - KEPT_MS + 3_600_000 && (
            <a class="button small" href={link("history", { ...params, until: String(since) })}>
              Earlier
            </a>
          )}
          {params.until && (
            <a
              class="button small"
              href={link("history", { ...params, until: later < now ? String(later) : undefined })}
            >
              Later
            </a>
          )}
        </div>
      </div>
      {names.length > 0 && (
        <>
          <div class="charts">
            {(["done", "failed", "dead"] as const).map((each) => chart(each, COUNTS[each], short, count(sum(each))))}
          </div>
          <div class="charts two">
            {chart("waitMs", MEANS.waitMs, duration, mean(sum("waitMs"), sum("starts")))}
            {chart("runMs", MEANS.runMs, duration, mean(sum("runMs"), sum("runs")))}
          </div>
        </>
      )}
      <Card
        title="By name"
        aside={
          names.length > 0 &&
          takeovers.length > 0 && (
            <a class="takeover-key" href={link("fleet")}>
              {plural(takeovers.length, "takeover")} in the charts
            </a>
          )
        }
      >
        <Table
          rows={names}
          keyOf={({ name }) => name}
          columns={columns(report, params)}
          empty={<Empty title="Nothing ran in this time" />}
        />
        {report.hasMoreNames && <footer>These are the {names.length} busiest names. There are more.</footer>}
      </Card>
    </>
  );
}

const mean = (sumMs: number, among: number): string | undefined => (among > 0 ? duration(sumMs / among) : undefined);

function columns(report: ActivityReport, params: Params): Column<Sums>[] {
  const number = (title: string, cell: Column<Sums>["cell"]): Column<Sums> => ({ title, class: "number", cell });
  function title({ name }: Sums) {
    const index = report.series.findIndex((series) => series.name === name);
    return (
      <div class="row tight">
        <Swatch colour={index >= 0 ? colourOf(report, index) : "--faint"} />
        <a class="text quiet strong" href={link("history", { ...params, name })}>
          {name}
        </a>
      </div>
    );
  }
  const deaths = ({ name, dead }: Sums) =>
    dead === 0 ? (
      0
    ) : (
      <a class="error" href={link("dead", { name })}>
        {count(dead)}
      </a>
    );
  return [
    { title: "Name", cell: title },
    number(COUNTS.done, ({ done }) => count(done)),
    number(COUNTS.failed, ({ failed }) => count(failed)),
    number(COUNTS.dead, deaths),
    number(MEANS.waitMs, ({ waitMs, starts }) => mean(waitMs, starts)),
    number("Longest wait", ({ maxWaitMs, starts }) => (starts > 0 ? duration(maxWaitMs) : undefined)),
    number(MEANS.runMs, ({ runMs, runs }) => mean(runMs, runs)),
    number("Longest run", ({ maxRunMs, runs }) => (runs > 0 ? duration(maxRunMs) : undefined)),
  ];
}
