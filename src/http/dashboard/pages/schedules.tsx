import type { FleetView } from "../../api/types.js";
import { ScheduleAction } from "../actions.js";
import { useLive } from "../api.js";
import { Badge, Card, Empty, Heading, Loaded, Notice, State, Table, When } from "../parts.js";
import { link } from "../route.js";
import { useSummary } from "../summary.js";

export function Schedules() {
  const { queues } = useSummary();
  const queueOf = (name: string) => queues.find((queue) => queue.name === name);
  return (
    <>
      <Heading title="Schedules" about="Each tick makes one task, whichever nodes are running." />
      <Loaded live={useLive<FleetView>("fleet")}>
        {({ schedules, hasMoreSchedules }) => (
          <Card>
            {hasMoreSchedules && (
              <Notice
                tone="busy"
                message={`These are the first ${schedules.length}.`}
                remedy="`watchbill schedules` lists them all."
              />
            )}
            <Table
              rows={schedules}
              keyOf={({ id }) => id}
              empty={
                <Empty title="No schedules">
                  Give a task one with <code>{'{ cron: "0 3 * * *" }'}</code>, or call <code>client.schedules.set</code>
                  .
                </Empty>
              }
              columns={[
                {
                  title: "Schedule",
                  cell: ({ id, name, paused, error }) => (
                    <div class="row tight">
                      <a class="clip quiet strong" href={link("tasks", { name })}>
                        {id}
                      </a>
                      {paused && <Badge tone="warn">paused</Badge>}
                      {queueOf(name)?.paused && <Badge tone="warn">task paused</Badge>}
                      {error !== undefined && (
                        <span title={error}>
                          <Badge tone="bad">failing</Badge>
                        </span>
                      )}
                    </div>
                  ),
                },
                { title: "Pattern", class: "minor", cell: ({ pattern }) => <code>{pattern}</code> },
                { title: "Time zone", class: "minor", cell: ({ timeZone }) => timeZone },
                {
                  title: "Next",
                  cell: ({ name, paused, nextAt }) =>
                    queueOf(name)?.servedBy ? <When at={paused ? null : nextAt} /> : <Badge tone="bad">unserved</Badge>,
                },
                {
                  title: "Last run",
                  class: "minor",
                  cell: ({ last }) =>
                    last?.state && (
                      <a href={last.deleted ? undefined : link("task", { id: last.id })}>
                        <State state={last.state} />
                      </a>
                    ),
                },
                { title: "Skipped", class: "minor", cell: ({ skipped }) => skipped },
                {
                  title: "",
                  class: "number",
                  cell: ({ id, paused }) => <ScheduleAction id={id} isPaused={paused} />,
                },
              ]}
            />
          </Card>
        )}
      </Loaded>
    </>
  );
}
