// SWIM's piggybacking and Plumtree's lazy push both queue news and send it later. This spreads the same rumour by each,
// and by each carried on the other.
import { Overlay } from "../../../cluster/member/overlay.js";
import { pick, sample } from "../../../cluster/protocols/pick.js";
import { PROFILES } from "../../../cluster/protocols/profiles.js";
import { FRAME_OVERHEAD_BYTES } from "../../../cluster/wire/stream-cipher.js";
import { type Sent, wireBytes } from "../protocol-harness.js";
import { type Experiment, mean, measure, median, percent, rounded, seconds, times } from "../report.js";
import { isProbe, SwimHarness } from "../swim-harness.js";

const CARRIERS = {
  swim: "SWIM, as shipped",
  piggyback: "SWIM, on probes only",
  plumtree: "Plumtree, as shipped",
  lazyOnProbes: "Plumtree, ids on SWIM's probes",
} as const;
type Carrier = keyof typeof CARRIERS;

const RUMOURS = 20;
const RUMOUR_GAP_MS = 3000;
const LIMIT_MS = 60_000;
const FROZEN_SHARE = 0.1;
/** With its stream and number, a broadcast of this is about as long as a rumour. */
const VALUE = "x".repeat(24);

/** A cluster that runs SWIM, and also the overlay if the carrier needs it. */
class Subject {
  readonly harness: SwimHarness;
  /** The messages that rode on a probe, and so needed no packet or encryption of their own. */
  readonly carried = new WeakSet<Sent>();
  readonly #overlays = new Map<string, Overlay>();
  readonly #received = new Map<object, Set<string>>();

  constructor(carrier: Carrier, seed: number, members: number) {
    const { swim } = PROFILES.lan;
    this.harness = new SwimHarness(seed, members, carrier === "piggyback" ? { ...swim, gossipFanout: 0 } : swim);
    if (carrier === "plumtree" || carrier === "lazyOnProbes") this.#addOverlay();
    this.harness.run(20_000);
    // The first broadcasts of each sender prune its tree. These are not measured.
    for (let count = 0; count < 5; count++) {
      this.spread();
      this.harness.run(1000);
    }
    if (carrier === "lazyOnProbes") this.#holdIdsForProbes();
    this.harness.run(20_000);
  }

  /** Starts a rumour at a random member. Returns a function that gives the share of running members that have it. */
  spread(): () => number {
    const { harness } = this;
    if (this.#overlays.size === 0) return harness.startRumour();
    const { self, runner } = harness.pickOne(harness.nodes);
    const payload = { type: "publication", from: "", topic: "", value: VALUE } as const;
    const received = new Set<string>();
    this.#received.set(payload, received);
    runner.run(() => this.#overlays.get(self.id)?.broadcast("u", payload));
    return () => received.size / harness.nodes.length;
  }

  #addOverlay(): void {
    const { harness } = this;
    for (const [index, { self, runner }] of harness.nodes.entries()) {
      const overlay = new Overlay(self, PROFILES.lan, runner, {
        isLive: () => true,
        neighbour: () => {},
        message: (event) => event.type === "delivered" && this.#received.get(event.gossip.payload)?.add(self.id),
      });
      this.#overlays.set(self.id, overlay);
      const contact = pick(harness.nodes.slice(0, index), harness.random);
      if (contact) runner.run(() => overlay.join(contact.self));
      harness.run(2);
    }
  }

  /** Holds each `i-have` back until SWIM next sends a probe message between the same two members. */
  #holdIdsForProbes(): void {
    const held = new Map<string, Sent[]>();
    this.harness.holdsBack = (sent) => {
      const pair = sent.from.id + sent.to.id;
      if (sent.envelope.message.type === "i-have") {
        held.set(pair, [...(held.get(pair) ?? []), sent]);
        return true;
      }
      for (const waiting of isProbe(sent) ? (held.get(pair)?.splice(0) ?? []) : []) {
        this.carried.add(waiting);
        this.harness.carry(waiting);
      }
      return false;
    };
  }
}

/** The packets and bytes that a healthy cluster sends while `count` rumours spread, and until all that they cause is sent. */
function trafficOf(subject: Subject, count: number) {
  const { harness, carried } = subject;
  const traffic = { packets: 0, bytes: 0 };
  harness.onSend = (sent) => {
    // Exchanges of whole lists have nothing to do with the rumours, and are large enough to hide them.
    if ("members" in sent.envelope.message || sent.envelope.protocol === "hyparview") return;
    traffic.packets += Number(!carried.has(sent));
    traffic.bytes += wireBytes(sent) - (carried.has(sent) ? FRAME_OVERHEAD_BYTES : 0);
  };
  for (let index = 0; index < RUMOURS; index++) {
    if (index < count) subject.spread();
    harness.run(RUMOUR_GAP_MS);
  }
  // Two passes of the probe cycle, in which each member probes each other one.
  harness.run(2 * harness.nodes.length * PROFILES.lan.swim.probeIntervalMs);
  return traffic;
}

function timeSpread(subject: Subject): { ms: number; reach: number } {
  const reached = subject.spread();
  return { ms: subject.harness.until(() => reached() === 1, LIMIT_MS, 2), reach: reached() };
}

function carrierRow(carrier: Carrier, seed: number, members: number, runs: number) {
  const [idle, busy] = [0, RUMOURS].map((count) => trafficOf(new Subject(carrier, seed, members), count));
  const added = (what: "packets" | "bytes"): number =>
    rounded(((busy?.[what] ?? 0) - (idle?.[what] ?? 0)) / RUMOURS / members);
  const trials = times(runs, (run) => {
    const subject = new Subject(carrier, seed + run, members);
    const healthy = timeSpread(subject);
    const { harness } = subject;
    harness.freeze(sample(harness.nodes, Math.ceil(FROZEN_SHARE * members), harness.random));
    return { healthy, damaged: timeSpread(subject) };
  });
  const damagedMs = median(trials.map(({ damaged }) => damaged.ms));
  return {
    Carrier: CARRIERS[carrier],
    "Packets a member": added("packets"),
    "Bytes a member": added("bytes"),
    "To all, s": seconds(median(trials.map(({ healthy }) => healthy.ms))),
    "A tenth frozen: to all, s": Number.isFinite(damagedMs) ? seconds(damagedMs) : `over ${seconds(LIMIT_MS)}`,
    "A tenth frozen: reached, %": percent(mean(trials.map(({ damaged }) => damaged.reach))),
  };
}

export const piggyback: Experiment = {
  question: "Are Plumtree's lazy push and SWIM's piggybacking one pattern, and what if one is carried on the other?",
  limits: { members: 300, runs: 100 },
  run(options) {
    const { seed, members = 100, runs = 5 } = options;
    const rows = measure(Object.keys(CARRIERS) as Carrier[], options, (carrier) =>
      carrierRow(carrier, seed, members, runs),
    );
    return { rows, charts: [], failures: [] };
  },
};
