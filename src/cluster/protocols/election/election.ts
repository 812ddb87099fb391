// Leader election, based on PALE (Sidik, Puzis, Zilberman, Elovici). It was built from the paper's abstract and a
// summary, so none of the paper's proofs are claimed for it.
//
// A "beep" is PALE's name for a broadcast of the sender's rank. A member beeps only while it knows of no better rival,
// and becomes leader after enough unchallenged rounds. A member's rank rises each time it outlives a better one, so a
// weak member that stays up overtakes strong ones that keep restarting. Each side of a partition can elect a leader:
// quorum.ts is what prevents two from acting at once.
import type { Machine, Peer, Turn } from "../machine.js";

export interface ElectionSettings {
  /** The length of a round. It must be at least the longest delay of a broadcast. */
  readonly roundMs: number;
  /** How long members compare ranks after a leader resigns. If it is too short, the quorum still allows only one. */
  readonly handoverMs: number;
  /** The number of rounds between an unchallenged leader's beeps. */
  readonly leaderBeepRounds: number;
  /** Added to a member's rank for each better rival that it outlives. The base rank, `strength`, is at most 1. */
  readonly survivalBonus: number;
}

/**
 * In ascending order of precedence. A leader is `confirmed` while it has a majority's votes, so when a partition heals,
 * the minority's leader yields to the majority's.
 */
export const ROLES = ["candidate", "leader", "confirmed"] as const;

export interface Candidacy {
  readonly role: (typeof ROLES)[number];
  readonly rank: number;
}

export interface Beep extends Candidacy {
  readonly seq: number;
}

/**
 * The election is self-stabilising: from any values of this state, it recovers within a bounded number of rounds per
 * listed rival.
 */
export interface ElectionState {
  outlived: number;
  roundsAtTop: number;
  /** Rounds since the best rival last beeped. */
  silentRounds: number;
  leaderId: string | undefined;
  readonly rivals: Map<string, Beep & { readonly heardMs: number }>;
}

export type ElectionEvent = { readonly type: "beep"; readonly beep: Beep } | { readonly type: "leader" };
type ElectionTimer = "round" | "beep" | "handover";
type ElectionTurn = Turn<never, ElectionTimer, ElectionEvent>;

// These allow for one member's rounds being up to twice as long as another's.
const ROUNDS_TO_LEAD = 6;
const ROUNDS_TO_TIME_OUT = 4;

/** A machine's base rank, from 0 to 1. Cores and memory each give half, on a logarithmic scale. */
export function strengthOf(cores: number, memoryBytes: number): number {
  const scale = (amount: number, top: number): number => Math.min(1, Math.log2(1 + amount) / Math.log2(1 + top));
  return (scale(cores, 256) + scale(memoryBytes / 2 ** 30, 1024)) / 2;
}

function outranks(candidacy: Candidacy, id: string, other: Candidacy, otherId: string): boolean {
  const difference = ROLES.indexOf(candidacy.role) - ROLES.indexOf(other.role) || candidacy.rank - other.rank;
  return difference === 0 ? id > otherId : difference > 0;
}

export class Election implements Machine<never, ElectionTimer, ElectionEvent> {
  readonly #id: string;
  readonly #strength: number | undefined;
  readonly #settings: ElectionSettings;
  readonly #isConfirmed: () => boolean;
  readonly #state: ElectionState;
  #seq = 0;
  #roundsUntilBeep = 0;

  /** A member with no `strength` follows leaders, but is never a candidate. */
  constructor(
    self: Peer,
    strength: number | undefined,
    settings: ElectionSettings,
    isConfirmed: () => boolean,
    state: ElectionState = { outlived: 0, roundsAtTop: 0, silentRounds: 0, leaderId: undefined, rivals: new Map() },
  ) {
    this.#id = self.id;
    this.#strength = strength;
    this.#settings = settings;
    this.#isConfirmed = isConfirmed;
    this.#state = state;
  }

  get leaderId(): string | undefined {
    return this.#state.leaderId;
  }

  start(turn: ElectionTurn): void {
    turn.roughlyAfter(this.#settings.roundMs, "round");
  }

  /** The election has no direct messages. Beeps arrive by broadcast, through `onBeep`. */
  receive(): void {}

  onBeep(id: string, beep: Beep, turn: ElectionTurn): void {
    const state = this.#state;
    const previous = state.rivals.get(id);
    // Ignore a beep that arrives out of order, but only if the stored one is recent. Otherwise a corrupt sequence
    // number would silence a rival for ever.
    const isRecent = previous && Math.abs(turn.nowMs - previous.heardMs) < ROUNDS_TO_TIME_OUT * this.#settings.roundMs;
    if (isRecent && beep.seq <= previous.seq) return;
    state.rivals.set(id, { ...beep, heardMs: turn.nowMs });
    // A rival that beeps has not heard the leader. The leader must beep in its next round, before the rival becomes
    // leader too.
    this.#roundsUntilBeep = 0;
    const best = this.#bestRival();
    if (best !== undefined) state.roundsAtTop = 0;
    if (best === id) {
      state.silentRounds = 0;
      this.#follow(beep.role === "candidate" ? undefined : id, turn);
    } else if (state.leaderId !== (best ?? this.#id)) {
      this.#follow(undefined, turn);
    }
  }

  /** Removes a rival that is known to be gone, without waiting for it to time out. */
  removeRival(id: string, turn: ElectionTurn): void {
    const state = this.#state;
    if (id === this.#bestRival()) {
      state.outlived++;
      state.silentRounds = 0;
    }
    state.rivals.delete(id);
    if (state.leaderId === id) this.#follow(undefined, turn);
  }

  /**
   * Starts a short election, because the leader `id` has resigned. The usual rounds give a leader time to be heard, and
   * there is none to wait for: members beep at once, and the best leads after `handoverMs`.
   */
  onResignation(id: string, turn: ElectionTurn): void {
    this.removeRival(id, turn);
    const { leaderId, rivals } = this.#state;
    if (leaderId !== undefined) return;
    // A rival from an earlier election may be frozen by now, and would have to time out.
    for (const [rival, { heardMs }] of rivals) if (turn.nowMs - heardMs > this.#settings.roundMs) rivals.delete(rival);
    // Stagger the beeps, so that most members hear a better rival first and stay quiet.
    turn.after((turn.random() * this.#settings.handoverMs) / 4, "beep");
    turn.after(this.#settings.handoverMs, "handover");
  }

  /** Beeps without waiting for the next round, unless a better rival is known. */
  beepNow(turn: ElectionTurn): void {
    this.#roundsUntilBeep = 0;
    if (this.#bestRival() === undefined) this.#campaign(turn);
  }

  expire(timer: ElectionTimer, turn: ElectionTurn): void {
    if (timer === "beep") return this.beepNow(turn);
    if (timer === "handover") {
      if (this.#bestRival() !== undefined) return;
      this.#state.roundsAtTop = ROUNDS_TO_LEAD;
      return this.beepNow(turn);
    }
    turn.roughlyAfter(this.#settings.roundMs, timer);
    const state = this.#state;
    let best = this.#bestRival();
    if (best !== undefined) {
      const beepRounds = state.rivals.get(best)?.role === "candidate" ? 1 : this.#settings.leaderBeepRounds;
      state.silentRounds = Math.max(0, state.silentRounds) + 1;
      if (state.silentRounds >= ROUNDS_TO_TIME_OUT * beepRounds) {
        this.removeRival(best, turn);
        best = this.#bestRival();
      }
    }
    if (best === undefined) return this.#campaign(turn);
    state.roundsAtTop = 0;
    if (state.leaderId !== best) this.#follow(undefined, turn);
  }

  #campaign(turn: ElectionTurn): void {
    if (this.#strength === undefined) return;
    const state = this.#state;
    state.roundsAtTop = Math.min(ROUNDS_TO_LEAD, Math.max(0, state.roundsAtTop) + 1);
    const leads = state.roundsAtTop === ROUNDS_TO_LEAD;
    this.#follow(leads ? this.#id : undefined, turn);
    if (this.#roundsUntilBeep-- > 0) return;
    this.#roundsUntilBeep = leads ? this.#settings.leaderBeepRounds - 1 : 0;
    turn.emit({ type: "beep", beep: { ...this.#candidacy(), seq: ++this.#seq } });
  }

  #candidacy(): Candidacy {
    const { leaderId, outlived } = this.#state;
    const role = leaderId !== this.#id ? "candidate" : this.#isConfirmed() ? "confirmed" : "leader";
    return { role, rank: (this.#strength ?? -Infinity) + this.#settings.survivalBonus * outlived };
  }

  /** The id of the best rival, or `undefined` if this member outranks them all. */
  #bestRival(): string | undefined {
    let best = this.#candidacy();
    let bestId: string | undefined;
    for (const [id, rival] of this.#state.rivals) {
      if (outranks(rival, id, best, bestId ?? this.#id)) [best, bestId] = [rival, id];
    }
    return bestId;
  }

  #follow(leaderId: string | undefined, turn: ElectionTurn): void {
    if (leaderId === this.#state.leaderId) return;
    this.#state.leaderId = leaderId;
    turn.emit({ type: "leader" });
  }
}
