import type { ClusterHost, LeaderLease, RequestOutcome } from "../member/types.js";
import type { Reply, Request } from "../protocols/envelope.js";
import type { Member } from "../types.js";

/** Carries structured-clone messages between two threads, in order. */
export interface ClusterPort {
  post(message: unknown): void;
  onMessage(listener: (message: unknown) => void): void;
}

/** A snapshot of what the host knows, for the other thread. */
export interface View extends Pick<ClusterHost, "name" | "address" | "size"> {
  readonly lease: LeaderLease | undefined;
  /** State is sent as encoded text, because structured cloning would turn a Buffer into a Uint8Array. */
  readonly members: readonly (Omit<Member, "state"> & { readonly stateText: string })[];
}

export interface Published {
  readonly topic: string;
  readonly from: string;
  readonly value: string;
}

export type ToRemote =
  | { readonly type: "served"; readonly view: View }
  | {
      readonly type: "update";
      readonly view: View | undefined;
      readonly published: readonly Published[];
      readonly gaps: readonly string[];
    }
  | { readonly type: "request"; readonly id: number; readonly request: Request }
  | { readonly type: "outcome"; readonly id: number; readonly outcome: RequestOutcome }
  | { readonly type: "ended" };

export type FromRemote =
  | { readonly type: "ready" | "stepped-down" | "leave" }
  | {
      readonly type: "ask";
      readonly id: number;
      readonly to: string;
      readonly topic: string;
      readonly value: string;
      readonly timeoutMs: number;
    }
  /** `give-up` ends an `ask`. `read` says that a `request` has left the port's queue, which its reply may do much later. */
  | { readonly type: "give-up" | "read"; readonly id: number }
  | { readonly type: "reply"; readonly id: number; readonly reply: Reply }
  | { readonly type: "topics"; readonly topics: readonly string[] }
  | { readonly type: "set"; readonly key: string; readonly value: string | undefined }
  | { readonly type: "broadcast"; readonly topic: string; readonly value: string };
