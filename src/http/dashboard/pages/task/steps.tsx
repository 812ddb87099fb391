import type { StepView, TaskView } from "../../../api/types.js";
import { RepairButton } from "../../actions/task.js";
import { duration, plural } from "../../format.js";
import { Badge, Card, type Tone } from "../../parts/basics.js";
import { Value } from "../../parts/value.js";
import { When } from "../../parts/when.js";
import { useNow } from "../../summary.js";
import { type OnMove, PartPager } from "./part-pager.js";

const TONES: Record<StepView["status"], Tone> = { done: "good", failed: "bad", waiting: "calm", retrying: "warn" };

/** A waterfall: each step's bar lies where it ran among the steps that are shown. */
export function Steps({ task: { id, steps, endedAt }, onMove }: { task: TaskView; onMove: OnMove }) {
  const now = useNow();
  const endOf = (step: StepView): number => Math.max(step.beganAt, step.endedAt ?? now);
  const from = Math.min(...steps.items.map(({ beganAt }) => beganAt));
  const spanMs = Math.max(1, Math.max(...steps.items.map(endOf)) - from);
  const share = (ms: number): string => `${(100 * ms) / spanMs}%`;
  return (
    <Card title="Steps" aside={<small>Each is timed from the record before it</small>}>
      <ol class="waterfall">
        {steps.items.map((step) => {
          const { name, kind, status, failures, beganAt, wakeAt, result, error } = step;
          const tookMs = endOf(step) - beganAt;
          return (
            <li key={name} class={TONES[status]}>
              <div class="text">
                <code>{name}</code> {kind !== "step" && <small>{kind}</small>}{" "}
                {status !== "done" && <Badge tone={TONES[status]}>{status}</Badge>}{" "}
                {failures > 0 && <small>{plural(failures, "failure")}</small>}{" "}
                {wakeAt !== null && (
                  <small>
                    ends <When at={wakeAt} />
                  </small>
                )}
              </div>
              <div class="track">
                <i style={{ left: `min(${share(beganAt - from)}, 100% - 3px)`, width: share(tookMs) }} />
              </div>
              <small class="took">{duration(tookMs)}</small>
              <p>
                <span class="text">
                  {result && <Value value={result} title={name} resource="step-value" params={{ id, step: name }} />}
                  {error && <span class="error">{error}</span>}
                </span>
                {endedAt !== null && <RepairButton id={id} from={name} />}
              </p>
            </li>
          );
        })}
      </ol>
      <PartPager part={steps} onMove={onMove} />
    </Card>
  );
}
