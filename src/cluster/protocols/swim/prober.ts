import type { Peer } from "../machine.js";
import type { Members } from "./member-list.js";
import type { ProbeMessage, ProbeResult, ProbeTimer, Purpose, Rumour, SwimSettings, SwimTurn, Via } from "./types.js";

interface Probe {
  readonly target: Peer;
  readonly purpose: Purpose;
  readonly startedMs: number;
  readonly deadlineMs: number;
  relaysAsked: number;
  readonly nackedBy: string[];
}

/** A ping that we sent on behalf of another member, for its indirect probe. */
interface RelayedPing {
  readonly requester: Peer;
  readonly seq: number;
}

const RELAYS = 3;
const WORST_HEALTH = 7;

/** Probes members: first with a UDP ping, and if that gets no answer, through relays and over TCP. */
export class Prober {
  readonly #settings: SwimSettings;
  readonly #members: Members;
  readonly #rumoursFor: (id: string) => Rumour[];
  readonly #probes = new Map<number, Probe>();
  readonly #relayedPings = new Map<number, RelayedPing>();
  #seq = 0;
  #health = 0;

  constructor(settings: SwimSettings, members: Members, rumoursFor: (id: string) => Rumour[]) {
    this.#settings = settings;
    this.#members = members;
    this.#rumoursFor = rumoursFor;
  }

  /**
   * Lifeguard's local health score. It rises on signs that this member is the slow one, which lengthens its probe
   * timeouts.
   */
  get health(): number {
    return this.#health;
  }

  get periodMs(): number {
    return this.#settings.probeIntervalMs * (this.#health + 1);
  }

  adjustHealth(change: number): void {
    this.#health = Math.min(WORST_HEALTH, Math.max(0, this.#health + change));
  }

  probe(target: Peer, purpose: Purpose, turn: SwimTurn): void {
    const seq = this.#nextSeq();
    const deadlineMs = turn.nowMs + this.#timeoutMs(purpose);
    const probe: Probe = { target, purpose, startedMs: turn.nowMs, deadlineMs, relaysAsked: 0, nackedBy: [] };
    this.#probes.set(seq, probe);
    this.#send("ping", target, seq, "datagram", turn);
    if (purpose === "silence" || purpose === "refusal") this.#escalate(seq, probe, turn);
    else turn.after(this.#settings.probeTimeoutMs, { type: "escalate", seq });
  }

  receive(from: Peer, message: ProbeMessage, turn: SwimTurn): ProbeResult | undefined {
    switch (message.type) {
      case "ping":
        this.#send("ack", from, message.seq, message.via, turn);
        return undefined;
      case "ping-request": {
        const seq = this.#nextSeq();
        this.#relayedPings.set(seq, { requester: from, seq: message.seq });
        this.#send("ping", message.target, seq, "datagram", turn);
        turn.after(this.#settings.probeTimeoutMs, { type: "relay", seq });
        return undefined;
      }
      case "ack": {
        const relayed = this.#takeRelayedPing(message.seq);
        if (relayed) this.#send("ack", relayed.requester, relayed.seq, "relay", turn);
        return this.#finish(message.seq, message.via);
      }
      case "nack": {
        const nackedBy = this.#probes.get(message.seq)?.nackedBy;
        if (nackedBy?.includes(from.id) === false) nackedBy.push(from.id);
        return undefined;
      }
    }
  }

  expire({ type, seq }: ProbeTimer, turn: SwimTurn): ProbeResult | undefined {
    if (type === "relay") {
      const relayed = this.#takeRelayedPing(seq);
      if (relayed) turn.send(relayed.requester, { type: "nack", seq: relayed.seq }, "datagram");
      return undefined;
    }
    const probe = this.#probes.get(seq);
    if (!probe) return undefined;
    if (probe.startedMs < turn.awakeSinceMs) return this.#finish(seq, "inconclusive");
    if (type === "deadline") return this.#finish(seq, "unanswered");
    this.#escalate(seq, probe, turn);
    return undefined;
  }

  #timeoutMs(purpose: Purpose): number {
    const { probeIntervalMs, probeTimeoutMs, refusalTimeoutMs } = this.#settings;
    if (purpose === "refusal") return refusalTimeoutMs;
    return purpose === "silence" ? probeIntervalMs - probeTimeoutMs : this.periodMs;
  }

  #escalate(seq: number, probe: Probe, turn: SwimTurn): void {
    const { target } = probe;
    const relays = this.#members.sample(
      RELAYS,
      ({ id, status }) => status === "alive" && id !== target.id,
      turn.random,
    );
    for (const relay of relays) turn.send(relay, { type: "ping-request", seq, target }, "datagram");
    probe.relaysAsked = relays.length;
    this.#send("ping", target, seq, "link", turn);
    // Even if this timer fired late, give the relays a full timeout to answer.
    const { probeTimeoutMs, refusalTimeoutMs } = this.#settings;
    const leastMs = probe.purpose === "refusal" ? refusalTimeoutMs : probeTimeoutMs;
    turn.after(Math.max(leastMs, probe.deadlineMs - turn.nowMs), { type: "deadline", seq });
  }

  #finish(seq: number, outcome: ProbeResult["outcome"]): ProbeResult | undefined {
    const probe = this.#probes.get(seq);
    if (!probe) return undefined;
    this.#probes.delete(seq);
    const { target, purpose, startedMs, relaysAsked, nackedBy } = probe;
    if (purpose === "routine" && outcome !== "inconclusive") {
      // A relay's nack shows that our own network works. Only missing nacks count against our health.
      const missingNacks = relaysAsked === 0 ? 1 : relaysAsked - nackedBy.length;
      this.adjustHealth(outcome === "unanswered" ? missingNacks : -1);
    }
    return { target, purpose, startedMs, outcome };
  }

  #send(type: "ping" | "ack", to: Peer, seq: number, via: Via, turn: SwimTurn): void {
    turn.send(to, { type, seq, via, rumours: this.#rumoursFor(to.id) }, via === "link" ? "link" : "datagram");
  }

  #takeRelayedPing(seq: number): RelayedPing | undefined {
    const relayed = this.#relayedPings.get(seq);
    this.#relayedPings.delete(seq);
    return relayed;
  }

  #nextSeq(): number {
    this.#seq = (this.#seq + 1) % 2 ** 30;
    return this.#seq;
  }
}
