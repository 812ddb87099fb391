import type { ScheduleView } from "../../api/types.js";
import { change } from "../api.js";
import { ActionButton, Button } from "./button.js";
import { Confirm, openDialog } from "./dialog.js";
import { PAUSING } from "./pause.js";

export function ScheduleActions({ schedule: { id, name, paused, source } }: { schedule: ScheduleView }) {
  const action = paused ? "resume" : "pause";
  const toggle = () => change(`${action}-schedule`, { id }).then(() => `${PAUSING[action].past} ${id}.`);
  const trigger = () =>
    change("trigger-schedule", { id }).then((run) =>
      run.changed > 0 ? `Enqueued ${run.id}.` : `Its last run, ${run.id}, has not ended, so nothing was added.`,
    );
  const remove = () => change("delete-schedule", { id }).then(() => `Deleted ${id}.`);
  const askToTrigger = (
    <Confirm title={`Run ${id} now?`} label="Run it now" act={trigger}>
      <p>This enqueues one task named {name}, with the schedule's input. Its ticks go on as before.</p>
    </Confirm>
  );
  const askToDelete = (
    <Confirm title={`Delete ${id}?`} label="Delete the schedule" isDestructive act={remove}>
      <p>It makes no more runs. Those that it has made stay.</p>
    </Confirm>
  );
  return (
    <div class="row tight">
      {/* A schedule that the code declares would come back. */}
      {source === "runtime" && (
        <Button class="small" onPress={() => openDialog(askToDelete)}>
          Delete
        </Button>
      )}
      <Button class="small" onPress={() => openDialog(askToTrigger)}>
        Trigger
      </Button>
      <ActionButton class="small" act={toggle}>
        {PAUSING[action].label}
      </ActionButton>
    </div>
  );
}
