import { change } from "../api.js";
import { ActionButton } from "./button.js";

export const PAUSING = {
  pause: { label: "Pause", past: "Paused" },
  resume: { label: "Resume", past: "Resumed" },
} as const;

export function PauseAction({ name, taskKey, isPaused }: { name: string; taskKey?: string; isPaused: boolean }) {
  const action = isPaused ? "resume" : "pause";
  const { label, past } = PAUSING[action];
  const act = () => change(action, { name, key: taskKey }).then(() => `${past} ${taskKey ?? name}.`);
  return (
    <ActionButton class="small" act={act}>
      {label}
    </ActionButton>
  );
}
