export type { Duration } from "../base/duration.js";
export { WatchbillError } from "../base/errors.js";
export type { Backoff } from "../resilience/backoff.js";
export { sendBeat } from "./beat-pipe.js";
export type { HeartbeatTuple, SpaceClient } from "./heartbeat-board.js";
export { type SupervisedOptions, supervised } from "./supervised.js";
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
  StopOptions,
  Strategy,
  SupervisorChild,
  SupervisorEvents,
  SupervisorOptions,
  ThreadChild,
  ThreadContext,
} from "./types.js";
