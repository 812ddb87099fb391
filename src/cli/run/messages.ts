// The messages between `watchbill run` and its workers.
import type { HttpOptions } from "../../http/options.js";
import type { PasswordReply } from "../../liveness/heartbeat-thread/password-relay.js";
import type { FleetServerOptions } from "../../node/serve-fleet.js";
import type { Question } from "../../node/serve-node.js";
import type { Login, StoreOptions } from "../../store/settings/options.js";
import type { DrainResult } from "../../worker/idle-detector.js";
import type { StoreFlag } from "../connection/store.js";

/** The store's flags and `http` override the file's own options. */
export interface WorkerSettings extends StoreFlag {
  readonly id: string;
  /** Files and folders, by their absolute paths. */
  readonly paths: readonly string[];
  /** With `--once`, singletons do not run. */
  readonly once?: boolean | undefined;
  readonly http?: HttpOptions | undefined;
  readonly graceMs: number;
}

export interface Serving {
  readonly node: string;
  /** Without its password. */
  readonly store: string;
  readonly tasks: readonly string[];
  readonly singletons: readonly string[];
  /** What the parent is to serve. It never loads the file, so only a worker can tell. */
  readonly server: (Omit<FleetServerOptions, "ask" | "store"> & { readonly store: StoreOptions }) | undefined;
}

/** What the parent sends to a worker. */
export type Request =
  Question | { readonly passwordFor: Login } | { readonly tellWhenIdle: true } | { readonly frozenPid: number };

export interface Idle extends DrainResult {
  readonly pid: number;
  /** How many attempts have ended in this process, in any way. */
  readonly attempts: number;
}

export type Report =
  | { readonly type: "serving"; readonly serving: Serving; readonly hasPasswordFunction: boolean }
  | { readonly type: "password"; readonly reply: PasswordReply }
  | { readonly type: "failed"; readonly message: string }
  | { readonly type: "idle"; readonly idle: Idle }
  | { readonly type: "stuck"; readonly message: string }
  | { readonly type: "answer"; readonly question: Question; readonly answer: unknown };

/** Reports are wrapped under a key of ours, because a handler may call `process.send` too. */
export interface Envelope {
  readonly "watchbill.report"?: Report;
}
