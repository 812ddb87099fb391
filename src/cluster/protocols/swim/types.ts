import type { Peer, Turn } from "../machine.js";

/** `dead` means that a suspicion timed out. `gone` is stronger: the member's port refuses connections. */
export type Status = "alive" | "suspect" | "dead" | "gone" | "left";

/** The options of a member that the others need to know. They never change while it runs. */
export interface MemberConfig {
  readonly profile: "lan" | "wan";
  readonly voter: boolean;
  /** The number of keys in its option `state`, which is also the version that its state starts at. */
  readonly initialKeys: number;
  readonly size?: number | "open";
}

/**
 * A statement of one member's status. It is both what members gossip and what the member list stores. It is immutable.
 */
export interface Rumour extends Peer {
  readonly name: string;
  /** Empty if the member has no zone. */
  readonly zone: string;
  /** SWIM's incarnation number. Only the member itself raises it, to refute a suspicion. */
  readonly incarnation: number;
  readonly status: Status;
  /** The id of the member that made the statement. */
  readonly by: string;
  /** Version 0.1 does not send this, and drops it from the rumours that it passes on. */
  readonly config?: MemberConfig;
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
  | { readonly type: "suspicion-timeout" | "forget"; readonly member: Rumour };

/**
 * Why a probe is sent. `routine` is SWIM's regular probe cycle, and `verify` checks a rumour. `silence` and `refusal`
 * follow a link that fell silent or a refused connection, so they try UDP, relays and TCP all at once.
 */
export type Purpose = "routine" | "verify" | "silence" | "refusal";

export interface ProbeResult {
  readonly target: Peer;
  readonly purpose: Purpose;
  readonly startedMs: number;
  /**
   * How the answer came, if it did. `inconclusive` means that this process was paused, so an answer may be unread in
   * its socket.
   */
  readonly outcome: Via | "unanswered" | "inconclusive";
}

export type SwimEvent =
  | { readonly type: "changed" | "forgotten"; readonly member: Rumour }
  | { readonly type: "probed"; readonly result: ProbeResult };

export type SwimTurn = Turn<SwimMessage, SwimTimer, SwimEvent>;

export interface SwimSettings {
  readonly probeIntervalMs: number;
  /** Must be under half of `probeIntervalMs`, or a relay's nack would arrive after the probe's deadline. */
  readonly probeTimeoutMs: number;
  /** How long a member whose port refuses connections has to answer a probe. */
  readonly refusalTimeoutMs: number;
  readonly suspicionMultiplier: number;
  readonly gossipIntervalMs: number;
  readonly gossipFanout: number;
  readonly pushPullIntervalMs: number;
  /** How long dead members stay listed and still receive gossip. */
  readonly forgetAfterMs: number;
  /** The chance that a member of another zone is probed when its turn comes. */
  readonly crossZoneWeight: number;
}
