import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Argument, Command } from "commander";
import type { EXPERIMENTS } from "../../sim/gossip/index.js";
import type { Chart } from "../../sim/gossip/plot.js";
import type { Row } from "../../sim/gossip/report.js";
import { wholeNumberFrom } from "../input/flag-parsers.js";
import { Failure, usageError } from "../errors.js";
import { type JsonFlag, jsonOption, note, report } from "../output/print.js";
import { Progress } from "../output/progress.js";
import { columns } from "../output/table.js";
import { paint, safe } from "../output/text.js";

interface Flags extends JsonFlag {
  readonly seed: number;
  readonly runs?: number;
  readonly members?: number;
  readonly plots?: string;
}

type Name = keyof typeof EXPERIMENTS;

const SUMMARIES: Record<Name, string> = {
  faults: "seeded mixes of faults: never two quorum leaders, and always a recovery",
  loss: "an hour at 10% packet loss: no healthy member is declared dead",
  flapping: "an election while the two best members keep restarting, with and without the rank bonus",
  election: "the election's messages and rounds as the fleet grows",
  convergence: "SWIM's speed and cost, from 8 to 10,000 members",
  overlay: "broadcasts to up to 10,000 members, before and after half of them fail",
  bandwidth: "piggybacking against anti-entropy, as changes grow frequent",
  piggyback: "SWIM's piggybacking and Plumtree's lazy push, each carried on the other",
  phi: "normal against exponential phi, on LAN and WAN delays",
  zones: "what weighting probes by zone saves and costs",
  views: "HyParView's view sizes against delivery, hops and redundancy",
};
const MAX_FAILURES_SHOWN = 20;

export function simulateGossipCommand(): Command {
  const experiments = columns(Object.entries(SUMMARIES).map(([name, summary]) => [`  ${name}`, summary]));
  return new Command("gossip")
    .description("run the gossip protocols on a simulated network")
    .addArgument(new Argument("[experiment]", "see below").choices(Object.keys(SUMMARIES)).default("faults"))
    .option("--seed <number>", "the same seed gives the same result", wholeNumberFrom(0, 2 ** 30), 1)
    .option("--runs <count>", "how often to repeat each measurement", wholeNumberFrom(1, 1_000_000))
    .option("--members <count>", "the size of the fleet, or of the largest", wholeNumberFrom(6))
    .option("--plots <folder>", "write the experiment's SVG plots there")
    .addOption(jsonOption())
    .addHelpText("after", `\nExperiments:\n${experiments}`)
    .action(simulate);
}

async function simulate(name: Name, flags: Flags): Promise<void> {
  const { EXPERIMENTS } = await import("../../sim/gossip/index.js");
  const { question, limits, run } = await EXPERIMENTS[name]();
  for (const option of ["members", "runs"] as const) {
    const limit = limits[option];
    if ((flags[option] ?? 0) <= (limit ?? 0)) continue;
    throw usageError(`The experiment "${name}" takes ${limit ? `--${option} up to ${limit}` : `no --${option}`}.`);
  }
  // Create the folder now, so that a bad path fails before a run that may take minutes.
  if (flags.plots) {
    await mkdir(flags.plots, { recursive: true }).catch((error: Error) => {
      throw usageError(`--plots needs a folder that can be written to: ${error.message}`);
    });
  }

  const progress = new Progress();
  const { rows, charts, failures } = await run({
    ...flags,
    progress: (done, total) => progress.update(name, done, total),
  });
  progress.clear();
  report(flags, { experiment: name, seed: flags.seed, rows, failures }, () => `${question}\n\n${tabulate(rows)}`);
  if (flags.plots) await writePlots(flags.plots, charts);
  if (failures.length > 0) throw new Failure(failures.slice(0, MAX_FAILURES_SHOWN).join("\n"));
}

async function writePlots(folder: string, charts: readonly Chart[]): Promise<void> {
  const { toSvg } = await import("../../sim/gossip/plot.js");
  for (const chart of charts) {
    const file = join(folder, `gossip-${chart.name}.svg`);
    await writeFile(file, toSvg(chart));
    note(`Wrote ${safe(file)}`);
  }
}

function tabulate(rows: readonly Row[]): string {
  const format = (cell: string | number): string => cell.toLocaleString("en");
  const [first = {}] = rows;
  if (rows.length === 1)
    return columns(Object.entries(first).map(([heading, cell]) => [paint("dim", heading), format(cell)]));
  const headings = Object.keys(first).map((heading) => paint("dim", heading));
  return columns(
    [headings, ...rows.map((row) => Object.values(row).map(format))],
    headings.map(() => true),
  );
}
