export type { Duration } from "../base/duration.js";
export { WatchbillError } from "../base/errors.js";
export type { Backoff } from "../resilience/backoff.js";
export { sendBeat } from "./beat-pipe.js";
export { type Supervisor, supervisor } from "./supervisor.js";
export type {
  Child,
  ChildContext,
  ChildRef,
  ChildStatus,
  Exit,
  ExitReason,
  FunctionChild,
  Heartbeat,
  ProcessChild,
  ProcessContext,
  Restart,
  Strategy,
  SupervisorChild,
  SupervisorEvents,
  SupervisorOptions,
  ThreadChild,
  ThreadContext,
} from "./types.js";
