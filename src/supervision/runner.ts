import type { Clock } from "../base/clock.js";
import type { Exit, SupervisorEvents } from "./types.js";

/** How a child ended, as far as its runner can tell. */
export interface Ending extends Pick<Exit, "error" | "code" | "signal"> {
  readonly reason: "normal" | "crashed" | "gave-up";
}

/** What a runner tells the supervisor, always after the runner has returned. */
export interface Reports {
  readonly clock: Clock;
  ready(): void;
  beat(): void;
  message(message: unknown): void;
  ended(ending: Ending): void;
  /** An event of a nested supervisor. */
  relay<Name extends ChildEvent>(name: Name, event: SupervisorEvents[Name]): void;
}

export type ChildEvent = Exclude<keyof SupervisorEvents, "gave-up">;

export interface Running {
  readonly pid?: number;
  /** Asks the child to end. */
  stop(): void;
  /** Ends it by force. Nothing can do that to a function. */
  kill?(): void;
  send?(message: unknown): void;
  /** Lets go of an abandoned child, so that it does not keep this process alive. */
  release?(): void;
}

/** Starts one kind of child: a function, a thread, a process or a supervisor. */
export type Runner = (reports: Reports) => Running;

/** What the child's side needs to know of its options. */
export interface Manners {
  readonly waitForReady: boolean;
  /** Set if beats are to be sent for the child. */
  readonly beatEveryMs: number | undefined;
}
