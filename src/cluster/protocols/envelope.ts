import type { Beep } from "./election/election.js";
import type { HyParViewMessage } from "./broadcast/hyparview.js";
import type { LinkMonitorMessage } from "./link-monitor.js";
import type { Peer } from "./machine.js";
import type { PlumtreeMessage } from "./broadcast/plumtree.js";
import type { QuorumMessage } from "./election/quorum.js";
import type { ScuttlebuttMessage } from "./state/scuttlebutt.js";
import type { StreamHeadsMessage } from "./broadcast/stream-heads.js";
import type { SwimMessage } from "./swim/types.js";

export interface Publication {
  readonly type: "publication";
  /** The name of the member that sent the broadcast. */
  readonly from: string;
  readonly topic: string;
  readonly value: string;
}

/** An election beep, with what a receiver needs to vote for its sender. */
export interface Campaign extends Beep {
  readonly type: "campaign";
  readonly address: string;
  readonly askedMs: number;
  /** The term that the sender has or proposes, if it is the elected leader. Version 0.1 does not send it. */
  readonly term?: number;
  /** Set during a handover, which has no time for a broadcast tree to repair itself. */
  readonly isUrgent?: boolean;
}

/** A leader's last broadcast before it leaves, which starts the next election at once. */
export interface Resignation {
  readonly type: "resignation";
  /** Whether all of the leader's work is known to have stopped, so that its voters need not wait out their votes. */
  readonly releasesVotes: boolean;
}

export type Payload = Publication | Campaign | Resignation;

export interface Request {
  /** The name of the member that asks. */
  readonly from: string;
  readonly topic: string;
  readonly value: string;
}

export interface Reply {
  /** `refused` means that no handler was called, and `failed` that the handler threw. */
  readonly outcome: "answered" | "failed" | "refused";
  /** The encoded answer, or else the reason that there is none. */
  readonly text: string;
}

export type RequestMessage =
  | ({ readonly type: "request"; readonly id: number } & Request)
  | ({ readonly type: "reply"; readonly id: number } & Reply);

/** Each end of a link first sends `hello`. A link that ends without `bye` suggests a crash. */
export type LinkMessage = { readonly type: "hello"; readonly from: Peer } | { readonly type: "bye" };

export interface Messages {
  link: LinkMessage;
  swim: SwimMessage;
  linkMonitor: LinkMonitorMessage;
  scuttlebutt: ScuttlebuttMessage;
  hyparview: HyParViewMessage;
  plumtree: PlumtreeMessage<Payload>;
  election: never;
  quorum: QuorumMessage;
  streamHeads: StreamHeadsMessage;
  requests: RequestMessage;
}

export type Protocol = keyof Messages;

/** A message, tagged with the protocol that it belongs to. */
export type Envelope = { [Name in Protocol]: { readonly protocol: Name; readonly message: Messages[Name] } }[Protocol];

export interface Datagram {
  readonly from: Peer;
  /** The id of the instance that it is for, so that a new process at the same address cannot answer for a dead one. */
  readonly to: string;
  readonly envelope: Envelope;
}
