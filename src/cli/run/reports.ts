// What passes between `watchbill run` and its workers.
import type { HttpOptions } from "../../http/options.js";
import type { FleetServerOptions } from "../../node/serve-fleet.js";
import type { Question } from "../../node/serve-node.js";

export interface WorkerSettings {
  readonly id: string;
  /** An absolute path. */
  readonly file: string;
  /** These two override the file's own options. */
  readonly store: string | undefined;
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
  readonly server: Omit<FleetServerOptions, "ask"> | undefined;
}

export type Report =
  | { readonly type: "serving"; readonly serving: Serving }
  | { readonly type: "failed"; readonly message: string }
  | { readonly type: "answer"; readonly question: Question; readonly answer: unknown };

/** Marked, because a handler may call `process.send` too. */
export interface Envelope {
  readonly "watchbill.report"?: Report;
}
