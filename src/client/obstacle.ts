import { decodeValue } from "../base/values.js";
import { ANY, type Tuple } from "../definitions/tuple.js";
import { CRASHES_TO_SUSPECT, FOR_EVER, type Obstacles, type TaskDetail, type TaskRow } from "../store/contract.js";
import { SlidingWindow } from "../store/sliding-window.js";

/** Why a task that has not ended is not running. */
export type Obstacle =
  | "delay"
  | "backoff"
  | "sleep"
  | "tuple"
  | "message"
  | "children"
  | "queue-full"
  | "paused"
  | "key-paused"
  | "retry-after"
  | "unserved"
  | "version"
  | "concurrency"
  | "key-concurrency"
  | "throttle"
  | "key-throttle"
  | "suspect"
  | "slots";

/** What a suspended task waits for. A pattern of more than 2 KiB is left out. */
export type Awaiting = { readonly message: string } | { readonly space: string; readonly pattern: Tuple | undefined };

const WAITS_FOR: Record<string, Obstacle> = {
  sleep: "sleep",
  waitFor: "tuple",
  receive: "message",
  join: "children",
  spawn: "queue-full",
};

export function findObstacle({ task, steps, events, obstacles }: TaskDetail): Obstacle | undefined {
  const exit = events.find(({ fence, kind }) => fence === task.fence && (kind === "suspended" || kind === "postponed"));
  if (task.state === "scheduled")
    return task.fence === 0 ? "delay" : exit?.kind === "postponed" ? "retry-after" : "backoff";
  if (task.state === "suspended") return WAITS_FOR[steps.find(({ name }) => name === exit?.step)?.kind ?? ""];
  return obstacles && whyWaiting(task, obstacles);
}

export function findAwaited({ task, steps, events }: TaskDetail): Awaiting | undefined {
  const exit = events.find(({ fence, kind }) => fence === task.fence && kind === "suspended");
  const step = steps.find(({ name, status }) => name === exit?.step && status === "waiting");
  if (task.state !== "suspended" || !step?.value) return undefined;
  const stored = decodeValue(step.value) as { message: string } | { space: string; pattern?: unknown[][] };
  if ("message" in stored) return stored;
  return { space: stored.space, pattern: stored.pattern?.map((wrapped) => (wrapped.length > 0 ? wrapped[0] : ANY)) };
}

function whyWaiting(task: TaskRow, { now, served, ...found }: Obstacles): Obstacle {
  if (found.namePausedUntil !== null) return "paused";
  if ((found.keyPausedUntil ?? 0) > now) return found.keyPausedUntil === FOR_EVER ? "key-paused" : "retry-after";
  const server = served.find(({ version }) => version >= task.version);
  if (!server) return served.length === 0 ? "unserved" : "version";
  const { limits } = server;
  if (found.runningOfName >= (limits?.concurrency ?? Infinity)) return "concurrency";
  if (found.busyOfKey >= (limits?.concurrencyPerKey ?? Infinity)) return "key-concurrency";
  if (new SlidingWindow(found.nameStarts, limits?.throttle, now).room === 0) return "throttle";
  if (new SlidingWindow(found.keyStarts, limits?.throttlePerKey, now).room === 0) return "key-throttle";
  return task.crashes >= CRASHES_TO_SUSPECT ? "suspect" : "slots";
}
