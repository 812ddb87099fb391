import { describeRun, judge, labelsOf, mediansOf } from "./report.mjs";
import { nowMs } from "./time.mjs";

/**
 * Runs a section, which is a module with these exports:
 *
 * - `about`: one line.
 * - `cases`: each has labels (see report.mjs) and `settings`. Those marked `mostlyWaits` run side by side.
 * - `measure(entry, lab)` runs one case once, and gives its figures.
 * - `columns`: a heading for each figure.
 * - `targets(lookUp)`, where `lookUp(figure, ...labels)` gives a case's median.
 * - Optionally `rounds`, if not three, and `postgres`, settings for its server.
 */
export async function runSection(section, cases, { lab, rounds, signal }) {
  const results = cases.map((entry) => ({ ...entry, runs: [], errors: [] }));
  const runOnce = async (result, round) => {
    if (signal.aborted) return;
    const { runs, errors, ...entry } = result;
    const startedAt = nowMs();
    const tell = (text) =>
      console.error(
        `  ${round}/${rounds} ${labelsOf(entry).join(" ")} (${Math.round((nowMs() - startedAt) / 1000)} s): ${text}`,
      );
    try {
      runs.push(await lab.run((own) => section.measure(entry, own)));
      tell(describeRun(runs.at(-1), section.columns));
    } catch (error) {
      if (signal.aborted) return;
      errors.push(error.message);
      tell(`FAILED. ${error.stack}`);
    }
  };

  const alone = results.filter((result) => !result.mostlyWaits);
  const together = results.filter((result) => result.mostlyWaits);
  for (let round = 1; round <= rounds; round++) {
    // Back and forth, so that a machine which drifts favours nobody.
    for (const result of round % 2 === 1 ? alone : alone.toReversed()) await runOnce(result, round);
    await Promise.all(together.map((result) => runOnce(result, round)));
  }
  for (const result of results) result.medians = mediansOf(result.runs, section.columns);
  return { results, targets: judge(section, results) };
}
