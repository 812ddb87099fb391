import type { Clock } from "../base/clock.js";
import type { Unsubscribe } from "../base/emitter.js";
import type { Logger } from "../base/logger.js";
import type { Random } from "../base/random.js";
import type { Storable } from "../base/values.js";
import type { Datagram, Envelope } from "./protocols/envelope.js";

export type MemberStatus = "alive" | "suspect" | "dead" | "left";

/** One member as this member sees it. Others may see it differently. */
export interface Member {
  readonly name: string;
  readonly address: string;
  readonly zone: string | undefined;
  readonly status: MemberStatus;
  /** How suspicious its present silence is: 0 is on time, and 8 is far outside its usual rhythm. */
  readonly phi: number;
  /** What it has `set`. */
  readonly state: Readonly<Record<string, unknown>>;
}

export interface ClusterOptions {
  /** This member's name. A restarted member may use it again, but two live members must not share one. */
  readonly name: string;
  /** At least 16 characters. Of several, the first encrypts and all decrypt, which lets a fleet change its secret. */
  readonly secret: string | readonly string[];
  /** `host:port` to listen on, for both TCP and UDP. Port 0, or none, picks one. */
  readonly bind?: string;
  /** `host` or `host:port` by which others reach this member, if that is not `bind`. */
  readonly advertise?: string;
  /** `host:port` of some members. Host names are looked up again and again. */
  readonly seeds?: readonly string[];
  /** The planned member count, a majority of which must back a leader. `"open"` elects with no majority. */
  readonly size?: number | "open";
  /** Timing, which all members must share. The default is `"lan"`. */
  readonly profile?: "lan" | "wan";
  /** Members of other zones are probed less often. */
  readonly zone?: string;
}

export interface ClusterEvents {
  /** A member appeared, or its status changed. */
  member: Member;
  /** A member's state changed. */
  state: Member;
  leader: Member | undefined;
  quorum: boolean;
}

export interface SubscribeOptions {
  /** Called when broadcasts were missed for good. They may have been on another topic. */
  readonly onGap?: () => unknown;
}

export type Subscriber<Value = unknown> = (value: Value, origin: { readonly from: string }) => unknown;

export interface Cluster<Events extends ClusterEvents = ClusterEvents> {
  readonly name: string;
  /** `host:port`, fit to be another member's seed. */
  readonly address: string;
  /** This member first, then the others. Those that died or left stay listed for a short while. */
  members(): Member[];
  /** Changes this member's `state`, which spreads to all. `undefined` removes the key. */
  set<Value>(key: string, value: Value & Storable<Value>): void;
  /** Sends to every member's subscribers, this member's included: at most once each, in no fixed order. */
  broadcast<Value>(topic: string, value: Value & Storable<Value>): void;
  subscribe<Value = unknown>(topic: string, subscriber: Subscriber<Value>, options?: SubscribeOptions): Unsubscribe;
  leader(): Member | undefined;
  /** Runs `work` each time this member becomes leader, and aborts its signal when that ends. */
  whileLeader(work: (context: { readonly signal: AbortSignal }) => unknown): Unsubscribe;
  /** Whether this member is in touch with a leader that a majority backs. Never true unless `size` is a number. */
  hasQuorum(): boolean;
  /** Throws `NO_QUORUM` unless `hasQuorum()`. */
  requireQuorum(): void;
  on<Name extends keyof Events>(name: Name, listener: (event: Events[Name]) => unknown): Unsubscribe;
  /** Tells the others, then closes every socket and timer. */
  leave(): Promise<void>;
}

export interface Suspicion {
  /**
   * The `clock.now()` of the first missed keep-alive. It is there only while links and probes, direct and indirect,
   * go unanswered and phi is past its threshold.
   */
  readonly silentSince?: number;
  /** Its link closed, and reconnecting is refused. */
  readonly refused: boolean;
}

export interface HostEvents extends ClusterEvents {
  /** A link to this member broke, or its `suspicion` grew. */
  suspicion: { readonly name: string };
  /** About once a second, and whenever `lease()` is renewed: a copy of this host's view is due for a refresh. */
  refresh: undefined;
}

export interface Lease {
  readonly leader: string;
  /** On the host's clock. It is endless with `size: "open"`. */
  readonly untilMs: number;
  readonly hasMajority: boolean;
}

/** Why input was thrown away, or for `overflow`, output. */
export type DropReason = "malformed" | "foreign" | "oversized" | "replayed" | "misaddressed" | "overflow";

export interface Traffic {
  sentMessages: number;
  sentBytes: number;
  receivedMessages: number;
  receivedBytes: number;
  readonly dropped: Record<DropReason, number>;
}

export interface Trouble {
  readonly cause: "refused" | "unanswered" | "foreign" | "unresolved" | "datagrams-blocked" | "advertised-address";
  /** The text of the warning: what is wrong and what to do. */
  readonly message: string;
}

export interface ClusterStats extends Readonly<Traffic> {
  readonly members: Readonly<Record<MemberStatus, number>>;
  /** Standing links. */
  readonly links: number;
  /** Lifeguard's opinion of this member: 0 is healthy, 7 the worst. */
  readonly localHealth: number;
  /** Names from `meet` that gossip is not in touch with right now. */
  readonly unreachable: readonly string[];
  /** There once peers have been out of reach for too long for a crash to explain it. */
  readonly trouble: Trouble | undefined;
}

/** A cluster, and what takeover needs from it. Unlike users, its holder may write `watchbill:` keys and topics. */
export interface ClusterHost extends Cluster<HostEvents> {
  /** The store's list of live nodes, which may include this one. They are sought until they drop out of it. */
  meet(peers: readonly { readonly name: string; readonly address: string }[]): void;
  suspicion(name: string): Suspicion;
  stats(): ClusterStats;
  readonly size: ClusterOptions["size"];
  /** What `leader()` and `hasQuorum()` rest on. It may have run out. */
  lease(): Lease | undefined;
}

export interface HostParts {
  readonly clock: Clock;
  readonly random: Random;
  readonly network: Network;
  readonly logger: Logger;
}

/** Carries structured-clone messages between two threads, in order. */
export interface ClusterPort {
  post(message: unknown): void;
  onMessage(listener: (message: unknown) => void): void;
}

/** All that a host asks of the world. It never calls back from within a call. */
export interface Network {
  /** Rejects with `ADDRESS_UNAVAILABLE`. */
  listen(options: ListenOptions, receiver: Receiver): Promise<Endpoint>;
}

export interface ListenOptions extends Pick<ClusterOptions, "bind" | "advertise"> {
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

/** `foreign`: the other end has another secret, or speaks something else. */
export type CloseReason = "refused" | "foreign" | "broken";

export interface Endpoint {
  /** The advertised `ip:port`. */
  readonly address: string;
  /** How that address was chosen, for the log. */
  readonly addressReason: string;
  /** From 0 to 1: how well the machine is fitted to lead. */
  readonly strength: number;
  readonly traffic: Traffic;
  send(address: string, datagram: Datagram): void;
  connect(address: string): Link;
  /** Every `ip:port` that a `host:port` stands for now: none if the lookup fails. */
  resolve(seed: string): Promise<string[]>;
  close(): Promise<void>;
}

/** An ordered stream of frames. It takes frames at once, even while it is still connecting. */
export interface Link {
  send(envelope: Envelope): void;
  /** What was sent before still goes out, if it can do so promptly. */
  close(): void;
}
