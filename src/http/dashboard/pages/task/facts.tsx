import type { ComponentChildren } from "preact";
import type { TaskView } from "../../../api/types.js";
import { moment, relative } from "../../format.js";
import { Card, TaskLink } from "../../parts/basics.js";
import { ranFor } from "../../parts/task-table.js";
import { link } from "../../route.js";
import { useNow } from "../../summary.js";

export function Facts({ task }: { task: TaskView }) {
  const now = useNow();
  const { key, tags, parentId, node, step } = task;
  const time = (at: number | null) =>
    at !== null && (
      <>
        {relative(at, now)} <small class="text">{moment(at)}</small>
      </>
    );
  const search = (condition: "key" | "tag", value: string) => (
    <a class="mono line" href={link("tasks", { [condition]: value })}>
      {value}
    </a>
  );
  const facts: [string, ComponentChildren][] = [
    ["Enqueued", time(task.createdAt)],
    ["Last started", time(task.startedAt)],
    ["Ended", time(task.endedAt)],
    ["Ran for", ranFor(task)],
    ["Attempts", task.attempts],
    ["Crashes", task.crashes > 0 && task.crashes],
    step === undefined ? ["Last recorded", task.lastStep] : ["Step", step],
    ["Node", node && <span class="mono">{node}</span>],
    ["Key", key && search("key", key)],
    ["Tags", tags.length > 0 && tags.map((tag) => search("tag", tag))],
    ["Parent", parentId && <TaskLink id={parentId} />],
    ["Priority", task.priority],
    ["Version", task.version],
  ];
  return (
    <Card title="Details">
      <dl>
        {facts
          .filter(([, value]) => value !== undefined && value !== false)
          .map(([term, value]) => (
            <div key={term}>
              <dt>{term}</dt>
              <dd>{value}</dd>
            </div>
          ))}
      </dl>
    </Card>
  );
}
