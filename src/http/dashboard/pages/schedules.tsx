import type { Queue } from "../../../monitoring/statistics/queue-statistics.js";
import type { ScheduleList, ScheduleView } from "../../api/types.js";
import { ScheduleActions } from "../actions/schedule.js";
import type { Params } from "../api.js";
import { count, moment } from "../format.js";
import { useLive } from "../live.js";
import { Badge, Card, Empty, Heading, Loaded, State } from "../parts/basics.js";
import { FilterForm } from "../parts/filter-form.js";
import { Pager } from "../parts/pager.js";
import { type Column, Table } from "../parts/table.js";
import { When } from "../parts/when.js";
import { go, link } from "../route.js";
import { useSummary } from "../summary.js";

export function Schedules({ params }: { params: Params }) {
  const { name, cursor: from } = params;
  const { queues } = useSummary();
  const live = useLive<ScheduleList>("schedules", { name, cursor: from }, { everyMs: 2000, holds: true });
  const fields = [{ name: "name", label: "Task name", suggestions: queues.map((queue) => queue.name) }];
  const empty = (
    <Empty title="No schedules">
      Give a task one with <code>{'{ cron: "0 3 * * *" }'}</code>, or call <code>client.schedules.set</code>.
    </Empty>
  );
  return (
    <>
      <Heading title="Schedules" about="Each tick makes one task, whichever nodes are running." />
      <FilterForm fields={fields} values={{ name }} onApply={(typed) => go("schedules", typed)} />
      <Loaded live={live}>
        {({ schedules, cursor }) => (
          <Card>
            <Table rows={schedules} keyOf={({ id }) => id} empty={empty} columns={columns(queues)} />
            <Pager page="schedules" params={params} next={cursor} isEmpty={schedules.length === 0} />
          </Card>
        )}
      </Loaded>
    </>
  );
}

const columns = (queues: readonly Queue[]): Column<ScheduleView>[] => [
  { title: "Schedule", class: "wide", cell: (schedule) => <Title schedule={schedule} /> },
  {
    title: "Pattern",
    cell: ({ pattern, timeZone }) => (
      <>
        <code>{pattern}</code> <small class="text">{timeZone}</small>
      </>
    ),
  },
  {
    title: "Next",
    cell: (schedule) =>
      nextTick(
        schedule,
        queues.find(({ name }) => name === schedule.name),
      ),
  },
  { title: "Last run", cell: lastRun },
  { title: "Skipped", class: "number", cell: ({ skipped }) => count(skipped) },
  { title: "", class: "number", cell: (schedule) => <ScheduleActions schedule={schedule} /> },
];

function Title({ schedule: { id, name, error, isSkipping } }: { schedule: ScheduleView }) {
  return (
    <>
      <span class="text strong">{id}</span> {error !== undefined && <Badge tone="bad">failing</Badge>}{" "}
      {isSkipping && <Badge tone="warn">dropping ticks</Badge>}
      <small class="text">
        runs <a href={link("tasks", { name })}>{name}</a>
      </small>
      {error !== undefined && <small class="text error">{error}</small>}
      {isSkipping && <small class="text">Its last run has not ended, so it makes no new one.</small>}
    </>
  );
}

function nextTick({ paused, nextAt, timeZone }: ScheduleView, queue: Queue | undefined) {
  if (paused) return <Badge tone="warn">paused</Badge>;
  if (queue?.paused) return <Badge tone="warn">task paused</Badge>;
  if (!queue?.servedBy) return <Badge tone="bad">unserved</Badge>;
  if (nextAt === null) return undefined;
  return (
    <>
      <When at={nextAt} /> <small class="line">{moment(nextAt, timeZone)}</small>
    </>
  );
}

function lastRun({ last }: ScheduleView) {
  if (!last) return "never";
  const state = last.state && <State state={last.state} />;
  return (
    <>
      {last.deleted ? state : <a href={link("task", { id: last.id })}>{state}</a>} <When at={last.at} />{" "}
      {last.deleted && <small class="line">no longer kept</small>}
    </>
  );
}
