import type { Duration } from "../base/duration.js";
import type { Unsubscribe } from "../base/emitter.js";
import type { Storable } from "../base/values.js";
import type { Traffic } from "./transport/traffic.js";

export type MemberStatus = "alive" | "suspect" | "dead" | "left";

/** One member as this member sees it. Others may see it differently. */
export interface Member {
  readonly name: string;
  readonly address: string;
  readonly zone: string | undefined;
  /** False for a member that only looks on. It never leads, votes or owns a key. */
  readonly voter: boolean;
  readonly status: MemberStatus;
  /**
   * Why a `dead` member is listed so. `"refused"`: its port refuses connections, so its process has most likely exited.
   * `"silent"`: it stopped answering, and may be frozen or cut off, and still running.
   */
  readonly evidence: "refused" | "silent" | undefined;
  /** The phi accrual score of the member's current silence: 0 is on time, and 8 is far later than usual. */
  readonly phi: number;
  /** The keys and values that the member has published with `set`. */
  readonly state: Readonly<Record<string, unknown>>;
}

export interface ClusterOptions {
  /** This member's name. A restarted member may use it again, but two live members must not share one. */
  readonly name: string;
  /** At least 16 characters. In a list, the first secret encrypts and all of them decrypt, which allows rotation. */
  readonly secret: string | readonly string[];
  /** `host:port` to listen on, for both TCP and UDP. With port 0, or no port, a free one is chosen. */
  readonly bind?: string;
  /** `host` or `host:port` by which others reach this member, if that is not `bind`. */
  readonly advertise?: string;
  /** `host:port` of some existing members. Host names are resolved again every 10 seconds. */
  readonly seeds?: readonly string[];
  /**
   * The planned number of voters. A leader needs the votes of a majority of them. `"open"` elects a leader without a
   * majority, and with no `size` there is no election. All members must give the same one.
   */
  readonly size?: number | "open";
  /** The set of timeouts and intervals. All members must use the same one. The default is `"lan"`. */
  readonly profile?: "lan" | "wan";
  /** Members of other zones are probed less often. */
  readonly zone?: string;
  /** This member's first state, within the limits of `set`. Other members list it only once they have this. */
  readonly state?: Readonly<Record<string, unknown>>;
  /** From 0 to 1: the highest rank wins an election. The default comes from the machine's cores and memory. */
  readonly rank?: number;
  /** `false` for a member that only looks on. It never leads, votes or owns a key, and `size` does not count it. */
  readonly voter?: boolean;
}

export interface ClusterEvents {
  /** A member appeared, or its status changed. */
  member: Member;
  /** A member's state changed. */
  state: Member;
  /** The leader changed. `undefined` means that this member knows of none. */
  leader: Member | undefined;
  /** The result of `hasQuorum()` changed. */
  quorum: boolean;
  /** A member began or ceased to own keys, so the result of `owners()` may have changed. */
  owners: undefined;
}

export interface SubscribeOptions {
  /** Called when this member may have missed broadcasts, and cannot recover them. They may be of another topic. */
  readonly onGap?: () => unknown;
}

export type Subscriber<Value = unknown> = (value: Value, origin: { readonly from: string }) => unknown;

/** Answers a request. What it returns, or resolves to, is the reply. */
export type RequestHandler<Value = unknown> = (value: Value, origin: { readonly from: string }) => unknown;

export interface AskOptions {
  /** How long to wait for the reply. Default: 5 s. */
  readonly timeout?: Duration;
  /** Stops the wait, and rejects with the signal's reason. The request may still run. */
  readonly signal?: AbortSignal;
}

export interface LeaderContext {
  /** Aborts when this member stops being leader. */
  readonly signal: AbortSignal;
  /**
   * With a numeric `size`, this is higher than the term of every earlier leader, so a resource can refuse the late
   * writes of an old one. Across restarts, that relies on wall clocks within 3 s of each other. It needs 64 bits. With
   * `size: "open"`, two leaders can have the same term.
   */
  readonly term: number;
}

/** One member's handle on its cluster, from `joinCluster` or `node.cluster`. */
export interface Cluster<Events extends ClusterEvents = ClusterEvents> {
  readonly name: string;
  /** This member's advertised `host:port`, which other members can use as a seed. */
  readonly address: string;

  /**
   * Lists this member first, then the others. Members that died or left stay listed for 30 s (60 s on a WAN).
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * const alive = cluster.members().filter(({ status }) => status === "alive");
   * console.log(alive.map(({ name }) => name));
   * ```
   */
  members(): Member[];

  /**
   * Sets a key of this member's `state`, which reaches every member within seconds. `undefined` removes the key.
   *
   * @throws `INVALID_OPTION` if the key is empty, is over 128 bytes, or begins with `watchbill:`.
   * @throws `NOT_STORABLE` if the value cannot be encoded, such as a function.
   * @throws `VALUE_TOO_LARGE` if the encoded value is over 800 bytes, or if this would be the 129th key.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * cluster.set("version", "2.4.0");
   * console.log(cluster.members().map(({ name, state }) => [name, state.version]));
   * ```
   */
  set<Value>(key: string, value: Value & Storable<Value>): void;

  /**
   * Sends a value to the topic's subscribers on every member, including this one. Each gets it at most once, and
   * messages may arrive in any order.
   *
   * @throws `INVALID_OPTION` if the topic is empty, is over 128 bytes, or begins with `watchbill:`.
   * @throws `NOT_STORABLE` if the value cannot be encoded, such as a function.
   * @throws `VALUE_TOO_LARGE` if the encoded value is over 64 KiB.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * cluster.broadcast("invalidate", "user:42");
   * ```
   */
  broadcast<Value>(topic: string, value: Value & Storable<Value>): void;

  /**
   * Calls `subscriber` with each broadcast on `topic`. Returns a function that unsubscribes.
   *
   * @throws `INVALID_OPTION` if the topic is not valid text, or `subscriber` is not a function.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * const cache = new Map<string, unknown>();
   * cluster.subscribe<string>("invalidate", (key) => cache.delete(key), { onGap: () => cache.clear() });
   * ```
   */
  subscribe<Value = unknown>(topic: string, subscriber: Subscriber<Value>, options?: SubscribeOptions): Unsubscribe;

  /**
   * Returns the `count` live members that own `key`, best first, or all of them if there are fewer. Members that list
   * the same members give the same answer, and a member that comes or goes moves only its own share of the keys.
   *
   * @throws `INVALID_OPTION` if `key` is not text, or `count` is not a whole number from 1 up.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * const [owner, backup] = cluster.owners("user:42", 2);
   * console.log(owner?.name, backup?.name);
   * ```
   */
  owners(key: string, count?: number): Member[];

  /**
   * Answers other members' `ask` on `topic`. Returns a function that removes the handler.
   *
   * @throws `INVALID_OPTION` if the topic is not valid, or already has a handler on this member.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * const cache = new Map<string, string>();
   * cluster.handle<string>("get", (key) => cache.get(key));
   * ```
   */
  handle<Value = unknown>(topic: string, handler: RequestHandler<Value>): Unsubscribe;

  /**
   * Sends a request to one member, which may be this one, and resolves to its handler's reply. The handler runs at most
   * once.
   *
   * @throws `REFUSED` if the request was certainly not delivered to a handler.
   * @throws `TIMEOUT` if it was sent and no reply came. It may have run, or may still run.
   * @throws `UNCAUGHT` if the handler threw, or its reply could not be sent.
   * @throws `NOT_STORABLE` if the value cannot be encoded, and `VALUE_TOO_LARGE` if it is over 64 KiB.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * console.log(await cluster.ask<string | undefined>("web-2", "get", "user:42", { timeout: "1s" }));
   * ```
   */
  ask<Answer = unknown>(
    member: string | Pick<Member, "name">,
    topic: string,
    value?: unknown,
    options?: AskOptions,
  ): Promise<Answer>;

  /**
   * Returns the current leader, or `undefined` if this member knows of none. Without `size` there is never one.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * console.log(cluster.leader()?.name ?? "no leader yet");
   * ```
   */
  leader(): Member | undefined;

  /**
   * Calls `work` each time this member becomes leader, and aborts its signal when it stops being leader. Returns a
   * function that aborts the running work and prevents further calls.
   *
   * @throws `INVALID_OPTION` if `joinCluster` was given no `size`.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * cluster.whileLeader(({ signal }) => {
   *   const timer = setInterval(() => console.log("still leading"), 1000);
   *   signal.addEventListener("abort", () => clearInterval(timer));
   * });
   * ```
   */
  whileLeader(work: (context: LeaderContext) => unknown): Unsubscribe;

  /**
   * Whether this member is in touch with a leader that has a majority's votes. Always false unless `size` is a number.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * const mode = cluster.hasQuorum() ? "read-write" : "read-only";
   * console.log(mode);
   * ```
   */
  hasQuorum(): boolean;

  /**
   * Guards work that must not run on the minority side of a partition.
   *
   * @throws `NO_QUORUM` unless `hasQuorum()` is true.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * cluster.requireQuorum();
   * cluster.broadcast("config", { maintenance: true });
   * ```
   */
  requireQuorum(): void;

  /**
   * Listens for one of the {@link ClusterEvents}. Returns a function that removes the listener. An error that the
   * listener throws is logged.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * const stop = cluster.on("member", ({ name, status }) => console.log(name, "is", status));
   * stop();
   * ```
   */
  on<Name extends keyof Events>(name: Name, listener: (event: Events[Name]) => unknown): Unsubscribe;

  /**
   * Aborts the work of `whileLeader` and waits up to 5 s for it to return. Then it hands leadership over, tells the
   * other members that this one is leaving, and closes every socket and timer. It is safe to call twice.
   *
   * @example
   * ```ts
   * import type { Cluster } from "watchbill/cluster";
   *
   * declare const cluster: Cluster;
   * process.once("SIGTERM", () => void cluster.leave());
   * ```
   */
  leave(): Promise<void>;
}

/** A diagnosed network or configuration problem. */
export interface Trouble {
  readonly cause:
    | "refused"
    | "unanswered"
    | "foreign"
    | "unresolved"
    | "datagrams-blocked"
    | "advertised-address"
    | "mismatch";
  /** The text of the warning: what is wrong and what to do. */
  readonly message: string;
}

export interface ClusterStats extends Readonly<Traffic> {
  readonly members: Readonly<Record<MemberStatus, number>>;
  /** The number of persistent TCP links to other members. */
  readonly links: number;
  /** Lifeguard's local health score, which rises when this member seems to be the slow one: 0 is best, 7 is worst. */
  readonly localHealth: number;
  /** The nodes that the store lists as live, but that gossip cannot reach now. Empty if there is no store. */
  readonly unreachable: readonly string[];
  /** Set while members disagree on an option, or once peers have been unreachable for longer than a crash explains. */
  readonly trouble: Trouble | undefined;
}
