// What passes between a runner and the code that runs inside its child.
import type { MessagePort } from "node:worker_threads";

/** The options that take effect inside the child. */
export interface RuntimeOptions {
  readonly waitForReady: boolean;
  /** How often a timer in the child sends a heartbeat. Undefined if there is no such timer. */
  readonly heartbeatIntervalMs: number | undefined;
}

/** What a thread or process is started with. */
export interface ModuleConfig extends RuntimeOptions {
  /** The user's module, as a `file:` URL, or an `InlineModule` of Watchbill's own. */
  readonly module: string;
  /** For a TypeScript module, the URL of typescript-loader.js, to be imported first. */
  readonly loader: string | undefined;
}

export interface ThreadConfig extends ModuleConfig {
  readonly data: unknown;
  /** Any message on this port asks the thread to stop. */
  readonly stopPort: MessagePort;
}

/** How a child reports to its supervisor. */
export interface SupervisorLink {
  ready(): void;
  beat(): void;
  message(message: unknown): void;
}

/** A message of Watchbill's own. Its key tells it apart from the user's messages, which share the channel. */
export type ControlMessage =
  { readonly "watchbill.control": "evaluating" | "ready" | "beat" | "sigterm" } | CrashReport;

/** An uncaught error. The structured clone keeps its message, stack and cause, so the other fields go beside it. */
export interface CrashReport {
  readonly "watchbill.control": "error";
  readonly error: unknown;
  readonly name: unknown;
  readonly code: unknown;
}

export function isControlMessage(message: unknown): message is ControlMessage {
  return typeof message === "object" && message !== null && "watchbill.control" in message;
}
