import { PROFILES } from "../../../cluster/protocols/profiles.js";
import { originOf } from "../../../cluster/protocols/broadcast/plumtree.js";
import type { Envelope } from "../../../cluster/protocols/envelope.js";
import { type Experiment, rounded, sizesUpTo } from "../report.js";
import { SimulatedCluster } from "../simulated-cluster.js";

const SIZES = [4, 8, 16, 32, 64, 128];
const ROUND_MS = PROFILES.lan.election.roundMs;
const STEADY_ROUNDS = 10;
const LIMIT_MS = 60_000;

/** Counts the election's traffic. Nothing else is broadcast here, so all of Plumtree's messages are part of it. */
class Traffic {
  messages = 0;
  readonly #beeps = new Set<string>();

  get beeps(): number {
    return this.#beeps.size;
  }

  count({ protocol, message }: Envelope): void {
    if (protocol === "plumtree" || protocol === "quorum") this.messages++;
    // A sender's own copies have made one hop. Later ones may belong to a beep from before the count began.
    if (message.type === "gossip" && message.round === 1) this.#beeps.add(`${originOf(message.stream)} ${message.seq}`);
  }
}

/** Runs `phase`, and returns the rounds that it took and the election's traffic meanwhile. */
async function measurePhase(sim: SimulatedCluster, phase: () => unknown) {
  const traffic = new Traffic();
  const startedMs = sim.clock.now();
  sim.network.onSend = (envelope) => traffic.count(envelope);
  await phase();
  return { rounds: (sim.clock.now() - startedMs) / ROUND_MS, beeps: traffic.beeps, messages: traffic.messages };
}

async function electionAt(size: number, seed: number) {
  const sim = new SimulatedCluster({ seed, cluster: { size } });
  const untilAgreed = (): number =>
    sim.until(
      () => {
        const [leader] = sim.leaders();
        return leader !== undefined && sim.up.every(({ host }) => host.leader()?.name === leader.name);
      },
      LIMIT_MS,
      10,
    );
  const first = await measurePhase(sim, async () => {
    for (let slot = 0; slot < size; slot++) await sim.start(slot, { rank: sim.random() });
    untilAgreed();
  });
  sim.run(STEADY_ROUNDS * ROUND_MS);
  const steady = await measurePhase(sim, () => sim.run(STEADY_ROUNDS * ROUND_MS));
  const crashed = sim.members.findIndex((member) => sim.leaders().includes(member));
  const crash = await measurePhase(sim, () => {
    sim.member(crashed).process.crash();
    untilAgreed();
  });
  await sim.start(crashed);
  sim.run(STEADY_ROUNDS * ROUND_MS);
  const leave = await measurePhase(sim, async () => {
    for (const leader of sim.leaders()) await sim.leave(leader);
    untilAgreed();
  });
  return {
    Members: size,
    "Steady: beeps a round": rounded(steady.beeps / STEADY_ROUNDS),
    "Steady: messages a member a round": rounded(steady.messages / STEADY_ROUNDS / size),
    "Start: rounds": rounded(first.rounds),
    "Start: beeps": first.beeps,
    "Crash: rounds": rounded(crash.rounds),
    "Crash: beeps": crash.beeps,
    "Leave: rounds": rounded(leave.rounds),
    "Leave: beeps": leave.beeps,
  };
}

export const election: Experiment = {
  question: "How do the election's messages a round, and its rounds to a leader, grow with the fleet?",
  limits: { members: 500 },
  async run({ seed, members, progress }) {
    const sizes = sizesUpTo(SIZES, members);
    const rows = [];
    for (const size of sizes) progress(rows.push(await electionAt(size, seed)), sizes.length);
    const isSlow = rows.some((row) => row["Leave: rounds"] * ROUND_MS > 500);
    return { rows, charts: [], failures: isSlow ? ["A leader that left was not succeeded within half a second."] : [] };
  },
};
