import type { Datagram, Envelope } from "../protocols/envelope.js";
import type { Traffic } from "./traffic.js";

/**
 * The host's only access to the network, real or simulated. It never calls the `Receiver` synchronously from one of its
 * own methods.
 */
export interface Network {
  /** Rejects with `ADDRESS_UNAVAILABLE`. */
  listen(options: ListenOptions, receiver: Receiver): Promise<Endpoint>;
}

export interface ListenOptions {
  readonly bind?: string;
  readonly advertise?: string;
  readonly seeds: readonly string[];
  readonly secrets: readonly string[];
}

export interface Receiver {
  datagram(datagram: Datagram): void;
  accepted(link: Link): void;
  frame(link: Link, envelope: Envelope): void;
  /** Not called for a link that this side closed. */
  closed(link: Link, reason: CloseReason): void;
}

/** `foreign` means that the other end has a different secret, or speaks a different protocol. */
export type CloseReason = "refused" | "foreign" | "broken";

export interface Endpoint {
  /** The advertised `ip:port`. */
  readonly address: string;
  /** How that address was chosen, for the log. */
  readonly addressReason: string;
  /** The machine's base rank in an election, from 0 to 1. */
  readonly strength: number;
  readonly traffic: Traffic;
  send(address: string, datagram: Datagram): void;
  connect(address: string): Link;
  /** Resolves `host:port` to every `ip:port` that it has now. The list is empty if the lookup fails. */
  resolve(seed: string): Promise<string[]>;
  close(): Promise<void>;
}

/** An ordered stream of frames. `send` may be called while it is still connecting. */
export interface Link {
  /** Whether so much is unsent that `send` is close to dropping frames. */
  readonly isCongested: boolean;
  send(envelope: Envelope): void;
  /** Closes the link, after a short attempt to flush the frames that were already sent. */
  close(): void;
}
