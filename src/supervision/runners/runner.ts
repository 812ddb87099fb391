import type { Clock } from "../../base/clock.js";
import type { SupervisorLink } from "../child/protocol.js";
import type { Exit, SupervisorEvents } from "../types.js";

/** How a child exited, as its runner saw it. `ChildInstance` overrides the reason if the supervisor caused the exit. */
export interface RunnerExit extends Pick<Exit, "error" | "code" | "signal"> {
  readonly reason: "normal" | "crashed" | "gave-up";
}

/** How a runner reports to the supervisor. A runner must not call these before it has returned its handle. */
export interface RunnerCallbacks extends SupervisorLink {
  readonly clock: Clock;
  /** The child's module has been parsed, and its top level begins to run. Not called with `waitForReady`. */
  evaluating(): void;
  ended(exit: RunnerExit): void;
  /** Forwards an event of a nested supervisor to its parent. */
  relay<Name extends ChildEvent>(name: Name, event: SupervisorEvents[Name]): void;
}

export type ChildEvent = Exclude<keyof SupervisorEvents, "gave-up">;

/** Controls a child that has been started. */
export interface ChildHandle {
  readonly pid?: number;
  /** The supervisor that runs as this child, if it is one. */
  readonly nested?: object;
  /** Asks the child to exit. */
  stop(): void;
  /** Terminates the child by force. Absent for a function, which cannot be killed. */
  kill?(): void;
  send?(message: unknown): void;
  /** Releases an abandoned child's timers and handles, so that they do not keep this process alive. */
  detach?(): void;
}

/** Starts one kind of child: a function, a thread, a process or a supervisor. */
export type Runner = (callbacks: RunnerCallbacks) => ChildHandle;
