import type { Duration } from "../base/duration.js";
import type { Unsubscribe } from "../base/emitter.js";
import type { WatchbillError } from "../base/errors.js";
import type { Backoff } from "../resilience/backoff.js";
import type { Environment } from "../resilience/policy.js";

export type Strategy = "one-for-one" | "one-for-all" | "rest-for-one";
export type Restart = "permanent" | "transient" | "temporary";

export interface SupervisorOptions extends Environment {
  /** Who restarts with a child: nobody, everybody, or those listed after it. Default: `"one-for-one"`. */
  strategy?: Strategy;
  /** One restart more than this `within` the window makes the supervisor give up. May be `Infinity`. Default: 5. */
  maxRestarts?: number;
  /** The sliding window. Time spent in backoff does not count. Default: 1 minute. */
  within?: Duration;
  /** `false` restarts at once. Default: from 100 ms up to 5 s. */
  backoff?: Backoff | false;
  /** Started in this order, and stopped in reverse. */
  children?: readonly Child[];
}

export interface StopOptions {
  /** Asks all children at once, so that their stop times overlap instead of adding up. */
  together?: boolean;
}

/** What a child's `run`, or the default export of its module, is called with. */
export interface ChildContext {
  /** Aborts when the child should stop. */
  readonly signal: AbortSignal;
  /** With `waitForReady`, says that the child has started. */
  readonly ready: () => void;
  /** Sends a beat. From the first call on, none is sent for the child any more. */
  readonly beat: () => void;
  /** Becomes the supervisor's `message` event. */
  readonly send: (message: unknown) => void;
  /** Hears the supervisor's `send`, starting with what was sent before there was a listener. */
  readonly onMessage: (listener: (message: unknown) => void) => Unsubscribe;
}

export interface ThreadContext extends ChildContext {
  /** The child's `data`. */
  readonly data: unknown;
}

export interface ProcessContext extends ChildContext {
  /** The child's `args`. */
  readonly args: readonly string[];
  /** Any byte that any thread writes to this file descriptor is a beat: see `sendBeat`. */
  readonly beatFd: number;
}

export interface Heartbeat {
  /** Time between beats. Default: a fifth of `timeout`, or 1 s. */
  interval?: Duration;
  /** A child that is silent for this long is hung. Default: five intervals. */
  timeout?: Duration;
  /** The child sends every beat itself. */
  manual?: boolean;
}

interface AnyChild {
  id: string;
  /** Restart it always, only after a failure, or never. Default: `"permanent"`. */
  restart?: Restart;
  /** How long it has to end once asked. May be `Infinity`. Default: 5 s, and no limit for a supervisor. */
  stopTimeout?: Duration;
}

interface WorkerChild extends AnyChild {
  /** Restart the child when its beats stop. A duration is the `interval`. */
  heartbeat?: Duration | Heartbeat;
  /** The child has not started until it calls `ready()`. */
  waitForReady?: boolean;
  /** How long it has to start. May be `Infinity`. Default: 1 minute. */
  startTimeout?: Duration;
}

export interface FunctionChild extends WorkerChild {
  run: (context: ChildContext) => unknown;
}

export interface ThreadChild extends WorkerChild {
  /** The module to run, as a path or a `file:` URL. */
  thread: string | URL;
  /** Cloned for each start. */
  data?: unknown;
}

export interface ProcessChild extends WorkerChild {
  /** The module to run, as a path or a `file:` URL. */
  process: string | URL;
  args?: readonly string[];
  /** Added to this process's environment. `undefined` takes a variable out. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Options for Node itself. Default: none. */
  execArgv?: readonly string[];
}

export interface SupervisorChild extends AnyChild {
  supervisor: SupervisorOptions;
}

export type Child = FunctionChild | ThreadChild | ProcessChild | SupervisorChild;

export type ExitReason =
  /** It returned, or exited with code 0. */
  | "normal"
  /** It threw, exited with another code, or was ended by a signal from elsewhere. */
  | "crashed"
  /** Its beats stopped, or it was not ready in time. */
  | "hung"
  /** It was asked to stop, and did. */
  | "stopped"
  /** It outlasted its `stopTimeout`, or `kill` was called. */
  | "killed"
  /** It is a supervisor, and gave up. */
  | "gave-up";

export interface ChildRef {
  /** For a child of a nested supervisor, the path to it, such as `"ingest/parser"`. */
  readonly id: string;
  /** Only a process has one. */
  readonly pid: number | undefined;
}

export interface Exit extends ChildRef {
  readonly reason: ExitReason;
  readonly error?: unknown;
  /** The exit code of a thread or process. */
  readonly code?: number;
  /** The signal that ended a process. */
  readonly signal?: string;
}

export interface SupervisorEvents {
  start: ChildRef;
  ready: ChildRef;
  beat: ChildRef & { readonly timeoutMs: number };
  message: ChildRef & { readonly message: unknown };
  exit: Exit;
  /** The child would not end and could not be killed, so it may overlap its replacement. Its `exit` follows. */
  abandoned: ChildRef;
  /** `restarts` counts those that this child has caused, this one included. */
  restart: { readonly id: string; readonly delayMs: number; readonly restarts: number };
  "gave-up": { readonly error: WatchbillError };
}

export interface ChildStatus extends ChildRef {
  /** `waiting` is for its turn or its backoff. `stopped` will not be started, except by a restart of its group. */
  readonly state: "waiting" | "starting" | "running" | "stopping" | "stopped";
  readonly restarts: number;
}
