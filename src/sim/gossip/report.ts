import type { Chart } from "./plot.js";

export type Row = Readonly<Record<string, string | number>>;

export interface Report {
  /** Their keys are the column headings. */
  readonly rows: readonly Row[];
  readonly charts: readonly Chart[];
  /** Promises that did not hold. */
  readonly failures: readonly string[];
}

export interface Trial {
  readonly seed: number;
  /** The largest fleet to simulate, if not the experiment's own. */
  readonly members?: number;
  readonly runs?: number;
  readonly progress: (done: number, total: number) => void;
}

export interface Experiment {
  readonly question: string;
  /** The most of each that a trial may ask for, if it may ask at all. */
  readonly limits: Pick<Trial, "members" | "runs">;
  readonly run: (trial: Trial) => Report | Promise<Report>;
}

export const mean = (values: readonly number[]): number => values.reduce((sum, one) => sum + one, 0) / values.length;
export const median = (values: readonly number[]): number =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? NaN;

export const rounded = (value: number): number => Number(value.toPrecision(3));
export const seconds = (ms: number): number => rounded(ms / 1000);
/** Rounded down, so that a near miss never shows as 100. */
export const percent = (share: number): number => Math.floor(share * 10_000 + 1e-9) / 100;

export const times = <Result>(count: number, make: (index: number) => Result): Result[] =>
  Array.from({ length: count }, (_, index) => make(index));

/** `sizes`, cut off at the trial's largest fleet, which is always among them. */
export function sizesUpTo(sizes: readonly number[], largest: number | undefined): number[] {
  return largest === undefined ? [...sizes] : [...sizes.filter((size) => size < largest), largest];
}

/** Maps `cases`, and reports progress after each. */
export function measure<Case, Result>(cases: readonly Case[], trial: Trial, run: (one: Case) => Result): Result[] {
  return cases.map((one, index) => {
    const result = run(one);
    trial.progress(index + 1, cases.length);
    return result;
  });
}

/** One column against another. */
export function series(label: string, rows: readonly Row[], x: string, y: string): Chart["series"][number] {
  return { label, points: rows.map((row) => [Number(row[x]), Number(row[y])]) };
}
