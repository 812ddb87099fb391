import { sample } from "../../../cluster/protocols/pick.js";
import { PROFILES } from "../../../cluster/protocols/profiles.js";
import { type Experiment, measure, median, rounded, seconds, series, sizesUpTo, times } from "../report.js";
import { isProbe, SwimHarness } from "../swim-harness.js";

const SIZES = [8, 16, 32, 64, 125, 250, 500, 1000, 3000, 10_000];
const QUIET_MS = 10_000;

export function swimAt(size: number, seed: number, runs: number) {
  const harness = new SwimHarness(seed, size, PROFILES.lan.swim);
  harness.run(2000);
  let probes = 0;
  harness.onSend = (sent) => (probes += Number(isProbe(sent)));
  harness.run(QUIET_MS);
  harness.onSend = undefined;
  const trials = times(runs, () => {
    harness.run(1000);
    const rumourMs = harness.timeRumour();
    return { rumourMs, ...harness.timeFailure(sample(harness.nodes, 1, harness.random)) };
  });
  // Joins come last. In the largest clusters a newcomer takes minutes to list everybody, and would hold up other trials.
  const joinsMs = times(runs, () => {
    harness.run(2000);
    return harness.timeJoin();
  });
  return {
    Members: size,
    "Probe messages per member per second": rounded(probes / size / (QUIET_MS / 1000)),
    "Join known to all, s": seconds(median(joinsMs)),
    "Rumour known to all, s": seconds(median(trials.map(({ rumourMs }) => rumourMs))),
    "First suspicion, s": seconds(median(trials.map(({ suspectedMs }) => suspectedMs))),
    "Dead to all, s": seconds(median(trials.map(({ deadMs }) => deadMs))),
  };
}

export const convergence: Experiment = {
  question: "How does SWIM's convergence time grow with the fleet, and does its cost per member stay flat?",
  limits: { members: 10_000, runs: 100 },
  run(options) {
    const rows = measure(sizesUpTo(SIZES, options.members), options, (size) =>
      swimAt(size, options.seed, options.runs ?? 3),
    );
    const rates = rows.map((row) => row["Probe messages per member per second"]);
    const chart = {
      name: "swim-convergence",
      title: "SWIM alone: time to converge",
      x: { label: "Members", isLog: true },
      y: { label: "Seconds" },
      series: [
        series("Dead to all", rows, "Members", "Dead to all, s"),
        series("First suspicion", rows, "Members", "First suspicion, s"),
        series("Rumour known to all", rows, "Members", "Rumour known to all, s"),
        series("Join known to all", rows, "Members", "Join known to all, s"),
      ],
    };
    const isFlat = Math.max(...rates) <= 1.1 * Math.min(...rates);
    return { rows, charts: [chart], failures: isFlat ? [] : ["Probe messages per member are not flat."] };
  },
};
