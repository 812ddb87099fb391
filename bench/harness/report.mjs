import { formatNumber, median } from "./numbers.mjs";

/** What tells the cases of a section apart, and what the command line picks them by. */
export const LABELS = ["work", "contestant", "store", "tuning", "variant", "size", "signal"];

export const labelsOf = (entry) => LABELS.flatMap((label) => entry[label] ?? []);

/** A wait that was given up is saved as `null`, and counts as longer than any other. */
const format = (value) => (Number.isFinite(value) ? formatNumber(value) : "none");

export function mediansOf(runs, columns) {
  const measured = Object.keys(columns).filter((metric) => runs.some((run) => metric in run));
  const valuesOf = (metric) => runs.filter((run) => metric in run).map((run) => run[metric] ?? Infinity);
  return Object.fromEntries(measured.map((metric) => [metric, median(valuesOf(metric))]));
}

export const describeRun = (run, columns) =>
  Object.entries(mediansOf([run], columns))
    .map(([metric, value]) => `${columns[metric]}: ${format(value)}`)
    .join("; ");

/** Judges each of a section's targets. One whose cases were not all run is left out. */
export function judge(section, results) {
  const lookUp = (metric, ...labels) => {
    const found = results.find((result) => labels.every((label) => labelsOf(result).includes(label)));
    return found?.medians[metric] ?? Number.NaN;
  };
  return section
    .targets(lookUp)
    .filter(({ value }) => !Number.isNaN(value))
    .map((target) => {
      const { value, atLeast = -Infinity, atMost = Infinity } = target;
      return { ...target, met: value >= atLeast && value <= atMost };
    });
}

function table(rows) {
  const widths = rows[0].map((_, column) => Math.max(3, ...rows.map((row) => row[column].length)));
  const line = (cells) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(" | ")} |`;
  return [rows[0], widths.map((width) => "-".repeat(width)), ...rows.slice(1)].map(line).join("\n");
}

/** The first column also shows its spread, and Watchbill's figure at its defaults as a multiple of each peer's. */
export function resultTable({ columns }, results) {
  const [headline] = Object.keys(columns);
  const hasPeers = results.some(({ contestant }) => contestant !== "watchbill");
  const spread = ({ runs }) => {
    const values = runs.map((run) => run[headline] ?? Infinity);
    return values.length > 1 ? `${format(Math.min(...values))} to ${format(Math.max(...values))}` : "";
  };
  const ratio = (peer) => {
    const store = peer.store === "redis" ? "postgres" : peer.store;
    const labels = labelsOf({ ...peer, contestant: "watchbill", store, tuning: "defaults" });
    const ours = results.find((result) => labelsOf(result).join() === labels.join());
    const value = ours?.medians[headline] / peer.medians[headline];
    return peer.contestant !== "watchbill" && value > 0 ? format(value) : "";
  };
  const row = (result) => [
    labelsOf(result)
      .filter((label) => hasPeers || label !== "watchbill")
      .join(" "),
    ...Object.keys(columns).map((metric) => (metric in result.medians ? format(result.medians[metric]) : "")),
  ];
  const [label, first, ...rest] = ["Case", ...Object.values(columns)];
  return table([
    [label, first, "Spread", ...(hasPeers ? ["Our defaults / it"] : []), ...rest],
    ...results.map((result) => row(result).toSpliced(2, 0, spread(result), ...(hasPeers ? [ratio(result)] : []))),
  ]);
}

export function targetTable(targets) {
  return table([
    ["Target", "Measured", "Wanted", "Verdict"],
    ...targets.map(({ name, value, atLeast, atMost, met }) => [
      name,
      format(value),
      atLeast === undefined ? `at most ${format(atMost)}` : `at least ${format(atLeast)}`,
      met ? "met" : "NOT MET",
    ]),
  ]);
}
