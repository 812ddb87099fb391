import type { Fleet } from "../../store/contract.js";
import { type QueueStats, isUncounted } from "./queue-statistics.js";

export type Measure = "throughput" | "backlog" | "oldestWaitMs";

export interface Charts<Measures extends string = Measure> {
  readonly times: readonly number[];
  /** The busiest names, and then, under `null`, all others together. A `null` value is a gap. */
  readonly series: readonly ({ readonly name: string | null } & Record<Measures, readonly (number | null)[]>)[];
  /** When nodes were evicted, within the time that the charts cover. */
  readonly takeovers: readonly number[];
}

type Point = Readonly<Record<Measure, number>>;

interface Sample {
  readonly at: number;
  /** Idle names are left out. */
  readonly points: ReadonlyMap<string, Point>;
}

export const HISTORY_MS = 3_600_000;
/** Older samples are thinned, so that an hour stays small. */
const DETAIL = { forMs: 300_000, thenEveryMs: 10_000 } as const;
/** Samples further apart than this are drawn with a gap, because nothing is known of the time between. */
const GAP_MS = 90_000;
export const NAMES_CHARTED = 7;

export const takeoverTimes = ({ evictions }: Fleet): number[] =>
  evictions.filter(({ grounds }) => grounds !== "left").map(({ at }) => at);

/** The last hour of this process's queue statistics, for the dashboard's charts. */
export class ChartHistory {
  #samples: Sample[] = [];
  #takeovers: number[] = [];

  add({ at, queues, fleet }: QueueStats): void {
    const points = queues
      .filter(({ counts, donePerSecond }) => counts.waiting + donePerSecond > 0)
      .map((queue) => {
        const { name, counts, donePerSecond, oldestWaitMs } = queue;
        // A backlog that was there before the first count would seem to have just arrived.
        const backlog = this.#samples.length === 0 && isUncounted(queue, "waiting") ? NaN : counts.waiting;
        return [name, { throughput: Number(donePerSecond.toPrecision(3)), backlog, oldestWaitMs }] as const;
      });
    let keptAt = -Infinity;
    this.#samples = this.#samples.filter((sample) => {
      const ageMs = at - sample.at;
      const isDense = ageMs > DETAIL.forMs && sample.at - keptAt < DETAIL.thenEveryMs;
      if (ageMs <= 0 || ageMs > HISTORY_MS || isDense) return false;
      keptAt = sample.at;
      return true;
    });
    this.#samples.push({ at, points: new Map(points) });
    this.#takeovers = takeoverTimes(fleet);
  }

  chart(spanMs: number, only: string | undefined): Charts {
    const from = (this.#samples.at(-1)?.at ?? 0) - spanMs;
    const samples = this.#samples
      .filter(({ at }) => at >= from)
      .flatMap((sample, index, all) =>
        sample.at - (all[index - 1]?.at ?? Infinity) > GAP_MS
          ? [{ at: sample.at - 1, points: undefined }, sample]
          : [sample],
      );
    const weights = new Map<string, number>();
    for (const { points } of samples)
      for (const [name, point] of points ?? [])
        weights.set(name, (weights.get(name) ?? 0) + point.throughput + Math.sqrt(point.backlog || 0));
    const names = only ? [only] : [...weights].sort((a, b) => b[1] - a[1]).map(([name]) => name);
    const series = (name: string | null, members: readonly string[]): Charts["series"][number] => {
      const line = (measure: Measure, join: (a: number, b: number) => number) =>
        samples.map(({ points }) => {
          const value = points
            ? members.reduce((all, member) => join(all, points.get(member)?.[measure] ?? 0), 0)
            : NaN;
          return Number.isNaN(value) ? null : value;
        });
      const add = (a: number, b: number): number => a + b;
      return {
        name,
        throughput: line("throughput", add),
        backlog: line("backlog", add),
        oldestWaitMs: line("oldestWaitMs", Math.max),
      };
    };
    const others = names.splice(NAMES_CHARTED);
    return {
      times: samples.map(({ at }) => at),
      series: [
        ...names.sort().map((name) => series(name, [name])),
        ...(others.length > 0 ? [series(null, others)] : []),
      ],
      takeovers: this.#takeovers.filter((at) => at >= (samples[0]?.at ?? Infinity)),
    };
  }
}
