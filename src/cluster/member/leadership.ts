import { Election, type ElectionEvent } from "../protocols/election/election.js";
import { Electorate } from "../protocols/election/electorate.js";
import type { Campaign, Resignation } from "../protocols/envelope.js";
import type { Profile } from "../protocols/profiles.js";
import { Quorum, type QuorumEvent, type QuorumLease } from "../protocols/election/quorum.js";
import { isLive, type Rumour } from "../protocols/swim/types.js";
import type { Runner } from "./runner.js";

export interface LeadershipOptions {
  readonly size: number | "open";
  readonly strength: number;
  readonly profile: Profile;
  readonly startedWallMs: number;
}

interface Wiring {
  broadcast(message: Campaign | Resignation): void;
  changed(): void;
}

/**
 * With `size: "open"` there is no lease to renew and SWIM reports a leader's death, so the leader can beep less often.
 */
const OPEN_BEEP_ROUNDS = 4;

/** Only a member with a numeric `size` has a vote to give. One of version 0.1 does not say, and is assumed to. */
const votes = ({ config }: Rumour): boolean => !config || (config.voter && typeof config.size === "number");

/** Joins the election, which picks a leader, to the quorum, which confirms it if `size` is a number. */
export class Leadership {
  readonly #self: Rumour;
  readonly #runner: Runner;
  readonly #wiring: Wiring;
  readonly #election: Election;
  readonly #electionTurn;
  readonly #majority;
  /** With `size: "open"`, the highest term that this member has had or heard of. */
  #openTerm = 0;
  readonly #handoverMs: number;
  #resigned: { readonly id: string; readonly atMs: number } | undefined;

  constructor(self: Rumour, options: LeadershipOptions, runner: Runner, wiring: Wiring) {
    const { size, strength, profile, startedWallMs } = options;
    const isVoter = self.config?.voter ?? true;
    this.#self = self;
    this.#runner = runner;
    this.#wiring = wiring;
    this.#handoverMs = profile.election.handoverMs;
    if (size !== "open") {
      const electorate = new Electorate(size);
      if (isVoter) electorate.add(self.name);
      const majority = (): number => electorate.majority;
      const quorum = new Quorum(self, { leaseMs: profile.quorumLeaseMs, isVoter, startedWallMs, majority });
      this.#majority = { electorate, quorum, turn: runner.attach("quorum", quorum, (event) => this.#onQuorum(event)) };
    }
    const settings = { ...profile.election, leaderBeepRounds: size === "open" ? OPEN_BEEP_ROUNDS : 1 };
    const isConfirmed = (): boolean => this.#confirmedLeader() === self.id;
    this.#election = new Election(self, isVoter ? strength : undefined, settings, isConfirmed);
    this.#electionTurn = runner.attach("election", this.#election, (event) => this.#onElection(event));
  }

  /** The latest leader lease, which may have expired. With `size: "open"` it never expires. */
  get lease(): QuorumLease | undefined {
    if (this.#majority) return this.#majority.quorum.lease;
    const { leaderId } = this.#election;
    if (leaderId === undefined) return undefined;
    return { leaderId, untilMs: Infinity, term: this.#isElected ? this.#openTerm : undefined };
  }

  onBeep(id: string, campaign: Campaign): void {
    // A beep that arrives after its sender's resignation would take back the vote that was just released.
    if (id === this.#self.id || id === this.#resigned?.id) return;
    this.#election.onBeep(id, campaign, this.#electionTurn);
    if (this.#election.leaderId !== id) return;
    this.#openTerm = Math.max(this.#openTerm, campaign.term ?? 0);
    this.#majority?.quorum.vote({ id, address: campaign.address }, campaign, this.#majority.turn);
  }

  /** Hands over, if this member is the elected leader. It must be about to stop for good. */
  resign(releasesVotes: boolean): void {
    if (this.#isElected) this.#wiring.broadcast({ type: "resignation", releasesVotes });
  }

  onResignation(id: string, { releasesVotes }: Resignation): void {
    if (id === this.#self.id) return;
    this.#resigned = { id, atMs: this.#runner.nowMs };
    if (releasesVotes) this.#majority?.quorum.releaseVote(id, this.#majority.turn);
    this.#election.onResignation(id, this.#electionTurn);
  }

  /** `isCurrent` is false if a newer instance has taken over the member's name. */
  memberChanged(member: Rumour, isCurrent: boolean): void {
    if (!isLive(member)) this.#election.removeRival(member.id, this.#electionTurn);
    const electorate = isCurrent ? this.#majority?.electorate : undefined;
    if (member.status === "dead") electorate?.markSilent(member.name);
    else if (isLive(member) && votes(member)) electorate?.add(member.name);
    else electorate?.remove(member.name);
  }

  nameForgotten(name: string): void {
    this.#majority?.electorate.forget(name);
  }

  pruneElectorate(): void {
    this.#majority?.electorate.removeForgotten(this.#confirmedLeader() !== undefined);
  }

  get #isElected(): boolean {
    return this.#election.leaderId === this.#self.id;
  }

  #onElection(event: ElectionEvent): void {
    if (event.type === "leader") {
      if (this.#isElected) this.#openTerm++;
      else this.#majority?.quorum.stepDown(this.#majority.turn);
      return this.#wiring.changed();
    }
    if (this.#isElected) this.#majority?.quorum.voteForSelf(this.#majority.turn);
    const term = this.#majority?.quorum.term ?? this.#openTerm;
    const { address } = this.#self;
    const askedMs = this.#runner.nowMs;
    const isUrgent = askedMs - (this.#resigned?.atMs ?? -Infinity) < 2 * this.#handoverMs;
    this.#wiring.broadcast({ type: "campaign", ...event.beep, address, askedMs, term, isUrgent });
  }

  #onQuorum(event: QuorumEvent): void {
    if (event === "ask-again") this.#election.beepNow(this.#electionTurn);
    else this.#wiring.changed();
  }

  #confirmedLeader(): string | undefined {
    const lease = this.#majority?.quorum.lease;
    return lease && lease.untilMs > this.#runner.nowMs ? lease.leaderId : undefined;
  }
}
