import { useState } from "preact/hooks";
import { ACTION_STATES, OBSTACLES } from "../../../../client/wording.js";
import type { TaskView } from "../../../api/types.js";
import { AnswerButton } from "../../actions/answer.js";
import { CancelButton, DeleteButton, RepairButton, RetryButton, RunNowButton } from "../../actions/task.js";
import type { Params } from "../../api.js";
import { sentence } from "../../format.js";
import { useLive } from "../../live.js";
import { Card, Heading, Loaded, Notice, State } from "../../parts/basics.js";
import { ShowAll } from "../../parts/value.js";
import { WaitsFor } from "../../parts/waiter-table.js";
import { When } from "../../parts/when.js";
import { link } from "../../route.js";
import { ChildrenCard } from "./children.js";
import { ErrorDetails } from "./error.js";
import { Facts } from "./facts.js";
import { Steps } from "./steps.js";
import { Stream } from "./stream.js";
import { Timeline } from "./timeline.js";

const VALUES = { input: "Input", result: "Result", progress: "Progress", meta: "Meta" } as const;

export const Task = ({ params: { id } }: { params: Params }) => <LiveTask key={id} id={id} />;

function LiveTask({ id }: { id: string | undefined }) {
  const [offsets, setOffsets] = useState<Params>({});
  const moveTo = (list: "steps" | "timeline") => (offset: number | undefined) =>
    setOffsets({ ...offsets, [list]: offset?.toString() });
  return (
    <Loaded live={useLive<TaskView>("task", { id, ...offsets }, { keepsLast: true })}>
      {(task) => (
        <>
          <Title task={task} />
          <Obstacle task={task} />
          <div class="split">
            <div class="stack">
              {task.error && (
                <Card title={task.state === "dead" ? "Error" : "Last error"}>
                  <ErrorDetails error={task.error} />
                </Card>
              )}
              {task.steps.total > 0 && <ChildrenCard id={task.id} />}
              {task.steps.total > 0 && <Steps task={task} onMove={moveTo("steps")} />}
              <Stream id={task.id} />
              <Timeline task={task} onMove={moveTo("timeline")} />
            </div>
            <div class="stack">
              <Facts task={task} />
              <Values task={task} />
            </div>
          </div>
        </>
      )}
    </Loaded>
  );
}

function Title({ task: { id, name, state } }: { task: TaskView }) {
  const mayRetry = ACTION_STATES.retry.includes(state);
  const title = (
    <>
      <span class="mono">{id}</span> <State state={state} />
    </>
  );
  return (
    <Heading title={title} about={<a href={link("tasks", { name })}>{name}</a>}>
      {mayRetry && <RetryButton id={id} class="primary" />}
      {mayRetry && <RepairButton id={id} />}
      {state === "scheduled" && <RunNowButton id={id} />}
      {ACTION_STATES.cancel.includes(state) && <CancelButton id={id} />}
      <DeleteButton id={id} name={name} />
    </Heading>
  );
}

/** Why the task is not running, and what it waits for. */
function Obstacle({ task: { id, state, blockedBy, limit, waits, runAt } }: { task: TaskView }) {
  const isTimed = runAt !== null && (state === "scheduled" || state === "suspended");
  const isNamedBelow = waits.length > 0 && (blockedBy === "tuple" || blockedBy === "message");
  return (
    <>
      {blockedBy && !isNamedBelow && (
        <Notice tone={state === "waiting" ? "warn" : "calm"} message={sentence(OBSTACLES[blockedBy])}>
          {isTimed && (
            <>
              Due: <When at={runAt} />.
            </>
          )}
          {limit !== undefined && (
            <>
              That is <a href={link("limits")}>{limit}</a>.
            </>
          )}
        </Notice>
      )}
      {waits.map(({ step, awaited, timeoutAt }) => (
        <div key={step} class="notice calm heading" role="status">
          <span>
            <strong>Step {step} waits for</strong> <WaitsFor awaited={awaited} />.{" "}
            {timeoutAt !== null && (
              <>
                Timeout: <When at={timeoutAt} />.
              </>
            )}
          </span>
          <AnswerButton id={id} awaited={awaited} />
        </div>
      ))}
    </>
  );
}

function Values({ task: { id, values } }: { task: TaskView }) {
  return (
    <>
      {Object.entries(VALUES).map(([field, title]) => {
        const value = values[field as keyof typeof VALUES];
        return (
          value && (
            <Card
              key={field}
              title={title}
              aside={value.isCut && <ShowAll title={title} resource="value" params={{ id, field }} />}
            >
              <pre tabindex={0}>{value.text}</pre>
            </Card>
          )
        );
      })}
    </>
  );
}
