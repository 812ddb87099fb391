import type { ComponentChildren } from "preact";
import type { Queue } from "../../../monitoring/statistics/queue-statistics.js";
import type { LimitList, LimitUse } from "../../api/types.js";
import { AddOverride, OverrideActions, windowText } from "../actions/override.js";
import { count } from "../format.js";
import { useLive } from "../live.js";
import { Badge, Card, Empty, Heading, Loaded } from "../parts/basics.js";
import { type Column, Table } from "../parts/table.js";
import { link } from "../route.js";
import { countIn, useSummary } from "../summary.js";

export function Limits() {
  const { queues } = useSummary();
  const empty = (
    <Empty title="No limits">
      No running node has a task with <code>concurrency</code>, <code>throttle</code> or <code>limit</code>.
    </Empty>
  );
  return (
    <>
      <Heading title="Limits" about="What holds tasks back across the fleet, and how much of it is in use.">
        <AddOverride names={queues.map(({ name }) => name)} />
      </Heading>
      <Loaded live={useLive<LimitList>("limits", {}, { everyMs: 2000 })}>
        {({ limits, hasMore }) => (
          <Card>
            <Table
              rows={limits}
              keyOf={({ scope, name, key }) => JSON.stringify([scope, name, key])}
              columns={columns(queues)}
              empty={empty}
            />
            {hasMore && <footer>There are more overrides than these.</footer>}
          </Card>
        )}
      </Loaded>
    </>
  );
}

/** Each part gets a line of its own, so that the table fits a laptop's screen. */
function describe({ concurrency, throttle }: LimitUse["declared"] = {}): string[] {
  const parts = [
    concurrency && `${count(concurrency)} at once`,
    throttle && `${count(throttle.max)} per ${windowText(throttle.perMs)}`,
  ];
  return parts.filter((part) => typeof part === "string");
}

const lines = (parts: readonly ComponentChildren[]) =>
  parts.length === 0 ? undefined : (
    <div class="row lines">
      {parts.map((part) => (
        <span>{part}</span>
      ))}
    </div>
  );

const Use = ({ used, most }: { used: number; most: number }) => (
  <div class="row tight">
    <div class={`track load ${used >= most ? "warn" : "busy"}`}>
      <i style={{ width: `${100 * Math.min(1, used / most)}%` }} />
    </div>
    {count(used)} / {count(most)}
  </div>
);

function title({ scope, name, key, tasks }: LimitUse) {
  return (
    <>
      <span class="text strong">{name}</span> {scope === "limit" && <Badge tone="calm">shared</Badge>}{" "}
      {tasks.length === 0 && <Badge tone="warn">unserved</Badge>}
      {key !== undefined && (
        <small class="text">
          key{" "}
          <a class="mono" href={link("tasks", { name, key })}>
            {key}
          </a>
        </small>
      )}
      {scope === "limit" && <small class="text">{tasks.join(", ")}</small>}
    </>
  );
}

const columns = (queues: readonly Queue[]): Column<LimitUse>[] => [
  { title: "Limit", class: "wide", cell: title },
  {
    title: "Running",
    cell({ running, declared, override }) {
      const most = override?.concurrency ?? declared.concurrency;
      return most === undefined ? count(running) : <Use used={running} most={most} />;
    },
  },
  {
    title: "Starts in the window",
    cell({ started = 0, declared, override }) {
      const throttle = override?.throttle ?? declared.throttle;
      return throttle && <Use used={started} most={throttle.max} />;
    },
  },
  {
    title: "Waiting",
    class: "number",
    cell({ scope, name, key, tasks }) {
      const names = scope === "task" ? [name] : tasks;
      return key === undefined
        ? countIn(
            queues.filter((queue) => names.includes(queue.name)),
            "waiting",
          )
        : undefined;
    },
  },
  {
    title: "In the code",
    cell: ({ declared, perKey }) =>
      lines([...describe(declared), ...describe(perKey).map((part) => <small>each key: {part}</small>)]),
  },
  {
    title: "Override",
    cell: ({ override }) => lines(describe(override).map((part) => <Badge tone="warn">{part}</Badge>)),
  },
  { title: "", class: "number", cell: (limit) => <OverrideActions limit={limit} /> },
];
