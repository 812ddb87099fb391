// Membership by SWIM (Das, Gupta, Motivala) with Lifeguard (Dadgar, Phillips, Currey). Two rules are stricter than in
// HashiCorp's memberlist:
//
// - A rumour alone never makes a member alive. An unknown or dead member is listed as alive only after it answers our
//   own probe. So stale rumours die out, however soon dead members are forgotten.
// - A rumour that a member is `dead` only shortens our own suspicion, which that member can still refute. So when a
//   partition heals, neither side's rumours mark the other side's healthy members as dead.
import type { Random } from "../../../base/random.js";
import type { Machine, Peer } from "../machine.js";
import { Prober } from "./prober.js";
import { MemberList, type Members } from "./member-list.js";
import { RumourQueue } from "./rumour-queue.js";
import { type SuspicionBounds, suspicionBounds, suspicionTimeoutMs } from "./suspicion.js";
import {
  isLive,
  type ProbeResult,
  type Rumour,
  type Status,
  type SwimEvent,
  type SwimMessage,
  type SwimSettings,
  type SwimTimer,
  type SwimTurn,
} from "./types.js";

interface Suspicion {
  readonly sinceMs: number;
  readonly bounds: SuspicionBounds;
  readonly accusers: string[];
  confirmations: number;
}

/** A rumour that we act on only after our own probe has checked it. */
interface Unverified {
  readonly rumour: Rumour;
  /** Whether to spread the rumour once it is verified, because other members may not have heard it. */
  readonly shouldSpread: boolean;
}

/** The limit on concurrent verification probes. More acks at once would overflow the socket's receive buffer. */
const MAX_VERIFYING = 64;
const MAX_UNVERIFIED = 10_000;
/** The most members in one push or pull. This many fit in a frame even with the longest names. */
export const MAX_PUSHED_MEMBERS = 2500;

export class Swim implements Machine<SwimMessage, SwimTimer, SwimEvent> {
  readonly #settings: SwimSettings;
  readonly #members: Members;
  readonly #rumours = new RumourQueue();
  readonly #prober: Prober;
  readonly #suspicions = new Map<string, Suspicion>();
  readonly #unverified = new Map<string, Unverified>();
  readonly #verifying = new Map<string, Unverified>();
  #self: Rumour;
  #isGossiping = false;
  #keptNames: { has(name: string): boolean } = new Set();

  /** Whoever is in `members` already is listed from the start, without verification. */
  constructor(self: Rumour, settings: SwimSettings, members: Members = new MemberList()) {
    this.#members = members;
    this.#self = self;
    this.#settings = settings;
    // Every ping and ack carries our own record, which corrects a member that missed a rumour about us.
    this.#prober = new Prober(settings, this.#members, (id) => this.#withRumoursFor(id, [this.#self]));
  }

  get self(): Rumour {
    return this.#self;
  }

  /** The number of live members, including this one. */
  get liveCount(): number {
    return this.#members.liveCount + 1;
  }

  get health(): number {
    return this.#prober.health;
  }

  member(id: string): Rumour | undefined {
    return id === this.#self.id ? this.#self : this.#members.get(id);
  }

  sampleAlive(count: number, random: Random, isEligible = (_member: Rumour) => true): Rumour[] {
    return this.#members.sample(count, (member) => member.status === "alive" && isEligible(member), random);
  }

  start(turn: SwimTurn): void {
    turn.after(turn.random() * this.#settings.probeIntervalMs, { type: "probe" });
    turn.after(turn.random() * this.#pushPullIntervalMs(), { type: "push-pull" });
  }

  /** Exchanges member lists with `peer`. Joining is just a first such exchange. */
  pushPull(peer: Peer, turn: SwimTurn): void {
    turn.send(peer, { type: "push", members: this.#membersToPush(turn) }, "link");
  }

  /** Probes `peer` now, outside the regular probe cycle. */
  probeNow(peer: Peer, reason: "silence" | "refusal", turn: SwimTurn): void {
    this.#prober.probe(peer, reason, turn);
  }

  /** Keeps members with these names in the list, however long they have been dead. */
  keep(names: { has(name: string): boolean }): void {
    this.#keptNames = names;
  }

  /** Announces that this member is leaving to `neighbours` and a few others, who spread the rumour. */
  leave(neighbours: readonly Peer[], turn: SwimTurn): void {
    this.#self = { ...this.#self, status: "left" };
    for (const peer of [...neighbours, ...this.sampleAlive(this.#settings.gossipFanout, turn.random)]) {
      turn.send(peer, { type: "rumours", rumours: [this.#self] }, "either");
    }
  }

  receive(from: Peer, message: SwimMessage, turn: SwimTurn): void {
    if ("members" in message) {
      if (message.type === "push") turn.send(from, { type: "pull", members: this.#membersToPush(turn) }, "link");
      // A member that is just joining need not spread the list: the rest of the cluster knows it already.
      const shouldSpread = this.#members.liveCount > 0;
      for (const member of message.members) this.#merge(member, shouldSpread, turn);
      return;
    }
    // Handle the rumours first, so that if the ping suspects us, our ack carries the refutation.
    if ("rumours" in message) for (const rumour of message.rumours) this.#onRumour(rumour, turn);
    if (message.type !== "rumours") this.#onProbeResult(this.#prober.receive(from, message, turn), turn);
  }

  expire(timer: SwimTimer, turn: SwimTurn): void {
    switch (timer.type) {
      case "probe": {
        const target = this.#nextTarget(turn);
        if (target) this.#prober.probe(target, "routine", turn);
        return turn.roughlyAfter(this.#prober.periodMs, timer);
      }
      case "gossip":
        return this.#gossip(turn);
      case "push-pull":
        for (const peer of this.sampleAlive(1, turn.random)) this.pushPull(peer, turn);
        return turn.after(this.#pushPullIntervalMs(), timer);
      case "suspicion-timeout":
        return this.#onSuspicionTimeout(timer.member.id, turn);
      case "forget":
        return this.#forget(timer.member, turn);
      default:
        return this.#onProbeResult(this.#prober.expire(timer, turn), turn);
    }
  }

  #nextTarget(turn: SwimTurn): Rumour | undefined {
    const { zone } = this.#self;
    for (;;) {
      const target = this.#members.nextToProbe(turn.random);
      const isOtherZone = target && zone !== "" && target.zone !== zone;
      if (!isOtherZone || turn.random() < this.#settings.crossZoneWeight) return target;
    }
  }

  #onProbeResult(result: ProbeResult | undefined, turn: SwimTurn): void {
    if (!result) return;
    const { target, purpose, outcome } = result;
    const member = this.#members.get(target.id);
    if (member && outcome === "unanswered") {
      this.#onRumour(this.#ownRumour(member, purpose === "refusal" ? "gone" : "suspect"), turn);
    }
    const unverified = purpose === "verify" ? this.#verifying.get(target.id) : undefined;
    if (unverified) {
      this.#verifying.delete(target.id);
      if (outcome === "inconclusive") this.#unverified.set(target.id, unverified);
      else if (outcome !== "unanswered" && !isLive(member) && member?.status !== "left") this.#admit(unverified, turn);
      this.#verifyNext(turn);
    }
    turn.emit({ type: "probed", result });
  }

  #onRumour(rumour: Rumour, turn: SwimTurn): void {
    if (rumour.id === this.#self.id) return this.#refute(rumour, turn);
    const known = this.#members.get(rumour.id);
    if (known === rumour || known?.status === "left") return;
    if (known && isLive(known) && !known.config && rumour.config) {
      // We first heard of this member through an older version, which dropped its config.
      const member = { ...known, config: rumour.config };
      this.#members.put(member);
      turn.emit({ type: "changed", member });
    }
    if (rumour.status === "left") {
      if (known || this.#verifying.has(rumour.id) || this.#unverified.has(rumour.id)) this.#accept(rumour, turn);
    } else if (known && rumour.incarnation < known.incarnation) {
      // The rumour is stale: the member has refuted it with a higher incarnation.
    } else if (!known || !isLive(known)) {
      if (rumour.status === "alive") this.#verify({ rumour, shouldSpread: true }, turn);
    } else if (rumour.status === "alive") {
      if (rumour.incarnation > known.incarnation) this.#accept(rumour, turn);
    } else if (rumour.status === "gone") {
      this.#accept(rumour, turn);
    } else {
      this.#suspect(rumour, known, turn);
    }
  }

  /**
   * Merges one entry of a peer's member list. The list may be very stale, so a disagreement about liveness is checked
   * by a probe instead of being believed.
   */
  #merge(listed: Rumour, shouldSpread: boolean, turn: SwimTurn): void {
    if (listed.id === this.#self.id || listed.status === "left") return this.#onRumour(listed, turn);
    const known = this.#members.get(listed.id);
    if (known?.status === "left") return;
    if (isLive(listed) !== isLive(known)) this.#verify({ rumour: listed, shouldSpread }, turn);
    else if (listed.status === "alive") this.#onRumour(listed, turn);
  }

  #refute(rumour: Rumour, turn: SwimTurn): void {
    if (rumour.status === "alive" || rumour.incarnation < this.#self.incarnation) return;
    this.#self = { ...this.#self, incarnation: rumour.incarnation + 1 };
    this.#prober.adjustHealth(+1);
    this.#spread(this.#self, turn);
  }

  #verify(unverified: Unverified, turn: SwimTurn): void {
    const { id, incarnation } = unverified.rumour;
    const pending = this.#verifying.has(id) ? this.#verifying : this.#unverified;
    const isStale = incarnation <= (pending.get(id)?.rumour.incarnation ?? -1);
    if (isStale || pending.size >= MAX_UNVERIFIED) return;
    pending.set(id, unverified);
    this.#verifyNext(turn);
  }

  #verifyNext(turn: SwimTurn): void {
    for (const [id, unverified] of this.#unverified) {
      if (this.#verifying.size >= MAX_VERIFYING) return;
      this.#unverified.delete(id);
      this.#verifying.set(id, unverified);
      this.#prober.probe(unverified.rumour, "verify", turn);
    }
  }

  #admit({ rumour, shouldSpread }: Unverified, turn: SwimTurn): void {
    const member = rumour.status === "alive" ? rumour : this.#ownRumour(rumour, "alive");
    this.#store(member, turn);
    if (shouldSpread) this.#spread(member, turn);
  }

  #suspect(accusation: Rumour, known: Rumour, turn: SwimTurn): void {
    const rumour: Rumour = accusation.status === "suspect" ? accusation : { ...accusation, status: "suspect" };
    let suspicion = this.#suspicions.get(known.id);
    if (!suspicion || rumour.incarnation > known.incarnation) {
      this.#accept(rumour, turn);
      const bounds = suspicionBounds(this.#settings, this.liveCount);
      suspicion = { sinceMs: turn.nowMs, bounds, accusers: [rumour.by], confirmations: 0 };
      this.#suspicions.set(known.id, suspicion);
    } else if (suspicion.confirmations >= suspicion.bounds.expected) {
      return;
    } else if (!suspicion.accusers.includes(rumour.by)) {
      suspicion.accusers.push(rumour.by);
      suspicion.confirmations++;
      this.#spread(rumour, turn);
    } else if (accusation.status !== "dead") {
      return;
    }
    if (accusation.status === "dead") suspicion.confirmations = suspicion.bounds.expected;
    turn.after(this.#suspicionDeadlineMs(suspicion, turn) - turn.nowMs, { type: "suspicion-timeout", member: rumour });
  }

  #suspicionDeadlineMs({ sinceMs, bounds, confirmations }: Suspicion, turn: SwimTurn): number {
    // A refutation may have been sent while this process was paused, so a pause restarts the timeout.
    return Math.max(sinceMs, turn.awakeSinceMs) + suspicionTimeoutMs(bounds, confirmations);
  }

  #onSuspicionTimeout(id: string, turn: SwimTurn): void {
    const suspicion = this.#suspicions.get(id);
    const member = this.#members.get(id);
    if (!suspicion || !member) return;
    const leftMs = this.#suspicionDeadlineMs(suspicion, turn) - turn.nowMs;
    if (leftMs >= 1) turn.after(leftMs, { type: "suspicion-timeout", member });
    else this.#accept(this.#ownRumour(member, "dead"), turn);
  }

  #forget(member: Rumour, turn: SwimTurn): void {
    if (this.#members.get(member.id) !== member) return;
    if (this.#keptNames.has(member.name)) return turn.after(this.#settings.forgetAfterMs, { type: "forget", member });
    this.#members.remove(member.id);
    this.#rumours.remove(member.id);
    turn.emit({ type: "forgotten", member });
  }

  #ownRumour(member: Rumour, status: Status): Rumour {
    return { ...member, status, by: this.#self.id };
  }

  #accept(rumour: Rumour, turn: SwimTurn): void {
    this.#store(rumour, turn);
    this.#spread(rumour, turn);
  }

  #store(rumour: Rumour, turn: SwimTurn): void {
    const previous = this.#members.get(rumour.id);
    const member = !rumour.config && previous?.config ? { ...rumour, config: previous.config } : rumour;
    this.#members.put(member);
    this.#suspicions.delete(member.id);
    if (!isLive(member)) turn.after(this.#settings.forgetAfterMs, { type: "forget", member });
    if (member.status !== previous?.status) turn.emit({ type: "changed", member });
  }

  #spread(rumour: Rumour, turn: SwimTurn): void {
    this.#rumours.add(rumour);
    if (this.#isGossiping) return;
    // The gossip timer runs only while rumours are queued, so that an idle member rarely wakes.
    this.#isGossiping = true;
    turn.after(turn.random() * this.#settings.gossipIntervalMs, { type: "gossip" });
  }

  #gossip(turn: SwimTurn): void {
    const mayListen = ({ status }: Rumour): boolean => status !== "left" && status !== "gone";
    for (const peer of this.#members.sample(this.#settings.gossipFanout, mayListen, turn.random)) {
      const rumours = this.#withRumoursFor(peer.id, []);
      if (rumours.length > 0) turn.send(peer, { type: "rumours", rumours }, "either");
    }
    this.#isGossiping = this.#rumours.size > 0 && this.sampleAlive(1, turn.random).length > 0;
    if (this.#isGossiping) turn.after(this.#settings.gossipIntervalMs, { type: "gossip" });
  }

  /**
   * Adds the rumours to piggyback on a message to `id`. A member that we do not list as alive gets only the rumour
   * about itself, so that it can refute it (Lifeguard's buddy system). Such members are probed so often that they would
   * otherwise use up every send of other rumours, including the confirmations that other members are waiting for.
   */
  #withRumoursFor(id: string, rumours: Rumour[]): Rumour[] {
    const member = this.#members.get(id);
    return member && member.status !== "alive" ? [...rumours, member] : this.#rumours.fill(rumours, id, this.liveCount);
  }

  #membersToPush(turn: SwimTurn): Rumour[] {
    // Include members that are still being verified. Otherwise two that join at the same moment would not learn of each
    // other.
    const pending = [...this.#verifying.values()]
      .map(({ rumour }) => rumour)
      .filter(({ id }) => !this.#members.get(id));
    const known = this.#members.sample(MAX_PUSHED_MEMBERS - MAX_VERIFYING - 1, () => true, turn.random);
    return [this.#self, ...pending, ...known];
  }

  #pushPullIntervalMs(): number {
    return this.#settings.pushPullIntervalMs * (Math.max(0, Math.ceil(Math.log2(this.liveCount) - 5)) + 1);
  }
}
