import { decodeValue } from "../base/values.js";
import { ANY, type Tuple } from "../definitions/tuple.js";
import type { QueueObstacle, StepRow, TaskDetail } from "../store/contract.js";

/** Why a task that has not ended is not running. */
export type Obstacle =
  "delay" | "backoff" | "sleep" | "tuple" | "message" | "children" | "queue-full" | QueueObstacle["reason"];

/** What a task waits for. A pattern of more than 2 KiB is left out. */
export type Awaiting =
  | { readonly limit: string }
  | { readonly message: string }
  | { readonly space: string; readonly pattern: Tuple | undefined };

const WAITS_FOR: Record<string, Obstacle> = {
  sleep: "sleep",
  waitFor: "tuple",
  receive: "message",
  join: "children",
  spawn: "queue-full",
};

export function findObstacle({ task, steps, events, obstacle }: TaskDetail): Obstacle | undefined {
  const exit = events.find(({ fence, kind }) => fence === task.fence && (kind === "suspended" || kind === "postponed"));
  if (task.state === "scheduled")
    return task.fence === 0 ? "delay" : exit?.kind === "postponed" ? "retry-after" : "backoff";
  if (task.state === "suspended") return WAITS_FOR[steps.find(({ name }) => name === exit?.step)?.kind ?? ""];
  return obstacle?.reason;
}

export function findAwaited({ task, steps, events, obstacle }: TaskDetail): Awaiting | undefined {
  if (obstacle?.limit !== undefined) return { limit: obstacle.limit };
  const exit = events.find(({ fence, kind }) => fence === task.fence && kind === "suspended");
  const step = steps.find(({ name, status }) => name === exit?.step && status === "waiting");
  if (task.state !== "suspended" || !step?.value) return undefined;
  return decodeAwaited(step.value);
}

/**
 * The steps that wait for a message or a tuple, of which a race has several. A task that has been woken has none,
 * though the step that was answered reads as waiting until the task runs.
 */
export function findOpenWaits({ task, steps }: TaskDetail): (StepRow & { readonly value: string })[] {
  if (task.state !== "suspended") return [];
  return steps.filter(
    (step): step is StepRow & { value: string } =>
      step.status === "waiting" && step.value !== null && (step.kind === "waitFor" || step.kind === "receive"),
  );
}

/** Reads the value of a step that waits for a message or a tuple. */
export function decodeAwaited(value: string): Exclude<Awaiting, { limit: string }> {
  const stored = decodeValue(value) as { message: string } | { space: string; pattern?: unknown[][] };
  if ("message" in stored) return stored;
  return { space: stored.space, pattern: stored.pattern?.map((wrapped) => (wrapped.length > 0 ? wrapped[0] : ANY)) };
}
