import { PROFILES } from "../../../cluster/protocols/profiles.js";
import { SimulatedCluster } from "../simulated-cluster.js";
import { type Experiment, median, seconds } from "../report.js";
import { addressOf } from "../simulation.js";

const STEP_MS = 100;
const LIMIT_MS = 30_000;

/** Returns how long the stable members take to elect one of themselves, while the two strongest keep restarting. */
async function electAmidFlapping(
  seed: number,
  members: number,
  size: number | "open",
  survivalBonus: number,
): Promise<number> {
  const profile = { ...PROFILES.lan, election: { ...PROFILES.lan.election, survivalBonus } };
  const sim = new SimulatedCluster({ seed, profile, cluster: { size, seeds: [addressOf(2), addressOf(3)] } });
  const start = (slot: number) => sim.start(slot, {}, { strength: 1 - slot / members });
  for (let slot = 0; slot < members; slot++) await start(slot);
  const steady = sim.members.slice(2);
  // The restarting members never stay up for the six rounds needed to win, nor stay down long enough to time out.
  const upMs = (): number => 1250 + 1000 * sim.random();
  const changeAtMs = [upMs(), upMs()];
  while (sim.clock.now() < LIMIT_MS) {
    sim.run(STEP_MS);
    const leaders = new Set(steady.map(({ host }) => host.leader()?.name));
    if (leaders.size === 1 && steady.some(({ name }) => leaders.has(name))) return sim.clock.now();
    for (const [slot, atMs] of changeAtMs.entries()) {
      if (sim.clock.now() < atMs) continue;
      const isUp = sim.member(slot).process.state === "running";
      if (isUp) sim.member(slot).process.crash();
      else await start(slot);
      changeAtMs[slot] = sim.clock.now() + (isUp ? 1000 * sim.random() : upMs());
    }
  }
  return Infinity;
}

const shown = (ms: number): number | string => (Number.isFinite(ms) ? seconds(ms) : "-");

export const flapping: Experiment = {
  question: "Is a leader elected while the two best members keep restarting, and is the rank bonus the reason?",
  limits: { members: 100, runs: 10_000 },
  async run({ seed, members = 10, runs = 50, progress }) {
    const rows = [];
    const cases = [PROFILES.lan.election.survivalBonus, 0].flatMap((bonus) =>
      (["open", members] as const).map((size) => ({ bonus, size })),
    );
    for (const { bonus, size } of cases) {
      const electedMs: number[] = [];
      for (let index = 0; index < runs; index++) {
        electedMs.push(await electAmidFlapping(seed + index, members, size, bonus));
        progress(rows.length * runs + index + 1, cases.length * runs);
      }
      rows.push({
        "Rank bonus": bonus,
        size,
        Runs: runs,
        Elected: electedMs.filter(Number.isFinite).length,
        "Median, s": shown(median(electedMs)),
        "Slowest, s": shown(electedMs.reduce((a, b) => Math.max(a, b))),
      });
    }
    const hasStalled = rows.some((row) => row["Rank bonus"] > 0 && row.Elected < runs);
    const failures = hasStalled ? [`Some runs elected nobody in ${seconds(LIMIT_MS)} s.`] : [];
    return { rows, charts: [], failures };
  },
};
