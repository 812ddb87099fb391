import { Command } from "commander";
import { formatDuration } from "../../base/duration.js";
import type { Violation } from "../../sim/fleet/trace.js";
import { wholeNumberFrom } from "../input/flag-parsers.js";
import { EXIT, usageError } from "../errors.js";
import { type JsonFlag, jsonOption, note, print, report } from "../output/print.js";
import { Progress } from "../output/progress.js";
import { columns } from "../output/table.js";
import { paint, plural } from "../output/text.js";
import { simulateGossipCommand } from "./simulate-gossip.js";

interface Flags extends JsonFlag {
  readonly seed?: number;
  readonly runs?: number;
  readonly only?: string;
  readonly trace?: boolean;
  readonly keepGoing?: boolean;
}

interface Summary {
  runs: number;
  simulatedMs: number;
  cpuMs: number;
  readonly tally: Record<string, number>;
  readonly failures: (Violation & { readonly seed: number; readonly replay: string })[];
}

const DEFAULT_RUNS = 100;

export function simulateCommand(): Command {
  const fleet = new Command("fleet")
    .description("run whole nodes through seeded faults, and check every guarantee (the default)")
    .option(
      "--seed <number>",
      "the first seed; the same seed gives the same run (default: 1)",
      wholeNumberFrom(0, 2 ** 30),
    )
    .option(
      "--runs <count>",
      `how many seeds (default: ${DEFAULT_RUNS}, or 1 with --seed)`,
      wholeNumberFrom(1, 10_000_000),
    )
    .option("--only <kinds>", "use only these kinds of work or of fault, with commas between them")
    .option("--trace", "print every fault and every commit of one run")
    .option("--keep-going", "do not stop at the first failure")
    .addOption(jsonOption())
    .action(simulate);
  return new Command("simulate")
    .description("test the shipped code on simulated time")
    .addCommand(fleet, { isDefault: true })
    .addCommand(simulateGossipCommand());
}

async function simulate(flags: Flags): Promise<void> {
  const { seed: first = 1, runs = flags.seed === undefined && !flags.trace ? DEFAULT_RUNS : 1 } = flags;
  if (flags.trace && (runs > 1 || flags.json))
    throw usageError("--trace prints one run as text. Leave out --runs and --json.");
  const { KINDS, simulateFleet } = await import("../../sim/fleet/simulate.js");
  const only = flags.only?.split(",").map((kind) => kind.trim()) ?? [];
  const unknown = only.find((kind) => !KINDS.includes(kind));
  if (unknown !== undefined)
    throw usageError(`--only has no kind ${JSON.stringify(unknown)}. Choose among: ${KINDS.join(", ")}.`);
  const summary: Summary = { runs: 0, simulatedMs: 0, cpuMs: 0, tally: {}, failures: [] };
  const progress = new Progress();
  const seeds = Array.from({ length: runs }, (_, index) => first + index);
  for await (const { seed, violation, simulatedMs, tally, trace, digest } of simulateFleet(seeds, only)) {
    summary.runs++;
    summary.simulatedMs += simulatedMs;
    for (const [what, count] of Object.entries(tally)) summary.tally[what] = (summary.tally[what] ?? 0) + count;
    if (flags.trace) print(`${trace.join("\n")}\n\nDigest of the trace: ${digest}\n`);
    if (violation) {
      const replay = `watchbill simulate --seed ${seed}${flags.only ? ` --only "${only.join(",")}"` : ""} --trace`;
      summary.failures.push({ ...violation, seed, replay });
      progress.clear();
      note(`Seed ${seed} broke ${violation.guarantee} after ${formatDuration(violation.atMs)}: ${violation.message}`);
      if (!flags.trace) note(`  To replay it: ${replay}`);
      if (!flags.keepGoing) break;
    }
    progress.update("Simulating", summary.runs, runs);
  }
  progress.clear();
  const { user, system } = process.cpuUsage();
  summary.cpuMs = Math.round((user + system) / 1000);
  report(flags, summary, describe);
  if (summary.failures.length > 0) process.exitCode = EXIT.failed;
}

function describe({ runs, simulatedMs, cpuMs, tally, failures }: Summary): string {
  const verdict =
    failures.length === 0 ? paint("green", "Every guarantee held") : paint("red", plural(failures.length, "failure"));
  const effort = `${formatDuration(simulatedMs)} of simulated time, ${formatDuration(cpuMs)} of CPU`;
  const counts = Object.entries(tally)
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([what, count]) => [count, what]);
  return `${columns(counts, [true])}\n\n${verdict} in ${plural(runs, "run")} (${effort}).`;
}
