// The main thread's end of the bridge: a `Cluster` whose protocols run in another thread. Keep its imports light, so
// that the main thread does not load the protocols.
import type { Cancel, Clock } from "../../base/clock.js";
import { type Deferred, deferred } from "../../base/deferred.js";
import { warnOfListener } from "../../base/emitter.js";
import { ignore } from "../../base/ignore.js";
import { decodeValue } from "../../base/values.js";
import type { LeaderLease, RequestOutcome } from "../member/types.js";
import type { Request } from "../protocols/envelope.js";
import type { ClusterPort, FromRemote, ToRemote, View } from "./types.js";
import type { Cluster, ClusterOptions, Member } from "../types.js";
import { BaseCluster, ownsKeys } from "../member/base-cluster.js";
import { isReserved } from "../member/names.js";
import { setEncoded } from "../member/state.js";

export interface RemoteCluster extends Cluster {
  /**
   * Call this when the host's thread has ended. It clears the members, the leader and the timer until a host is served
   * again.
   */
  detach(): void;
  /**
   * Aborts this thread's work as leader for good, and waits for it to end. Call it before the host leaves by itself, or
   * the host cannot know that the work has ended, and its successor must wait for the lease to expire.
   */
  stepDown(): Promise<void>;
}

/**
 * Until a host is served on `port`, the cluster has no members and no leader, and broadcasts reach only local
 * subscribers.
 */
export function remoteCluster(port: ClusterPort, clock: Clock): RemoteCluster {
  return new Remote(port, clock);
}

/** The host times requests out. This thread waits this much longer, in case the host's thread is stuck. */
const HOST_GRACE_MS = 1000;

const decodeState = (text: string): Member["state"] => Object.freeze(decodeValue(text) as Member["state"]);

class Remote extends BaseCluster implements RemoteCluster {
  name = "";
  address = "";
  size: ClusterOptions["size"];
  readonly #port: ClusterPort;
  readonly #clock: Clock;
  /** The requests that the host has not settled yet, by id. */
  readonly #asked = new Map<number, (outcome: RequestOutcome) => void>();
  #lastRequestId = 0;
  /** Counts the hosts that have been served, so that a reply goes only to the one whose request it answers. */
  #hostNumber = 0;
  #isSteppingDown = false;
  #isServed = false;
  #lease: LeaderLease | undefined;
  #members = new Map<string, { readonly member: Member; readonly stateText: string }>();
  #leaving: Deferred<void> | undefined;

  constructor(port: ClusterPort, clock: Clock) {
    super(clock, false, warnOfListener);
    this.#port = port;
    this.#clock = clock;
    port.onMessage((message) => this.#receive(message as ToRemote));
  }

  members(): Member[] {
    return [...this.#members.keys()].flatMap((name) => this.member(name) ?? []);
  }

  leaderLease(): LeaderLease | undefined {
    const isGivenUp = this.#leaving || (this.#isSteppingDown && this.#lease?.leader === this.name);
    return isGivenUp ? undefined : this.#lease;
  }

  request(
    to: string,
    topic: string,
    value: string,
    timeoutMs: number,
    settle: (outcome: RequestOutcome) => void,
  ): Cancel {
    if (!this.#isServed) {
      settle({
        outcome: "refused",
        text: "this node is not in the cluster, as it has stopped, is rejoining, or has gossip off",
      });
      return ignore;
    }
    const id = ++this.#lastRequestId;
    const giveUp = (): void => {
      this.#post({ type: "give-up", id });
      this.#asked.get(id)?.({ outcome: "unanswered", text: "in time" });
    };
    const cancelTimer = this.#clock.after(timeoutMs + HOST_GRACE_MS, giveUp);
    this.#asked.set(id, (outcome) => {
      this.#asked.delete(id);
      cancelTimer();
      settle(outcome);
    });
    this.#post({ type: "ask", id, to, topic, value, timeoutMs });
    return giveUp;
  }

  stepDown(): Promise<void> {
    return new Promise((resolve) => this.#stepDown(resolve));
  }

  leave(): Promise<void> {
    if (this.#leaving) return this.#leaving.promise;
    const { promise } = (this.#leaving = deferred());
    this.#stepDown(() => (this.#isServed ? this.#post({ type: "leave" }) : this.#leaving?.resolve()));
    return promise;
  }

  detach(): void {
    this.#isServed = false;
    this.#lease = undefined;
    this.#members = new Map();
    this.#abandonRequests();
    this.#leaving?.resolve();
    this.checkLeaderLease();
    if (this.#updateOwners()) this.events.emit("owners", undefined);
  }

  protected member(name: string): Member | undefined {
    const member = this.#members.get(name)?.member;
    if (!member || name !== this.name) return member;
    // Use the local copy of our own state, so that a `set` can be read back before the host confirms it.
    const state: Member["state"] = Object.fromEntries([
      ...Object.entries(member.state).filter(([key]) => isReserved(key)),
      ...[...this.ownState].map(([key, text]) => [key, decodeValue(text)]),
    ]);
    return { ...member, state };
  }

  protected write(key: string, value: string | undefined): void {
    this.#post({ type: "set", key, value });
  }

  protected publish(topic: string, value: string): void {
    if (this.#isServed) this.#post({ type: "broadcast", topic, value });
    else this.deliver(topic, { from: this.name, value });
  }

  protected override topicsChanged(): void {
    this.#post({ type: "topics", topics: this.topics });
  }

  #post(message: FromRemote): void {
    if (this.#isServed) this.#port.post(message);
  }

  #receive(message: ToRemote): void {
    if (message.type === "ended") return this.detach();
    if (message.type === "served") return this.#onServed(message.view);
    if (!this.#isServed) return;
    if (message.type === "outcome") return this.#asked.get(message.id)?.(message.outcome);
    if (message.type === "request") return this.#onRequest(message.id, message.request);
    if (message.view) this.#applyView(message.view);
    for (const { topic, ...published } of message.published) this.deliver(topic, published);
    for (const topic of message.gaps) this.reportGap(topic);
    this.#post({ type: "ready" });
  }

  #onServed(view: View): void {
    const stateText = view.members.find(({ name }) => name === view.name)?.stateText ?? "{}";
    const initial = Object.entries(decodeState(stateText)).filter(([key]) => !isReserved(key));
    // The first host's option `state` becomes this thread's state. A later host starts from that option again, and
    // loses the keys that have been removed since.
    const isFirst = this.#hostNumber++ === 0;
    if (isFirst) for (const [key, value] of initial) if (!this.ownState.has(key)) setEncoded(this.ownState, key, value);
    this.#abandonRequests();
    this.#isServed = true;
    this.#applyView(view);
    if (this.#leaving) return this.#post({ type: "leave" });
    for (const [key] of initial) if (!this.ownState.has(key)) this.write(key, undefined);
    for (const [key, value] of this.ownState) this.write(key, value);
    this.topicsChanged();
    // Whoever has subscribed already has missed the broadcasts that were sent while there was no host.
    for (const topic of this.topics) this.reportGap(topic);
  }

  #onRequest(id: number, request: Request): void {
    const hostNumber = this.#hostNumber;
    this.#post({ type: "read", id });
    this.handlers.respond(request, (reply) => {
      if (hostNumber === this.#hostNumber) this.#post({ type: "reply", id, reply });
    });
  }

  #abandonRequests(): void {
    for (const settle of this.#asked.values())
      settle({ outcome: "unanswered", text: "before this node left the cluster" });
  }

  #stepDown(then: () => void): void {
    this.#isSteppingDown = true;
    this.checkLeaderLease();
    this.leaderWork.whenIdle((isIdle) => {
      if (isIdle) this.#post({ type: "stepped-down" });
      then();
    });
  }

  /** Returns whether the members that own keys have changed. */
  #updateOwners(): boolean {
    const names = [...this.ownership.names, ...this.#members.keys()];
    return names.filter((name) => this.ownership.update(name, ownsKeys(this.#members.get(name)?.member))).length > 0;
  }

  #applyView({ name, address, size, lease, members }: View): void {
    const before = this.#members;
    this.name = name;
    this.address = address;
    this.size = size;
    this.#lease = lease;
    this.#members = new Map();
    for (const { stateText, ...rest } of members) {
      const known = before.get(rest.name);
      const state = known?.stateText === stateText ? known.member.state : decodeState(stateText);
      this.#members.set(rest.name, { member: { ...rest, state }, stateText });
    }
    const haveOwnersChanged = this.#updateOwners();
    for (const { member, stateText } of this.#members.values()) {
      const known = before.get(member.name);
      const isChanged = known?.member.status !== member.status || known.member.address !== member.address;
      if (isChanged) this.events.emit("member", member);
      if (stateText !== (known?.stateText ?? "{}")) this.events.emit("state", member);
    }
    if (haveOwnersChanged) this.events.emit("owners", undefined);
    this.checkLeaderLease();
  }
}
