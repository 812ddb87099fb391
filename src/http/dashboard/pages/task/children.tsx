import type { Children } from "../../../api/types.js";
import { atLeast, count } from "../../format.js";
import { useLive } from "../../live.js";
import { Card, Held, STATE_TONES } from "../../parts/basics.js";
import { Table } from "../../parts/table.js";
import { COLUMNS } from "../../parts/task-table.js";
import { link } from "../../route.js";

/** From finished to not yet begun, as a progress bar fills. */
const STATES = ["done", "dead", "cancelled", "running", "suspended", "waiting", "scheduled"] as const;

export function ChildrenCard({ id: parent }: { id: string }) {
  const { data, isHeld } = useLive<Children>("children", { id: parent }, { everyMs: 2000, holds: true });
  if (!data?.total) return null;
  const { counts, total, isCapped, state, tasks } = data;
  const present = STATES.filter((each) => counts[each] > 0);
  return (
    <Card title="Children" aside={<a href={link("tasks", { parent })}>List all {atLeast(total, isCapped)}</a>}>
      <div class="children stack">
        <div class="shares" aria-hidden="true">
          {present.map((each) => (
            <i class={STATE_TONES[each]} style={{ flexGrow: counts[each] }} />
          ))}
        </div>
        <div class="row">
          {present.map((each) => (
            <a class={`badge ${STATE_TONES[each]}`} href={link("tasks", { parent, state: each })}>
              {count(counts[each])} {each}
            </a>
          ))}
          {isCapped && <small>among the newest {count(total)}</small>}
        </div>
      </div>
      <Table
        rows={tasks}
        keyOf={({ id }) => id}
        empty={null}
        columns={[COLUMNS.id, COLUMNS.name, COLUMNS.state, COLUMNS.error]}
      />
      {state && tasks.length < total && (
        <footer>
          Shown: {count(tasks.length)} of {count(counts[state])} {state}
        </footer>
      )}
      {isHeld && <Held />}
    </Card>
  );
}
