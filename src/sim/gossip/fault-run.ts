// One seeded run of complete members under injected faults. The seed picks the cluster's size, the network conditions
// and the kinds of fault, as well as each fault. Safety is checked throughout. Then all faults are removed, and the
// cluster must recover.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { pick, sample } from "../../cluster/protocols/pick.js";
import { RequestChecker } from "./request-checker.js";
import { SimulatedCluster, type SimulatedMember } from "./simulated-cluster.js";

export interface FaultRun {
  readonly faults: number;
  /** How many times a member became leader. */
  readonly terms: number;
  /** How many times two members were seen to lead at once. */
  readonly overlaps: number;
  readonly recoveryMs: number;
  readonly violations: readonly string[];
  /** A hash of the members' events and their times. Equal seeds must give equal fingerprints. */
  readonly fingerprint: string;
}

interface Listener {
  readonly startedMs: number;
  readonly heard: Set<number>;
  lastGapMs: number;
}

const FAULTS = ["partition", "one-way cut", "heal", "pause", "crash", "leave", "block datagrams"] as const;
const FAULTY_MS = 40_000;
const RECOVERY_LIMIT_MS = 90_000;
/** The most that a clock runs fast or slow. The quorum's margin allows rates to differ by 10%. */
const MAX_DRIFT = 0.04;
/** The most that a wall clock is off in a run with restarts. Terms allow clocks to be 3 s apart. */
const MAX_SKEW_MS = 1500;
/** Without restarts, terms do not depend on wall clocks at all. */
const WILD_SKEW_MS = 3_600_000;

/** `size: "open"` runs the election with no quorum, and shows that the check for two leaders can fail. */
export function faultRun(seed: number, size: "majority" | "open" = "majority"): Promise<FaultRun> {
  return new Run(seed, size).execute();
}

class Run {
  readonly #sim: SimulatedCluster;
  readonly #count: number;
  readonly #voters: number;
  readonly #size: number | "open";
  readonly #requests = new RequestChecker();
  readonly #trace = createHash("sha256");
  readonly #violations = new Set<string>();
  readonly #listeners = new Map<SimulatedMember, Listener>();
  readonly #broadcasts: { readonly atMs: number }[] = [];
  #skewMs = MAX_SKEW_MS;
  #lastTerm = 0;
  #starts = 0;
  #faults = 0;
  #terms = 0;
  #overlaps = 0;

  constructor(seed: number, size: "majority" | "open") {
    this.#sim = new SimulatedCluster({ seed });
    this.#voters = this.#sim.pickOne([2, 3, 3, 4, 5, 5, 7]);
    this.#count = this.#voters + this.#sim.pickOne([0, 0, 1]);
    this.#size = size === "open" ? size : this.#voters;
  }

  async execute(): Promise<FaultRun> {
    const sim = this.#sim;
    const { network, random } = sim;
    const healthy = network.conditions;
    const slowestMs = this.#sim.pickOne([1, 20, 300, 2000]);
    const [loss, duplication] = [this.#sim.pickOne([0, 0, 0.05, 0.2]), this.#sim.pickOne([0, 0.1])];
    network.conditions = { ...healthy, loss, duplication, delayMs: () => 0.2 + slowestMs * random() ** 8 };
    const mix = ["heal" as const, ...sample(FAULTS, 2 + Math.floor(random() * (FAULTS.length - 1)), random)];
    const longestFaultGapMs = this.#sim.pickOne([2000, 6000, 12_000]);
    if (!mix.includes("crash") && !mix.includes("leave")) this.#skewMs = WILD_SKEW_MS;

    for (let slot = 0; slot < this.#count; slot++) await this.#start(slot);
    while (sim.clock.now() < FAULTY_MS) {
      sim.run(random() * longestFaultGapMs);
      this.#sendTraffic();
      await this.#inject(this.#sim.pickOne(mix));
      for (const slot of this.#emptySlots()) if (random() < 0.5) await this.#start(slot);
    }

    network.conditions = healthy;
    network.heal();
    for (const { process } of sim.up) process.resume();
    for (const slot of this.#emptySlots()) await this.#start(slot);
    const recoveryMs = sim.until(() => this.#unmetCondition() === undefined, RECOVERY_LIMIT_MS, 500);
    if (recoveryMs === Infinity) this.#violations.add(`${this.#unmetCondition()}, long after the faults ended`);
    for (const violation of this.#requests.finish(sim)) this.#violations.add(violation);
    for (const { level, message } of sim.log) if (level === "error") this.#violations.add(message);
    const fingerprint = this.#trace.digest("hex").slice(0, 16);
    const violations = [...this.#violations];
    return { faults: this.#faults, terms: this.#terms, overlaps: this.#overlaps, recoveryMs, violations, fingerprint };
  }

  #listenerOf(member: SimulatedMember): Listener {
    const listener = this.#listeners.get(member);
    assert(listener, "Every member gets a listener when it starts.");
    return listener;
  }

  #emptySlots(): number[] {
    return this.#sim.members.flatMap(({ process }, slot) => (process.state === "crashed" ? [slot] : []));
  }

  async #start(slot: number): Promise<void> {
    const sim = this.#sim;
    const name = sim.random() < 0.5 ? `m${slot}` : `m${slot}.${this.#starts++}`;
    const machine = {
      clockRate: 1 + MAX_DRIFT * (2 * sim.random() - 1),
      wallSkewMs: Math.round(this.#skewMs * (2 * sim.random() - 1)),
    };
    const options = {
      name,
      size: this.#size,
      voter: slot < this.#voters,
      rank: sim.pickOne([0.2, 0.5, 0.9]),
      state: { instance: name },
    };
    const member = await sim.start(slot, options, machine);
    const listener: Listener = { startedMs: sim.clock.now(), heard: new Set(), lastGapMs: -Infinity };
    this.#listeners.set(member, listener);
    const note = (what: string): unknown => this.#trace.update(`${sim.clock.now()} ${name} ${what}\n`);
    this.#requests.serve(member);
    member.host.on("member", (other) => {
      note(`${other.name} ${other.status}`);
      if (other.state.instance !== other.name) this.#violations.add("a member was listed without its first state");
    });
    // Two terms can start to overlap only when a lease begins or is renewed, and both emit "refresh".
    member.host.on("refresh", () => this.#checkLeaders(member));
    member.host.whileLeader(({ term }) => {
      note(`leads ${this.#terms++}`);
      if (!options.voter) this.#violations.add("a member that is not a voter led");
      if (term <= this.#lastTerm && this.#size !== "open") this.#violations.add("a leader's term did not rise");
      this.#lastTerm = term;
    });
    const onGap = (): unknown => (listener.lastGapMs = sim.clock.now());
    const onMessage = (number: number): void => {
      if (listener.heard.has(number)) this.#violations.add("a broadcast was delivered twice");
      listener.heard.add(number);
    };
    member.host.subscribe("traffic", onMessage, { onGap });
  }

  #checkLeaders(member: SimulatedMember): void {
    // Avoid `leader()`: it reads the member's clock, so a paused member would detect its pause before it resumes.
    const leads = ({ host, name, process }: SimulatedMember): boolean => {
      const lease = host.leaderLease();
      return lease?.leader === name && lease.untilMs > process.clock.now();
    };
    if (!leads(member) || this.#sim.up.filter(leads).length < 2) return;
    this.#overlaps++;
    this.#violations.add("two members led at once");
  }

  #sendTraffic(): void {
    const sim = this.#sim;
    const nowMs = sim.clock.now();
    for (const from of sample(sim.running, 2, sim.random)) {
      this.#requests.ask(from, sim.pickOne(sim.members));
      from.host.broadcast("traffic", this.#broadcasts.push({ atMs: nowMs }) - 1);
      from.host.set(this.#sim.pickOne(["a", "b"]), this.#sim.pickOne([undefined, nowMs]));
    }
  }

  async #inject(fault: (typeof FAULTS)[number]): Promise<void> {
    const sim = this.#sim;
    const { network, random, running } = sim;
    const leader = running.find(({ host, name }) => host.leaderLease()?.leader === name);
    const victim = leader && random() < 0.6 ? leader : pick(running, random);
    if (!victim) return;
    if (fault !== "heal") this.#faults++;
    const others = sample(sim.members, this.#count, random).flatMap(({ ip }) => (ip === victim.ip ? [] : [ip]));
    const some = others.splice(0, Math.floor(random() * others.length));
    switch (fault) {
      case "partition":
        return network.partition([victim.ip, ...some], others);
      case "one-way cut": {
        const isInbound = random() < 0.5;
        for (const ip of others) network.cut(isInbound ? ip : victim.ip, isInbound ? victim.ip : ip);
        return;
      }
      case "heal":
        network.conditions = { ...network.conditions, blocks: () => false };
        return network.heal();
      case "pause":
        sim.clock.after(12_000 * random() ** 2, () => victim.process.resume());
        return victim.process.pause();
      case "crash":
        return victim.process.crash();
      case "leave":
        return sim.leave(victim);
      case "block datagrams":
        network.conditions = { ...network.conditions, blocks: (_datagram, _from, to) => !some.includes(to) };
    }
  }

  /** Describes the first recovery condition that is not met yet, or returns `undefined` if all are met. */
  #unmetCondition(): string | undefined {
    const { up } = this.#sim;
    if (!this.#sim.isAgreed()) return "the member lists differ";
    const leaders = new Set(up.map(({ host }) => host.leader()?.name));
    if (leaders.size > 1 || leaders.has(undefined)) return "there is no agreed leader";
    const statesSeenBy = ({ host }: SimulatedMember): string => {
      const alive = host.members().filter(({ status }) => status === "alive");
      return String(alive.map(({ name, state }) => JSON.stringify([name, state.instance, state.a, state.b])).sort());
    };
    if (new Set(up.map(statesSeenBy)).size > 1) return "the members' states differ";
    const ownersSeenBy = ({ host }: SimulatedMember): string =>
      String(host.owners("key", this.#count).map(({ name }) => name));
    if (new Set(up.map(ownersSeenBy)).size > 1) return "the members name different owners";
    return up.some((member) => this.#hasUnreportedGap(member))
      ? "a broadcast was missed with no gap reported"
      : undefined;
  }

  /**
   * Whether the member missed a broadcast, and reported no gap after it. Broadcasts from before the member started are
   * exempt, and so are those that no surviving member has had.
   */
  #hasUnreportedGap(member: SimulatedMember): boolean {
    const { startedMs, heard, lastGapMs } = this.#listenerOf(member);
    const survives = (number: number): boolean =>
      this.#sim.up.some((other) => this.#listenerOf(other).heard.has(number));
    return this.#broadcasts.some(
      ({ atMs }, number) => atMs > startedMs && atMs > lastGapMs && !heard.has(number) && survives(number),
    );
  }
}
