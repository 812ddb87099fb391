import type { Cancel } from "../../base/clock.js";
import { type Deferred, deferred } from "../../base/deferred.js";
import type { Unsubscribe } from "../../base/emitter.js";
import type { Logger } from "../../base/logger.js";
import { ignore } from "../../base/ignore.js";
import { invalidOption } from "../../base/options.js";
import { randomText } from "../../base/random.js";
import { decodeValue } from "../../base/values.js";
import { isIpAndPort } from "../address.js";
import type { ClusterHost, Delegate, HostParts, LeaderLease, FailureEvidence, RequestOutcome } from "./types.js";
import type { Endpoint, Receiver } from "../transport/types.js";
import type { ClusterOptions, ClusterStats, Member, MemberStatus } from "../types.js";
import { Diagnosis } from "./diagnosis.js";
import { BaseCluster, ownsKeys } from "./base-cluster.js";
import { type Identify, Links } from "./links.js";
import { isReserved } from "./names.js";
import { type Settings, settingsFrom } from "./options.js";
import type { Datagram, Envelope } from "../protocols/envelope.js";
import { ID_LENGTH } from "../protocols/limits.js";
import type { Peer, SendMode } from "../protocols/machine.js";
import { isLive, type Rumour } from "../protocols/swim/types.js";
import { PROFILES } from "../protocols/profiles.js";
import { Requests } from "./requests.js";
import { Runner } from "./runner.js";
import { Rejoiner } from "./rejoiner.js";
import { ProtocolStack } from "./protocol-stack.js";

/** The instance and status that were last reported to listeners for a member's name. */
interface Reported {
  readonly id: string;
  readonly status: MemberStatus;
}

const NO_STATE: Member["state"] = Object.freeze({});

const EVIDENCE: Partial<Record<Rumour["status"], Member["evidence"]>> = { gone: "refused", dead: "silent" };

const statusOf = ({ status }: Rumour): MemberStatus => (status === "gone" ? "dead" : status);

/**
 * Starts one member on the given network and clock. It resolves once its port is bound, without waiting for any peer.
 */
export async function hostCluster(
  options: ClusterOptions,
  parts: HostParts,
  writer: "internal" | "user" = "internal",
): Promise<ClusterHost> {
  const settings = settingsFrom(options);
  let receiver: Receiver | undefined;
  const endpoint = await parts.network.listen(settings, {
    datagram: (datagram) => receiver?.datagram(datagram),
    accepted: (link) => (receiver ? receiver.accepted(link) : link.close()),
    frame: (link, envelope) => receiver?.frame(link, envelope),
    closed: (link, reason) => receiver?.closed(link, reason),
  });
  const { address, addressReason } = endpoint;
  try {
    parts.logger.info({ member: settings.name, address }, `Gossip advertises ${address}: ${addressReason}.`);
  } catch (error) {
    // The logger is the user's, and the caller gets no member with which to free the port.
    await endpoint.close();
    throw error;
  }
  const host = new Host(settings, endpoint, parts, writer === "internal");
  receiver = host.receiver;
  return host;
}

class Host extends BaseCluster implements ClusterHost {
  readonly name: string;
  readonly address: string;
  readonly size: ClusterOptions["size"];
  readonly receiver: Receiver;
  readonly #self: Peer;
  readonly #endpoint: Endpoint;
  readonly #logger: Logger;
  readonly #runner: Runner;
  readonly #links: Links;
  readonly #stack: ProtocolStack;
  readonly #requests: Requests;
  readonly #rejoiner: Rejoiner;
  readonly #diagnosis: Diagnosis;
  readonly #reported = new Map<string, Reported>();
  readonly #states = new Map<string, { readonly text: string; readonly state: Member["state"] }>();
  /** The store's live nodes, from `setKnownNodes`: addresses by name. */
  #knownNodes: ReadonlyMap<string, string> | undefined;
  #ticks = 0;
  #delegate: Delegate | undefined;
  #leaving: Deferred<void> | undefined;
  #hasLeft = false;

  constructor(settings: Settings, endpoint: Endpoint, parts: HostParts, mayWriteReserved: boolean) {
    const { clock, random, logger } = parts;
    super(clock, mayWriteReserved, (err) => logger.error({ err }, "A listener to the cluster failed."));
    const { name, zone, config, seeds } = settings;
    const { size } = config;
    const { address } = endpoint;
    const profile = parts.profile ?? PROFILES[config.profile];
    const id = randomText(random, ID_LENGTH);
    this.name = name;
    this.address = address;
    this.size = size;
    this.#self = { id, address };
    this.#endpoint = endpoint;
    this.#logger = logger;

    const runner = new Runner({
      clock,
      random,
      timerGridMs: profile.linkMonitor.keepAliveMs,
      pauseMs: 2 * profile.linkMonitor.keepAliveMs,
      send: (to, envelope, mode) => this.#send(to, envelope, mode),
      failed: (err) => logger.error({ err }, "Gossip hit a bug, and skipped one step."),
    });
    const links = new Links(this.#self, endpoint, runner, profile.handshakeTimeoutMs, {
      handshakeDone: (peer) => {
        stack.handshakeDone(peer);
        this.#requests.handshakeDone(peer);
      },
      frameReceived: (peer) => stack.frameReceived(peer),
      broke: (peer) => stack.linkBroke(peer),
      dialFailed: (peer, how) => {
        stack.dialFailed(peer, how === "foreign" ? "unanswered" : how);
        this.#requests.dialFailed(peer, how);
      },
    });
    const self: Rumour = { id, address, name, zone, incarnation: 0, status: "alive", by: id, config };
    const strength = settings.rank ?? endpoint.strength;
    const stack = new ProtocolStack(self, { size, strength, profile, startedWallMs: clock.wallNow() }, runner, {
      dial: (peer) => links.dial(peer),
      disconnect: (peer) => links.disconnect(peer.id),
      tick: () => this.#tick(),
      probed: (result) => this.#diagnosis.probed(result),
      memberChanged: (member) => this.#onMemberChanged(member),
      stateChanged: (member) => this.#onStateChanged(member),
      evidenceChanged: (member) => this.events.emit("evidence", { name: member.name }),
      leaseChanged: () => this.#onLeaseChanged(),
      published: (publication) => this.deliver(publication.topic, publication),
      missed: (channel) => {
        for (const topic of this.topics) if (isReserved(topic) === (channel === "internal")) this.reportGap(topic);
      },
    });
    const identify: Identify = (target, onOutcome) => runner.run(() => links.identify(target, onOutcome));
    this.#runner = runner;
    this.#links = links;
    this.#stack = stack;
    this.#requests = new Requests(self, clock, links, (request, reply) => {
      const responder = this.handlers.has(request.topic) ? this.handlers : (this.#delegate ?? this.handlers);
      responder.respond(request, reply);
    });
    runner.attach("requests", this.#requests, ignore);
    this.#diagnosis = new Diagnosis(self, logger, identify);
    this.#rejoiner = new Rejoiner(seeds, {
      random,
      identify,
      nowMs: () => clock.now(),
      isLive: (other) => isLive(stack.swim.member(other)),
      isMissing: (other) => !["alive", "suspect", "left"].includes(stack.named(other)?.status ?? "dead"),
      resolve: (seed) => (this.#leaving ? Promise.resolve([]) : endpoint.resolve(seed)),
      found: (peer) => stack.join(peer),
    });
    this.receiver = {
      datagram: (datagram) => this.#receive(datagram),
      accepted: (link) => runner.run(() => links.accepted(link)),
      frame: (link, envelope) => runner.run(() => links.frame(link, envelope)),
      closed: (link, reason) => runner.run(() => links.closed(link, reason)),
    };
    this.ownership.update(name, config.voter);
    for (const [key, value] of settings.state) {
      this.ownState.set(key, value);
      this.write(key, value);
    }
    this.#rejoiner.dialDue();
  }

  members(): Member[] {
    return [this.name, ...this.#stack.names()].flatMap((name) => this.member(name) ?? []);
  }

  leaderLease(): LeaderLease | undefined {
    const lease = this.#stack.leadership?.lease;
    const leader = lease && this.#stack.swim.member(lease.leaderId);
    if (this.#leaving || !leader || !isLive(leader) || this.#stack.named(leader.name) !== leader) return undefined;
    return { leader: leader.name, untilMs: lease.untilMs, hasMajority: this.size !== "open", term: lease.term };
  }

  request(
    to: string,
    topic: string,
    value: string,
    timeoutMs: number,
    settle: (outcome: RequestOutcome) => void,
  ): Cancel {
    const refuse = (text: string): Cancel => {
      settle({ outcome: "refused", text });
      return ignore;
    };
    const member = this.#stack.named(to);
    if (this.#hasLeft) return refuse("this member has left");
    if (!member) return refuse("no member has that name");
    if (!isLive(member)) return refuse(member.status === "left" ? "it has left" : "it is listed as dead");
    if (!member.config) return refuse("it runs a version of Watchbill that has no `handle`");
    this.#runner.readClock();
    return this.#requests.ask(member, { from: this.name, topic, value }, timeoutMs, settle);
  }

  delegateTo(delegate: Delegate): void {
    this.#delegate = delegate;
  }

  override whileLeader(work: Parameters<BaseCluster["whileLeader"]>[0]): Unsubscribe {
    if (this.size !== undefined) return super.whileLeader(work);
    throw invalidOption("size", undefined, 'the planned number of members, or "open", or nobody is ever elected');
  }

  setKnownNodes(peers: readonly { readonly name: string; readonly address: string }[]): void {
    if (this.#leaving) return;
    const others = peers.filter(({ name, address }) => name !== this.name && isIpAndPort(address));
    const before = this.#knownNodes;
    if (before?.size !== others.length || others.some(({ name, address }) => before.get(name) !== address)) {
      this.#knownNodes = new Map(others.map(({ name, address }) => [name, address]));
      this.#stack.swim.keep(this.#knownNodes);
      this.#rejoiner.setKnownNodes(this.#knownNodes);
    }
    const unreachable = this.#unreachable().map(([name, address]) => ({
      label: `${name} at ${address}`,
      address,
      outcome: this.#rejoiner.outcome(address),
    }));
    this.#runner.readClock();
    this.#diagnosis.report(
      unreachable,
      this.#runner.nowMs,
      "Tasks still run through the store, but takeover is slower.",
    );
  }

  evidence(name: string): FailureEvidence {
    const member = this.#stack.named(name);
    if (!member || this.#leaving) return { refused: false };
    this.#runner.readClock();
    return this.#stack.evidence(member.id);
  }

  stats(): ClusterStats {
    const { traffic } = this.#endpoint;
    const members = { alive: 0, suspect: 0, dead: 0, left: 0 };
    members[statusOf(this.#stack.swim.self)]++;
    for (const { status } of this.#reported.values()) members[status]++;
    return {
      ...traffic,
      dropped: { ...traffic.dropped },
      members,
      links: this.#leaving ? 0 : this.#stack.neighbours.size,
      localHealth: this.#stack.swim.health,
      unreachable: this.#unreachable().map(([name]) => name),
      trouble: this.#diagnosis.trouble,
    };
  }

  leave(): Promise<void> {
    if (this.#leaving) return this.#leaving.promise;
    const { promise, resolve, reject } = (this.#leaving = deferred());
    // This aborts the leader's work. The protocols go on renewing the lease until it ends, so no successor overlaps it.
    this.#onLeaseChanged();
    this.leaderWork.whenIdle((isIdle) => void this.#close(isIdle).then(resolve, reject));
    return promise;
  }

  protected member(name: string): Member | undefined {
    const member = this.#stack.named(name);
    this.#runner.readClock();
    return member && this.#view(member);
  }

  protected write(key: string, value: string | undefined): void {
    this.#runner.run(() => this.#stack.set(key, value));
    // When `set` is called from a listener, the protocol's change event is queued. Update now, so that the caller can
    // read its own write.
    this.#onStateChanged(this.#stack.swim.self);
  }

  protected publish(topic: string, value: string): void {
    this.#runner.run(() => this.#stack.publish(topic, value));
  }

  #close(hasWorkEnded: boolean): Promise<void> {
    this.#hasLeft = true;
    this.#runner.run(() => this.#stack.leave(hasWorkEnded && (this.#delegate?.hasSteppedDown() ?? true)));
    this.#runner.stop();
    this.#requests.close();
    this.#links.closeAll();
    const closed = this.#endpoint.close();
    const haveOwnersChanged = this.ownership.update(this.name, false);
    this.events.emit("member", this.#view(this.#stack.swim.self));
    if (haveOwnersChanged) this.events.emit("owners", undefined);
    return closed;
  }

  #send(to: Peer, envelope: Envelope, mode: SendMode): void {
    const prefersLink = mode === "either" && (this.#links.isOpen(to.id) || this.#diagnosis.areDatagramsBlocked);
    if (mode === "link" || prefersLink) this.#links.send(to, envelope);
    else this.#endpoint.send(to.address, { from: this.#self, to: to.id, envelope });
  }

  #receive({ from, to, envelope }: Datagram): void {
    if (to === this.#self.id) this.#runner.deliver(from, envelope);
    else this.#endpoint.traffic.dropped.misaddressed++;
  }

  #tick(): void {
    this.#links.sweep();
    this.#rejoiner.dialDue();
    if (++this.#ticks % 2 === 0) return;
    this.#diagnosis.warnOfMismatch();
    if (!this.#knownNodes) {
      // Unreachable seeds are only worth a warning while this member is alone.
      const unreachable = this.#stack.swim.liveCount > 1 ? [] : this.#rejoiner.unreachableSeeds();
      this.#diagnosis.report(unreachable, this.#runner.nowMs, "This member keeps trying.");
    }
    this.events.emit("refresh", undefined);
  }

  #unreachable(): [name: string, address: string][] {
    const isUnreachable = (status = "dead"): boolean => status !== "alive" && status !== "left";
    return [...(this.#knownNodes ?? [])].filter(([name]) => isUnreachable(this.#stack.named(name)?.status));
  }

  #onMemberChanged(changed: Rumour): void {
    const { name, address, status } = changed;
    this.#diagnosis.memberChanged(changed);
    if (!this.#stack.swim.member(changed.id)) this.#states.delete(changed.id);
    else if (status === "dead") this.#rejoiner.addLost(address);
    else if (status === "alive") this.#rejoiner.removeLost(address);

    if (name === this.name) {
      if (status === "alive") this.#logger.warn({ address }, "Another live member has this one's name. Rename one.");
      return;
    }
    const member = this.#stack.named(name);
    // Update the owners first, so that a listener to "member" already gets the new ones.
    const haveOwnersChanged = this.ownership.update(name, ownsKeys(member && this.#view(member)));
    if (member) this.#reportStatus(member);
    else this.#reported.delete(name);
    if (haveOwnersChanged) this.events.emit("owners", undefined);
  }

  #reportStatus(member: Rumour): void {
    const { name } = member;
    const reported = this.#reported.get(name);
    if (reported?.id === member.id && reported.status === statusOf(member)) return;
    this.#reported.set(name, { id: member.id, status: statusOf(member) });
    this.#logger.debug({ member: name, address: member.address, status: member.status }, "A member's status changed.");
    this.events.emit("member", this.#view(member));
    this.checkLeaderLease();
  }

  #onStateChanged(member: Rumour): void {
    const entries = this.#stack.stateOf(member.id);
    const text = JSON.stringify(entries);
    if (text === (this.#states.get(member.id)?.text ?? "[]")) return;
    const state = Object.freeze(Object.fromEntries(entries.map(([key, value]) => [key, decodeValue(value)])));
    this.#states.set(member.id, { text, state });
    if (this.#stack.named(member.name)?.id === member.id) this.events.emit("state", this.#view(member));
  }

  #onLeaseChanged(): void {
    this.checkLeaderLease();
    this.events.emit("refresh", undefined);
  }

  #view(member: Rumour): Member {
    const { id, name, address, zone } = member;
    const state = this.#states.get(id)?.state ?? NO_STATE;
    return {
      name,
      address,
      zone: zone || undefined,
      voter: member.config?.voter ?? true,
      status: statusOf(member),
      evidence: EVIDENCE[member.status],
      phi: this.#stack.phi(id),
      state,
    };
  }
}
