import { GROUNDS, HISTORY } from "../../../../client/wording.js";
import type { TaskView, TimelineEntry } from "../../../api/types.js";
import { capitalized, duration, moment, sentence } from "../../format.js";
import { Card, type Tone } from "../../parts/basics.js";
import { useExactTimes } from "../../parts/when.js";
import { type OnMove, PartPager } from "./part-pager.js";

/** The colours of the entries that are no trouble. The others take theirs from their severity. */
const TONES: Partial<Record<TimelineEntry["kind"], Tone>> = {
  started: "busy",
  step: "good",
  suspended: "calm",
  postponed: "calm",
  done: "good",
};

export function Timeline({ task: { timeline, createdAt }, onMove }: { task: TaskView; onMove: OnMove }) {
  const isExact = useExactTimes();
  return (
    <Card title="Timeline">
      <ol class="timeline">
        {timeline.items.map(({ kind, at, step, node, grounds, error }) => {
          const { label, severity, beforeNode, explanation } = HISTORY[kind];
          return (
            <li class={severity ?? TONES[kind] ?? "plain"}>
              <div>
                <strong>{capitalized(label)}</strong> {step && <code>{step}</code>}{" "}
                {beforeNode && node && (
                  <span class="muted">
                    {beforeNode} <span class="mono">{node}</span>
                  </span>
                )}
                {(grounds ?? explanation) && <p>{grounds ? sentence(GROUNDS[grounds]) : explanation}</p>}
                {error && <p class="error">{error}</p>}
              </div>
              <time>{isExact ? moment(at) : `+${duration(Math.max(0, at - createdAt))}`}</time>
            </li>
          );
        })}
      </ol>
      <PartPager part={timeline} onMove={onMove} />
    </Card>
  );
}
