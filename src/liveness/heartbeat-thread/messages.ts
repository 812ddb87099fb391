import { type ErrorCode, WatchbillError } from "../../base/errors.js";
import type { LogLevel } from "../../base/logger.js";
import type { ClusterOptions, ClusterStats } from "../../cluster/types.js";
import type { Declaration, Freed, Grounds, NodeProblem, Served } from "../../store/contract.js";
import type { Hint } from "../../store/hints.js";

// The messages between a node's main thread and its heartbeat thread. All must survive structured cloning.

export type GossipOptions = Pick<
  ClusterOptions,
  "bind" | "advertise" | "size" | "profile" | "zone" | "state" | "rank" | "voter"
>;

export interface HeartbeatConfig {
  /** Names the process's connections. */
  readonly tag: string;
  readonly declarations: readonly Declaration[];
  readonly serves: readonly Served[];
  readonly slots: number;
  readonly maxConnections: number | undefined;
  readonly hasDirectStore: boolean;
  readonly gossip: GossipOptions | false;
  readonly watchdogMemory: SharedArrayBuffer;
}

export interface ErrorCopy {
  readonly code: ErrorCode;
  readonly message: string;
  readonly remedy: string;
}

export type FromHeartbeatThread =
  | { readonly type: "joining" | "evicted"; readonly id: string }
  | {
      readonly type: "heartbeat";
      readonly id: string;
      readonly sentAt: number;
      readonly tookMs: number;
      readonly gossip: ClusterStats | undefined;
      readonly hasHealthyPeer?: boolean;
    }
  | { readonly type: "store-error"; readonly error: ErrorCopy }
  /** A round of the evictor failed, or with no `error`, succeeded after failures. */
  | { readonly type: "evictor"; readonly error?: ErrorCopy }
  | { readonly type: "takeover"; readonly node: string; readonly grounds: Grounds; readonly tasks: Freed["tasks"] }
  | { readonly type: "hints"; readonly hints: readonly Hint[] }
  | { readonly type: "log"; readonly level: LogLevel; readonly fields: object; readonly message: string }
  | { readonly type: "cluster"; readonly message: unknown };

export type ToHeartbeatThread =
  | Extract<FromHeartbeatThread, { type: "hints" | "cluster" }>
  /** For the heartbeats to publish. */
  | { readonly type: "problems"; readonly problems: readonly NodeProblem[] }
  | { readonly type: "pace"; readonly areQuick: boolean }
  /** Gives up the lease `id`, which releases its tasks, and joins again. */
  | { readonly type: "leave"; readonly id: string };

export function copyError({ code, message, remedy }: WatchbillError): ErrorCopy {
  return { code, remedy, message: message.slice(0, -remedy.length - 1) };
}

export const restoreError = ({ code, ...facts }: ErrorCopy): WatchbillError => new WatchbillError(code, facts);
