import type { Peer, Turn } from "../machine.js";

/** `dead` is a verdict on silence. `gone` has evidence: the member's port refuses connections. */
export type Status = "alive" | "suspect" | "dead" | "gone" | "left";

/** What is said of a member, and also what is stored. It is never changed in place. */
export interface Rumour extends Peer {
  readonly name: string;
  /** Empty if it has none. */
  readonly zone: string;
  /** Only the member itself raises this, to refute an accusation. */
  readonly incarnation: number;
  readonly status: Status;
  /** The id of whoever says so. */
  readonly by: string;
}

export const isLive = (member: Rumour | undefined): boolean =>
  member?.status === "alive" || member?.status === "suspect";

export type Via = "datagram" | "relay" | "link";

export type ProbeMessage =
  | {
      readonly type: "ping" | "ack";
      readonly seq: number;
      readonly via: Via;
      readonly rumours: readonly Rumour[];
    }
  | { readonly type: "ping-request"; readonly seq: number; readonly target: Peer }
  | { readonly type: "nack"; readonly seq: number };

export type SwimMessage =
  | ProbeMessage
  | { readonly type: "rumours"; readonly rumours: readonly Rumour[] }
  | { readonly type: "push" | "pull"; readonly members: readonly Rumour[] };

export type ProbeTimer = { readonly type: "escalate" | "deadline" | "relay"; readonly seq: number };

export type SwimTimer =
  | ProbeTimer
  | { readonly type: "probe" | "gossip" | "push-pull" }
  | { readonly type: "verdict" | "forget"; readonly member: Rumour };

/**
 * `routine` is SWIM's own round, and `verify` checks hearsay. The other two are for a member whose link has already
 * failed, by `silence` or by `refusal`, so they try every way at once.
 */
export type Purpose = "routine" | "verify" | "silence" | "refusal";

export interface ProbeResult {
  readonly target: Peer;
  readonly purpose: Purpose;
  readonly startedMs: number;
  /** `void` if this process was paused meanwhile, so that the answer may be waiting in its socket. */
  readonly outcome: Via | "unanswered" | "void";
}

export type SwimEvent =
  | { readonly type: "changed" | "forgotten"; readonly member: Rumour }
  | { readonly type: "probed"; readonly result: ProbeResult };

export type SwimTurn = Turn<SwimMessage, SwimTimer, SwimEvent>;

export interface SwimSettings {
  readonly probeIntervalMs: number;
  /** Under half the interval, or a relay's nack would come after the deadline. */
  readonly probeTimeoutMs: number;
  /** How long a member whose port refuses connections has to answer a probe. */
  readonly refusalTimeoutMs: number;
  readonly suspicionMultiplier: number;
  readonly gossipIntervalMs: number;
  readonly gossipFanout: number;
  readonly pushPullIntervalMs: number;
  /** How long the dead stay listed, and are gossiped to. */
  readonly forgetAfterMs: number;
  /** The chance that a member of another zone is probed when its turn comes. */
  readonly crossZoneWeight: number;
}
