import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { Lab } from "./harness/lab.mjs";
import { describeMachine } from "./harness/machine.mjs";
import { LABELS, labelsOf, resultTable, targetTable } from "./harness/report.mjs";
import { runSection } from "./harness/section.mjs";
import { nowMs } from "./harness/time.mjs";
import { BY_DEFAULT, GROUPS, SECTIONS } from "./sections/index.mjs";

const allCases = Object.values(SECTIONS).flatMap((section) => section.cases);
const valuesOf = (label) => [...new Set(allCases.flatMap((entry) => entry[label] ?? []))];

const describeGroup = ([group, names]) =>
  [`  ${group}`, ...names.map((name) => `    ${name.padEnd(12)} ${SECTIONS[name].about}`)].join("\n");

const USAGE = `Usage: npm run bench -- [group or section ...] [label ...] [options]

Groups and their sections (default: ${BY_DEFAULT.join(", ")}):
${Object.entries(GROUPS).map(describeGroup).join("\n")}

Labels, which narrow a section to some of its cases:
${LABELS.map((label) => `  ${label.padEnd(14)} ${valuesOf(label).join(", ")}`).join("\n")}

Options:
  --rounds N     Runs of each case (default: 3; 7 for latency, 5 for workers, 1 where a run is one long observation)
  --scale X      Multiplies sizes and durations. Below 1 it is a quick check, and its figures mean little
  --out FOLDER   Where each section's JSON goes (default: bench/results)
  --set JSON     Laid over each case's settings, as in --set '{"slots":500}'
  --profile DIR  Saves a CPU profile of every process`;

function refuse(message) {
  console.error(`${message}\nSee: npm run bench -- --help`);
  process.exit(2);
}

function orRefuse(what, parse) {
  try {
    return parse();
  } catch (error) {
    return refuse(`${what} could not be read. ${error.message}`);
  }
}

function readCommandLine() {
  const text = { type: "string" };
  const flags = { rounds: text, scale: text, out: text, set: text, profile: text, help: { type: "boolean" } };
  const { values, positionals } = orRefuse("The options", () => parseArgs({ allowPositionals: true, options: flags }));
  // npm runs this in bench/, and says where the command was typed.
  const path = (name) => name && resolve(process.env.INIT_CWD ?? ".", name);
  const options = {
    help: values.help,
    rounds: values.rounds && Number(values.rounds),
    scale: Number(values.scale ?? 1),
    out: path(values.out) ?? join(import.meta.dirname, "results"),
    set: orRefuse("The JSON of --set", () => JSON.parse(values.set ?? "{}")),
    profile: path(values.profile),
  };
  if (values.rounds && !(Number.isInteger(options.rounds) && options.rounds > 0)) refuse("--rounds must be 1 or more.");
  if (!(options.scale > 0)) refuse("--scale must be a number above 0.");
  return { words: positionals, options };
}

/** The sections that the words name, each with the cases that they leave. */
function choose(words) {
  const known = [...Object.keys(GROUPS), ...Object.keys(SECTIONS), ...allCases.flatMap(labelsOf)];
  const unknown = words.find((word) => !known.includes(word));
  if (unknown) refuse(`There is no group, section or label named "${unknown}".`);
  const named = words.flatMap((word) => GROUPS[word] ?? (word in SECTIONS ? word : []));
  const narrowing = LABELS.filter((label) => valuesOf(label).some((value) => words.includes(value)));
  const isWanted = (entry) => narrowing.every((label) => !(label in entry) || words.includes(entry[label]));
  const chosen = [...new Set(named.length > 0 ? named : BY_DEFAULT)]
    .map((name) => ({ name, cases: SECTIONS[name].cases.filter(isWanted) }))
    .filter(({ cases }) => cases.length > 0);
  if (chosen.length === 0) refuse("No case has all of those labels.");
  return chosen;
}

async function runAndSave({ name, cases }, { rounds: askedRounds, scale, out, set, profile }, signal) {
  const section = SECTIONS[name];
  const rounds = askedRounds ?? section.rounds ?? 3;
  const [machine, startedAt] = [describeMachine(), nowMs()];
  const entries = cases.map((entry) => ({ ...entry, settings: { ...entry.settings, ...set } }));
  const lab = new Lab({ scale, profile, postgres: section.postgres });
  const interrupt = () => lab.close().then(() => process.exit(130));
  signal.addEventListener("abort", interrupt);
  console.log(`\n## ${name}: ${section.about}\n`);
  const { results, targets } = await runSection(section, entries, { lab, rounds, signal });
  if (signal.aborted) await interrupt();
  await lab.close();
  signal.removeEventListener("abort", interrupt);

  const seconds = Math.round((nowMs() - startedAt) / 1000);
  const saved = { section: name, date: new Date(), machine, rounds, scale, seconds, results, targets };
  const file = join(out, `${name}.json`);
  mkdirSync(out, { recursive: true });
  writeFileSync(file, `${JSON.stringify(saved, null, 2)}\n`);
  console.log(`\n${resultTable(section, results)}\n\nMedians of ${rounds}, in ${seconds} s. Saved as ${file}`);
  return { targets, failures: results.flatMap((result) => result.errors).length };
}

const { words, options } = readCommandLine();
if (options.help) {
  console.log(USAGE);
  process.exit();
}
const interruption = new AbortController();
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => interruption.abort());

const outcomes = [];
for (const choice of choose(words)) outcomes.push(await runAndSave(choice, options, interruption.signal));

const targets = outcomes.flatMap((outcome) => outcome.targets);
if (targets.length > 0) console.log(`\n## Targets\n\n${targetTable(targets)}`);
if (options.scale < 1) console.log(`\nAt --scale ${options.scale} these figures only show that the benchmark runs.`);
if (outcomes.some(({ failures }) => failures > 0)) {
  console.error("\nSome runs failed, and are left out of the medians. Their errors are above, and in the JSON.");
  process.exitCode = 1;
}
