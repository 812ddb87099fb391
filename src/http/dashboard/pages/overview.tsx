import type { ComponentChildren } from "preact";
import type { Charts } from "../../api/types.js";
import type { Queue } from "../../../monitoring/statistics/queue-statistics.js";
import { PauseAction } from "../actions/pause.js";
import type { Params } from "../api.js";
import { count, duration, plural, short } from "../format.js";
import { useLive } from "../live.js";
import { Badge, Card, Empty, Heading, Notice, Tabs } from "../parts/basics.js";
import { Chart, colourOf, Swatch } from "../parts/chart.js";
import { type Column, Table } from "../parts/table.js";
import { When } from "../parts/when.js";
import { link } from "../route.js";
import { countIn, named, sum, tasksIn, useSummary } from "../summary.js";

const SPANS = { "5m": 300_000, "15m": 900_000, "1h": 3_600_000 } as const;
const rate = (perSecond: number): string => `${short(perSecond)}/s`;
/** Tasks that the store counts as running, though no live node could be running them. */
const strandedIn = ({ servedBy, counts }: Queue): number => (servedBy === 0 ? counts.running : 0);

export function Overview({ params }: { params: Params }) {
  const { queues: all, hasMoreNames, pauses, nodes } = useSummary();
  const { name } = params;
  const span = Object.hasOwn(SPANS, params.span ?? "") ? (params.span as keyof typeof SPANS) : "15m";
  const { data: charts } = useLive<Charts>("charts", { span: String(SPANS[span]), name }, { everyMs: 2000 });
  const queues = named(all, name);
  const oldestWaitMs = Math.max(0, ...queues.map((queue) => queue.oldestWaitMs));
  const stranded = sum(queues, strandedIn);
  const keyPauses = pauses.filter((pause) => pause.key !== null && pause.name === (name ?? pause.name));
  if (all.length === 0) return <Welcome hasNodes={nodes > 0} />;
  return (
    <>
      <Heading title={name ?? "Overview"} about={name && <a href={link("overview", { span })}>Back to all names</a>}>
        <Tabs
          label="Time span"
          tabs={[
            ...Object.keys(SPANS).map((text) => ({
              text,
              href: link("overview", { name, span: text }),
              on: text === span,
            })),
            { text: "Longer", href: link("history", { name }), on: false },
          ]}
        />
      </Heading>
      {nodes === 0 && (
        <Notice tone="bad" message="No node is running, so no task starts." remedy="Start one with `watchbill run`." />
      )}
      {hasMoreNames && (
        <Notice
          tone="busy"
          message={`There are more than ${all.length} names, and these figures cover only ${all.length}.`}
          remedy="The Tasks page finds any name, and `watchbill status` counts them all."
        />
      )}
      <div class="tiles">
        <Tile
          label="Running"
          href={link("tasks", { state: "running", name })}
          value={count(tasksIn(queues, "running") - stranded)}
        >
          {stranded > 0 ? (
            <span class="error">{count(stranded)} held by nodes that have stopped</span>
          ) : (
            `on ${plural(name ? sum(queues, ({ servedBy }) => servedBy) : nodes, "node")}`
          )}
        </Tile>
        <Tile label="Scheduled" href={link("tasks", { state: "scheduled", name })} value={countIn(queues, "scheduled")}>
          delayed or backing off
        </Tile>
        <Tile label="Suspended" href={link("tasks", { state: "suspended", name })} value={countIn(queues, "suspended")}>
          asleep or awaiting
        </Tile>
        <Tile
          label="Dead"
          href={link("dead", { name })}
          value={countIn(queues, "dead")}
          isBad={tasksIn(queues, "dead") > 0}
        >
          {count(Math.round(60 * sum(queues, ({ deadPerSecond }) => deadPerSecond)))} in the last minute
        </Tile>
      </div>
      <div class="charts">
        <Card title="Throughput" aside={<b>{rate(sum(queues, ({ donePerSecond }) => donePerSecond))}</b>}>
          {charts && <Chart charts={charts} measure="throughput" label="Throughput" format={rate} />}
        </Card>
        <Card title="Backlog" aside={<b>{countIn(queues, "waiting")}</b>}>
          {charts && <Chart charts={charts} measure="backlog" label="Backlog" format={short} />}
        </Card>
        <Card title="Oldest wait" aside={<b>{oldestWaitMs > 0 ? duration(oldestWaitMs) : "none"}</b>}>
          {charts && <Chart charts={charts} measure="oldestWaitMs" label="Oldest wait" format={duration} />}
        </Card>
      </div>
      <Card
        title="By name"
        aside={
          !!charts?.takeovers.length && (
            <a class="takeover-key" href={link("fleet")}>
              {plural(charts.takeovers.length, "takeover")} in the charts
            </a>
          )
        }
      >
        <Table
          rows={queues}
          keyOf={(queue) => queue.name}
          columns={queueColumns(charts, span)}
          empty={<Empty title="No task has this name">No live node serves it, either.</Empty>}
        />
      </Card>
      {keyPauses.length > 0 && (
        <Card title="Paused keys">
          <Table
            rows={keyPauses}
            keyOf={(pause) => JSON.stringify([pause.name, pause.key])}
            empty={null}
            columns={[
              { title: "Name", cell: (pause) => <span class="text">{pause.name}</span> },
              { title: "Key", class: "wide", cell: ({ key }) => <span class="mono text">{key}</span> },
              {
                title: "Ends",
                cell: ({ until }) => (until === null ? "when resumed" : <When at={until} />),
              },
              {
                title: "",
                class: "number",
                cell: (pause) => <PauseAction name={pause.name} taskKey={pause.key as string} isPaused />,
              },
            ]}
          />
        </Card>
      )}
    </>
  );
}

interface TileProps {
  readonly label: string;
  readonly href: string;
  readonly value: string;
  readonly isBad?: boolean;
  readonly children: ComponentChildren;
}

const Tile = ({ label, href, value, isBad, children }: TileProps) => (
  <a class="card tile" href={href}>
    <span>{label}</span>
    <b class={isBad ? "error" : undefined}>{value}</b>
    <small>{children}</small>
  </a>
);

function queueColumns(charts: Charts | undefined, span: string): Column<Queue>[] {
  const tally = (title: string, state: keyof Queue["counts"]): Column<Queue> => ({
    title,
    class: "number",
    cell: (queue) =>
      queue.counts[state] === 0 ? (
        <span class="faint">0</span>
      ) : (
        <a
          class={state === "dead" || (state === "running" && strandedIn(queue) > 0) ? "error" : "quiet"}
          href={link("tasks", { name: queue.name, state })}
        >
          {countIn([queue], state)}
        </a>
      ),
  });
  function title({ name, paused, servedBy, counts }: Queue) {
    const index = charts?.series.findIndex((series) => series.name === name) ?? -1;
    return (
      <div class="row tight">
        <Swatch colour={charts && index >= 0 ? colourOf(charts, index) : "--line"} />
        <a class="text quiet strong" href={link("overview", { name, span })}>
          {name}
        </a>
        {paused && <Badge tone="warn">paused</Badge>}
        {servedBy === 0 && counts.waiting + counts.running + counts.scheduled + counts.suspended > 0 && (
          <Badge tone="bad">unserved</Badge>
        )}
      </div>
    );
  }
  return [
    { title: "Name", cell: title },
    {
      title: "Throughput",
      class: "number",
      cell: ({ donePerSecond }) => (donePerSecond > 0 ? rate(donePerSecond) : undefined),
    },
    tally("Waiting", "waiting"),
    {
      title: "Oldest wait",
      class: "number",
      cell: ({ oldestWaitMs }) => (oldestWaitMs > 0 ? duration(oldestWaitMs) : undefined),
    },
    tally("Running", "running"),
    tally("Scheduled", "scheduled"),
    tally("Suspended", "suspended"),
    tally("Done", "done"),
    tally("Dead", "dead"),
    { title: "", class: "number", cell: ({ name, paused }) => <PauseAction name={name} isPaused={paused} /> },
  ];
}

const Welcome = ({ hasNodes }: { hasNodes: boolean }) => (
  <>
    <Heading title="Overview" />
    <Card>
      <Empty title="No tasks yet">
        {hasNodes ? "The nodes that are running serve no tasks." : "No node is running on this store."} Start one with{" "}
        <code>watchbill run tasks.ts</code>, and give it work with <code>watchbill enqueue</code>. This page follows by
        itself.
      </Empty>
    </Card>
  </>
);
