// What the CLI and the dashboard say about tasks, and which actions they offer in which states.
// The dashboard's browser bundle includes this file, so it may import only types.
import type { RecordedGrounds, TaskState } from "../store/contract.js";
import type { HistoryEntry } from "./history.js";
import type { Obstacle } from "./obstacle.js";

/** The states of the tasks that each action applies to. */
export const ACTION_STATES: Readonly<Record<"retry" | "cancel", readonly TaskState[]>> = {
  retry: ["dead", "cancelled"],
  cancel: ["scheduled", "waiting", "running", "suspended"],
};

/** Why a node lost its lease. */
export const GROUNDS: Readonly<Record<RecordedGrounds, string>> = {
  left: "it left",
  gone: "its process had ended",
  silent: "it stopped answering its peers",
  expired: "its lease ran out",
  frozen: "it had frozen, so its supervisor killed it",
  blocked: "its event loop was blocked past a deadline",
};

/** Why a task is not running. */
export const OBSTACLES: Readonly<Record<Obstacle, string>> = {
  delay: "it was enqueued for later",
  backoff: "it failed, and waits before its next try",
  sleep: "it is sleeping",
  tuple: "it waits for a tuple",
  message: "it waits for a message",
  children: "it waits for its children",
  "queue-full": "it waits for room in its children's queue; see `maxWaiting`",
  paused: "its name is paused",
  "key-paused": "its key is paused",
  "retry-after": "a RetryAfterError holds it back",
  unserved: "no running node serves its name",
  version: "every node that serves its name has an older version",
  concurrency: "as many of its name are running as `concurrency` allows",
  "key-concurrency": "its key is as busy as `concurrencyPerKey` allows",
  throttle: "its `throttle` is used up for now",
  "key-throttle": "its key's `throttlePerKey` is used up for now",
  "limit-concurrency": "as many tasks are running as its shared `limit` allows",
  "limit-throttle": "the throttle of its shared `limit` is used up for now",
  "task-slots": "every node runs as many of its name as its `slots` allow",
  batch: "it waits for its batch to fill",
  suspect: "it was on nodes that crashed, and a node runs one such task at a time",
  slots: "it waits for a free slot",
};

export interface HistoryWording {
  readonly label: string;
  readonly severity?: "warn" | "bad";
  /** The word before the node's name. Without it, the node is not named. */
  readonly beforeNode?: "on" | "by" | "from";
  /** The step is the object of the label, as in "recorded step x". Otherwise it is a place: "failed at step x". */
  readonly actsOnStep?: true;
  /** A longer account, for where there is room. */
  readonly explanation?: string;
}

export const HISTORY: Readonly<Record<HistoryEntry["kind"], HistoryWording>> = {
  enqueued: { label: "enqueued" },
  started: { label: "started", beforeNode: "on" },
  step: { label: "recorded", actsOnStep: true },
  "step-failed": { label: "gave up on", severity: "bad", actsOnStep: true },
  failed: { label: "failed", severity: "warn" },
  suspended: { label: "suspended" },
  postponed: { label: "put off by a RetryAfterError" },
  "handed-back": { label: "handed back", beforeNode: "by" },
  "taken-over": { label: "taken over", severity: "warn", beforeNode: "from" },
  refused: {
    label: "refused a late write",
    severity: "warn",
    beforeNode: "from",
    explanation: "The task was no longer this node's, so nothing was changed.",
  },
  dropped: { label: "returned without awaiting", severity: "warn", actsOnStep: true },
  "tuple-rejected": {
    label: "passed over a tuple",
    severity: "warn",
    explanation: "It does not fit the wait's schema. The wait goes on.",
  },
  "message-rejected": {
    label: "set a message aside",
    severity: "warn",
    explanation: "It does not fit the message's schema. The wait goes on.",
  },
  reset: {
    label: "forgot the failure of",
    actsOnStep: true,
    explanation: "The retried task could not get past it, so the step runs again.",
  },
  continued: { label: "continued as new", explanation: "Its steps were deleted, and it runs again with a new input." },
  retried: { label: "retried on request" },
  rescheduled: { label: "rescheduled on request" },
  cancelled: { label: "cancelled" },
  dead: { label: "died", severity: "bad" },
  done: { label: "done" },
};
