// Ensures that at most one elected leader acts at a time. A member votes for one leader at a time, and its vote is a
// lease that runs from when it received the request. The leader counts a slightly shorter lease from before it sent the
// request, and leads only while a majority of those leases are unexpired. Any two majorities share a member, so two
// leaders never overlap, however long a message or a process is delayed. This assumes that clock rates differ by less
// than `DRIFT_MARGIN` allows, and that at most `size` voters run.
//
// Each lease has a term, which is higher than that of every lease before it. A leader proposes one with its request. A
// voter remembers the highest term that it has voted for, and a vote helps to begin a lease only if the proposal is above
// that. Since any two majorities share a voter, terms rise. Nothing is stored, so a restarted voter has forgotten its
// terms. It starts from its wall clock instead, in milliseconds. Terms begin at some voter's clock and grow far more
// slowly than time does, so that is above every earlier term, unless clocks are a lease apart.
import { DRIFT_MARGIN } from "../limits.js";
import type { Machine, Peer, Turn } from "../machine.js";

/**
 * `askedMs` is on the leader's clock and `votedMs` on the voter's. The other side only echoes them, so clocks need not
 * agree.
 */
export type QuorumMessage = Vote | { readonly type: "confirm"; readonly votedMs: number; readonly forMs: number };

interface Vote {
  readonly type: "vote";
  readonly askedMs: number;
  readonly votedMs: number;
  /** 0 from a member that is not a voter, and only wants the leader's confirmation. */
  readonly forMs: number;
  /** The term of the request. A vote counts for any term if it lacks this, as one by or through version 0.1 does. */
  readonly term?: number;
  /** The highest term that the voter knows to be taken. */
  readonly usedTerm?: number;
}

/** `ask-again`: the leader should ask for votes now, without waiting for its next round. */
export type QuorumEvent = "lease" | "ask-again";
type QuorumTurn = Turn<QuorumMessage, never, QuorumEvent>;

interface QuorumOptions {
  readonly leaseMs: number;
  readonly isVoter: boolean;
  /** The wall clock when this member started. */
  readonly startedWallMs: number;
  majority(): number;
}

export interface QuorumLease {
  readonly leaderId: string;
  readonly untilMs: number;
  /** Known only to the leader itself. */
  readonly term?: number;
}

export class Quorum implements Machine<QuorumMessage, never, QuorumEvent> {
  readonly #id: string;
  readonly #options: QuorumOptions;
  #ownVote: { readonly to: string | undefined; readonly untilMs: number } = { to: undefined, untilMs: Infinity };
  /** The highest term that this member has voted for, and whose it was. Unset until its first vote. */
  #highestVote: { readonly term: number; readonly to: string | undefined } | undefined;
  /** When each member's vote for `#term` expires, by id. Set only while this member is the elected leader. */
  #votes: Map<string, number> | undefined;
  #term = 0;
  #lease: QuorumLease | undefined;

  constructor(self: Peer, options: QuorumOptions) {
    this.#id = self.id;
    this.#options = options;
  }

  /** The latest leader lease, which may have expired. A follower's copy never outlasts the leader's own. */
  get lease(): QuorumLease | undefined {
    return this.#lease;
  }

  /** The term that this member has, or proposes, as the elected leader. */
  get term(): number {
    return this.#term;
  }

  start(turn: QuorumTurn): void {
    // Cast no vote for one lease after starting: a previous instance of this member may have cast one that is still
    // valid.
    this.#ownVote = { to: undefined, untilMs: turn.nowMs + this.#options.leaseMs };
  }

  /**
   * Votes for this member and recounts. Call it each time this member, as the elected leader, asks the others for
   * votes.
   */
  voteForSelf(turn: QuorumTurn): void {
    if (!this.#votes) this.#proposeAbove(0);
    this.#countVotes(turn);
    if (!this.#tryVoteFor(this.#id, turn)) return;
    const usedTerm = this.#recordTerm(this.#id, this.#term);
    if (this.#isTaken(usedTerm)) {
      this.#proposeAbove(usedTerm);
      this.#recordTerm(this.#id, this.#term);
    }
    this.#votes?.set(this.#id, turn.nowMs + DRIFT_MARGIN * this.#options.leaseMs);
    this.#countVotes(turn);
  }

  stepDown(turn: QuorumTurn): void {
    this.#votes = undefined;
    if (this.#holdsLease) this.#setLease(undefined, turn);
  }

  /** Answers a request from the leader that this member follows, unless an earlier vote for another is still valid. */
  vote(leader: Peer, { askedMs, term }: { askedMs: number; term?: number }, turn: QuorumTurn): void {
    const vote = { type: "vote", askedMs, votedMs: turn.nowMs } as const;
    if (!this.#options.isVoter) {
      this.#ownVote = { to: leader.id, untilMs: Infinity };
      turn.send(leader, { ...vote, forMs: 0 }, "either");
    } else if (this.#tryVoteFor(leader.id, turn)) {
      const terms = term === undefined ? {} : { term, usedTerm: this.#recordTerm(leader.id, term) };
      turn.send(leader, { ...vote, forMs: this.#options.leaseMs, ...terms }, "either");
    }
  }

  /** Frees a vote for a leader that has stopped its work and will never lead again. */
  releaseVote(leaderId: string, turn: QuorumTurn): void {
    if (this.#ownVote.to === leaderId) this.#ownVote = { to: undefined, untilMs: -Infinity };
    if (this.#lease?.leaderId === leaderId) this.#setLease(undefined, turn);
  }

  receive(from: Peer, message: QuorumMessage, turn: QuorumTurn): void {
    if (message.type === "vote") return this.#onVote(from, message, turn);
    const untilMs = message.votedMs + DRIFT_MARGIN * message.forMs;
    const extendsLease = from.id === this.#ownVote.to && untilMs > (this.#lease?.untilMs ?? turn.nowMs);
    if (extendsLease) this.#setLease({ leaderId: from.id, untilMs }, turn);
  }

  expire(): void {}

  get #holdsLease(): boolean {
    return this.#lease?.leaderId === this.#id;
  }

  #onVote(from: Peer, { askedMs, votedMs, forMs, term, usedTerm = 0 }: Vote, turn: QuorumTurn): void {
    // End an expired lease first, or this vote would seem to renew it.
    if (this.#holdsLease) this.#countVotes(turn);
    if (!this.#votes || (term !== undefined && term !== this.#term)) return;
    if (this.#isTaken(usedTerm)) {
      this.#proposeAbove(usedTerm);
      return turn.emit("ask-again");
    }
    const untilMs = askedMs + DRIFT_MARGIN * forMs;
    this.#votes.set(from.id, Math.max(untilMs, this.#votes.get(from.id) ?? untilMs));
    const heldMs = this.#countVotes(turn);
    if (heldMs > 0) turn.send(from, { type: "confirm", votedMs, forMs: heldMs }, "either");
  }

  /** While a lease lasts, nobody else can have led. So a renewal needs no check, and a restarted voter changes no term. */
  #isTaken(usedTerm: number): boolean {
    return !this.#holdsLease && usedTerm >= this.#term;
  }

  #proposeAbove(usedTerm: number): void {
    this.#term = Math.max(usedTerm, this.#term, this.#highestVote?.term ?? 0) + 1;
    this.#votes = new Map();
  }

  /** Remembers a vote's term. Returns the highest term that was taken before, or 0 for a repeat of the highest vote. */
  #recordTerm(to: string, term: number): number {
    const { startedWallMs, leaseMs } = this.#options;
    const before = this.#highestVote ?? { term: Math.floor(startedWallMs) + leaseMs, to: undefined };
    this.#highestVote = term > before.term ? { term, to } : before;
    return before.to === to && before.term === term ? 0 : before.term;
  }

  #tryVoteFor(id: string, turn: QuorumTurn): boolean {
    if (this.#ownVote.to !== id && turn.nowMs < this.#ownVote.untilMs) return false;
    this.#ownVote = { to: id, untilMs: turn.nowMs + this.#options.leaseMs };
    return true;
  }

  /** Updates the lease from the unexpired votes, and returns how many milliseconds the majority has left. */
  #countVotes(turn: QuorumTurn): number {
    const votes = this.#votes ?? new Map<string, number>();
    for (const [id, untilMs] of votes) if (untilMs <= turn.nowMs) votes.delete(id);
    const untilMs = [...votes.values()].sort((a, b) => b - a)[this.#options.majority() - 1];
    // The votes that are left can be a majority although the lease has expired, if a voter has gone since the last count.
    const hasExpired = this.#lease !== undefined && this.#lease.untilMs <= turn.nowMs;
    if (this.#holdsLease && (untilMs === undefined || hasExpired)) {
      // Another member may lead before the majority is back, so the next lease needs a term of its own.
      this.#setLease(undefined, turn);
      this.#proposeAbove(0);
      return 0;
    }
    if (untilMs === undefined) return 0;
    // Those who voted before there was a majority have had no confirmation, and get one for their next vote.
    if (!this.#holdsLease) turn.emit("ask-again");
    if (!this.#holdsLease || untilMs !== this.#lease?.untilMs) {
      this.#setLease({ leaderId: this.#id, untilMs, term: this.#term }, turn);
    }
    return untilMs - turn.nowMs;
  }

  #setLease(lease: QuorumLease | undefined, turn: QuorumTurn): void {
    this.#lease = lease;
    turn.emit("lease");
  }
}
