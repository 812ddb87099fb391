import type { FailureEvidence } from "./types.js";
import { GapDetector } from "./gap-detector.js";
import { Leadership, type LeadershipOptions } from "./leadership.js";
import { isReserved } from "./names.js";
import { Overlay } from "./overlay.js";
import type { Payload, Publication } from "../protocols/envelope.js";
import type { HyParViewEvent } from "../protocols/broadcast/hyparview.js";
import { LinkMonitor, type LinkMonitorEvent } from "../protocols/link-monitor.js";
import type { Peer } from "../protocols/machine.js";
import { originOf, type PlumtreeEvent } from "../protocols/broadcast/plumtree.js";
import type { Profile } from "../protocols/profiles.js";
import type { Replica } from "../protocols/state/replica.js";
import { Scuttlebutt } from "../protocols/state/scuttlebutt.js";
import { Swim } from "../protocols/swim/swim.js";
import { isLive, type ProbeResult, type Rumour, type SwimEvent } from "../protocols/swim/types.js";
import type { Runner } from "./runner.js";

interface StackOptions extends Omit<LeadershipOptions, "size"> {
  readonly size: LeadershipOptions["size"] | undefined;
}

/** The callbacks through which the protocols reach the host. */
interface StackHost {
  dial(peer: Peer): void;
  disconnect(peer: Peer): void;
  tick(): void;
  probed(result: ProbeResult): void;
  memberChanged(member: Rumour): void;
  stateChanged(member: Rumour): void;
  evidenceChanged(member: Rumour): void;
  leaseChanged(): void;
  published(publication: Publication): void;
  missed(channel: "users" | "internal"): void;
}

// Each channel numbers its broadcasts separately, so that a lost internal or election message is not reported to users
// as a gap.
const CHANNELS = { users: "u", internal: "p", election: "e" } as const;
/**
 * The state key under which a member publishes its count of broadcasts in each channel. Others use it to detect missed
 * messages.
 */
const SENT_KEY = "watchbill:sent";
const EXTRA_CHECKS_PER_FAILURE = 2;
const TICKS_PER_REFILL = 10;
const TICKS_PER_RANDOM_LINK = 20;

/** One member's protocols, wired to each other. Call the methods that change them only inside `runner.run`. */
export class ProtocolStack {
  readonly swim: Swim;
  readonly leadership: Leadership | undefined;
  readonly #profile: Profile;
  readonly #host: StackHost;
  readonly #swimTurn;
  readonly #linkMonitor: LinkMonitor;
  readonly #linkMonitorTurn;
  readonly #scuttlebutt: Scuttlebutt;
  readonly #scuttlebuttTurn;
  readonly #overlay: Overlay;
  readonly #gaps: GapDetector;
  /** The instance ids that have used each name, in the order in which we learned of them. */
  readonly #idsByName = new Map<string, string[]>();
  /** The instances that are not listed under their name yet, because their option `state` has still to arrive. */
  readonly #awaitingState = new Set<string>();
  #ticks = 0;

  constructor(self: Rumour, options: StackOptions, runner: Runner, host: StackHost) {
    const { size, profile } = options;
    this.#profile = profile;
    this.#host = host;
    this.swim = new Swim(self, profile.swim);
    this.#swimTurn = runner.attach("swim", this.swim, (event) => this.#onSwim(event));
    this.#linkMonitor = new LinkMonitor(profile.linkMonitor);
    this.#linkMonitorTurn = runner.attach("linkMonitor", this.#linkMonitor, (event) => this.#onLinkMonitor(event));
    this.#scuttlebutt = new Scuttlebutt(self, profile.scuttlebutt);
    this.#scuttlebuttTurn = runner.attach("scuttlebutt", this.#scuttlebutt, ({ replica }) => this.#onState(replica));
    this.#overlay = new Overlay(self, profile, runner, {
      isLive: (id) => isLive(this.swim.member(id)),
      neighbour: (event) => this.#onNeighbour(event),
      message: (event) => this.#onBroadcast(event),
    });
    this.#gaps = new GapDetector(this.#overlay, runner, {
      missed: (stream) => this.#onGap(stream),
      // Internal broadcasts are only hints, for which a mere doubt is not worth a report.
      mayHaveMissed: () => host.missed("users"),
    });
    if (size === undefined) return;
    this.leadership = new Leadership(self, { ...options, size }, runner, {
      broadcast: (message) => this.#overlay.broadcast(CHANNELS.election, message),
      changed: () => host.leaseChanged(),
    });
  }

  get neighbours(): ReadonlyMap<string, Peer> {
    return this.#overlay.neighbours;
  }

  /** The names of the other members. */
  names(): Iterable<string> {
    return this.#idsByName.keys();
  }

  /** The instance that currently represents `name`: the newest live one, or else the newest. */
  named(name: string): Rumour | undefined {
    if (name === this.swim.self.name) return this.swim.self;
    const ids = this.#idsByName.get(name)?.map((id) => this.swim.member(id));
    return ids?.findLast(isLive) ?? ids?.at(-1);
  }

  stateOf(id: string): [key: string, value: string][] {
    return [...(this.#scuttlebutt.replica(id)?.values() ?? [])].filter(([key]) => key !== SENT_KEY);
  }

  /** The member's phi, from its link's keep-alives if we monitor it, and otherwise from Scuttlebutt's heartbeats. */
  phi(id: string): number {
    if (id === this.swim.self.id) return 0;
    return this.#linkMonitor.phi(id, this.#linkMonitorTurn) ?? this.#scuttlebutt.phi(id, this.#scuttlebuttTurn) ?? 0;
  }

  evidence(id: string): FailureEvidence {
    const silentSince = this.#linkMonitor.silentSinceMs(id, this.#linkMonitorTurn);
    const refused = this.#linkMonitor.isRefused(id);
    return silentSince === undefined ? { refused } : { silentSince, refused };
  }

  set(key: string, value: string | undefined): void {
    this.#scuttlebutt.set(key, value, this.#scuttlebuttTurn);
  }

  publish(topic: string, value: string): void {
    const channel = isReserved(topic) ? CHANNELS.internal : CHANNELS.users;
    this.#overlay.broadcast(channel, { type: "publication", from: this.swim.self.name, topic, value });
  }

  /** Joins through `peer`: a seed, or a lost member that has answered again. */
  join(peer: Peer): void {
    this.swim.pushPull(peer, this.#swimTurn);
    this.#overlay.join(peer);
  }

  /** `hasWorkEnded` is true if nothing that this member did as leader is still running. */
  leave(hasWorkEnded: boolean): void {
    this.leadership?.resign(hasWorkEnded);
    this.swim.leave([...this.neighbours.values()], this.#swimTurn);
  }

  handshakeDone(peer: Peer): void {
    this.#linkMonitor.handshakeDone(peer.id, this.#linkMonitorTurn);
  }

  frameReceived(peer: Peer): void {
    this.#linkMonitor.frameReceived(peer.id, this.#linkMonitorTurn);
  }

  linkBroke(peer: Peer): void {
    if (this.#mayReturn(peer.id)) this.#linkMonitor.linkBroke(peer, this.#linkMonitorTurn);
    this.#overlay.fail(peer);
  }

  dialFailed(peer: Peer, how: "refused" | "broken" | "unanswered"): void {
    if (isLive(this.swim.member(peer.id))) this.#linkMonitor.monitorUntilAnswered(peer, this.#linkMonitorTurn);
    this.#linkMonitor.dialFailed(peer.id, how, this.#linkMonitorTurn);
    this.#overlay.fail(peer);
  }

  /**
   * Whether SWIM lists the member and it has not left. Only such members may be monitored: monitoring ends when SWIM
   * forgets a member, so an unlisted one would be monitored for ever.
   */
  #mayReturn(id: string): boolean {
    return (this.swim.member(id)?.status ?? "left") !== "left";
  }

  #onSwim(event: SwimEvent): void {
    if (event.type === "probed") this.#onProbed(event.result);
    else if (event.type === "changed") this.#onMemberChanged(event.member);
    else this.#onMemberForgotten(event.member);
  }

  #onProbed(result: ProbeResult): void {
    const { target, outcome } = result;
    if (outcome === "unanswered" && isLive(this.swim.member(target.id))) {
      this.#linkMonitor.monitorUntilAnswered(target, this.#linkMonitorTurn);
    }
    this.#linkMonitor.probed(result, this.#linkMonitorTurn);
    this.#host.probed(result);
  }

  #onMemberChanged(member: Rumour): void {
    const { id, name, status } = member;
    const ids = this.#idsByName.get(name) ?? [];
    if (!ids.includes(id) && name !== this.swim.self.name) {
      if (this.#hasInitialState(member)) this.#idsByName.set(name, [...ids, id]);
      else this.#awaitingState.add(id);
    }
    if (status === "alive") {
      this.#scuttlebutt.track(member, this.#scuttlebuttTurn);
      this.#overlay.learn(member);
    } else if (status !== "suspect") {
      this.#scuttlebutt.retire(id);
      this.#overlay.fail(member);
    }
    if (status === "left") this.#linkMonitor.forget(id);
    this.#gaps.memberChanged(member);
    this.leadership?.memberChanged(member, this.named(name)?.id === id);
    this.#host.memberChanged(member);
  }

  #hasInitialState({ id, config }: Rumour): boolean {
    return (this.#scuttlebutt.replica(id)?.maxVersion ?? 0) >= (config?.initialKeys ?? 0);
  }

  #onMemberForgotten(member: Rumour): void {
    const { id, name } = member;
    this.#scuttlebutt.forget(id);
    this.#awaitingState.delete(id);
    this.#gaps.memberForgotten(member);
    if (!this.neighbours.has(id)) this.#linkMonitor.forget(id);
    const ids = this.#idsByName.get(name)?.filter((other) => other !== id) ?? [];
    if (ids.length > 0) this.#idsByName.set(name, ids);
    else if (this.#idsByName.delete(name)) this.leadership?.nameForgotten(name);
    this.#host.memberChanged(member);
  }

  #onLinkMonitor(event: LinkMonitorEvent): void {
    switch (event.type) {
      case "tick":
        return this.#tick();
      case "probe":
        return this.swim.probeNow(event.peer, event.reason, this.#swimTurn);
      case "redial":
        return this.#host.dial(event.peer);
      case "stalled":
        this.#host.disconnect(event.peer);
        return this.#overlay.fail(event.peer);
      case "not-neighbour":
        return this.#overlay.rejectNeighbour(event.peer);
      case "recovered":
        return this.#overlay.join(event.peer);
      case "evidence":
        return this.#onEvidence(event.peer);
    }
  }

  #onEvidence({ id }: Peer): void {
    const member = this.swim.member(id);
    if (member) this.#host.evidenceChanged(member);
    // Members often fail together, which can leave a failed one with no live neighbour to notice. So check a few others
    // too.
    const isUnmonitored = (other: Peer): boolean => !this.#linkMonitor.isMonitoring(other.id);
    for (const other of this.swim.sampleAlive(EXTRA_CHECKS_PER_FAILURE, this.#swimTurn.random, isUnmonitored)) {
      this.#linkMonitor.monitorUntilAnswered(other, this.#linkMonitorTurn);
    }
  }

  #onNeighbour({ type, peer }: HyParViewEvent): void {
    if (type === "up") {
      this.#linkMonitor.neighbourUp(peer, this.#linkMonitorTurn);
      this.#gaps.neighbourUp(peer);
    } else if (this.#mayReturn(peer.id))
      this.#linkMonitor.neighbourDown(peer.id, type === "failed", this.#linkMonitorTurn);
    else this.#linkMonitor.forget(peer.id);
  }

  #onState(replica: Replica): void {
    const [users, internal] = JSON.parse(replica.get(SENT_KEY) ?? "[]") as unknown[];
    if (Number.isSafeInteger(users)) this.#overlay.expect(replica.id + CHANNELS.users, users as number);
    if (Number.isSafeInteger(internal)) this.#overlay.expect(replica.id + CHANNELS.internal, internal as number);
    const member = this.swim.member(replica.id);
    if (!member) return;
    this.#host.stateChanged(member);
    if (this.#hasInitialState(member) && this.#awaitingState.delete(member.id)) this.#onMemberChanged(member);
  }

  #onBroadcast(event: PlumtreeEvent<Payload>): void {
    if (event.type === "gap") return this.#onGap(event.stream);
    const { stream, payload } = event.gossip;
    if (payload.type === "publication") {
      this.#gaps.delivered(event.gossip);
      return this.#host.published(payload);
    }
    if (payload.type === "resignation") return this.leadership?.onResignation(originOf(stream), payload);
    // Ignore a delayed beep from a member that is known to be dead, or it would become leader again.
    const origin = this.swim.member(originOf(stream));
    if (!origin || isLive(origin)) this.leadership?.onBeep(originOf(stream), payload);
  }

  #onGap(stream: string): void {
    if (stream.endsWith(CHANNELS.users)) this.#host.missed("users");
    if (stream.endsWith(CHANNELS.internal)) this.#host.missed("internal");
  }

  #tick(): void {
    this.set(SENT_KEY, JSON.stringify([this.#overlay.sent(CHANNELS.users), this.#overlay.sent(CHANNELS.internal)]));
    this.#repairOverlay();
    this.leadership?.pruneElectorate();
    this.#gaps.tick();
    this.#host.tick();
  }

  /**
   * HyParView cannot detect that it has run out of peers, or that the overlay has split. Repair both from SWIM's member
   * list.
   */
  #repairOverlay(): void {
    const { liveCount } = this.swim;
    const { activeSize } = this.#profile.hyparview;
    const { random } = this.#swimTurn;
    const lacksLinks = this.neighbours.size < Math.min(activeSize, liveCount - 1);
    if (++this.#ticks % TICKS_PER_REFILL === 0 && lacksLinks) {
      for (const peer of this.swim.sampleAlive(activeSize, random)) this.#overlay.learn(peer);
    }
    // Now and then link to a random member, which reconnects a split overlay. The chance is divided by the member
    // count, so the whole cluster makes about one such link per `TICKS_PER_RANDOM_LINK`.
    if (liveCount > activeSize + 1 && random() * liveCount * TICKS_PER_RANDOM_LINK < 1) {
      for (const peer of this.swim.sampleAlive(1, random)) this.#overlay.join(peer);
    }
  }
}
