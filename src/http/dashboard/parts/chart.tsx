import { useEffect, useRef, useState } from "preact/hooks";
import Plot from "uplot";
import type { ActivityMeasure, Charts, Measure } from "../../api/types.js";
import { moment } from "../format.js";

type AnyCharts = Charts | Charts<ActivityMeasure>;
type Series = Record<Measure | ActivityMeasure, readonly (number | null)[]>;

const HEIGHT = 190;
/** The time axis grows with the history, from this up to the span that was chosen. */
const LEAST_SPAN_MS = 60_000;
const DARK = matchMedia("(prefers-color-scheme: dark)");
const DURATION_STEPS = [
  1, 2, 5, 10, 25, 50, 100, 250, 500, 1e3, 2e3, 5e3, 1e4, 15e3, 3e4, 6e4, 12e4, 3e5, 6e5, 18e5, 36e5, 72e5, 216e5,
  432e5,
];

export const colourOf = (charts: AnyCharts, index: number): string =>
  charts.series[index]?.name === null ? "--faint" : `--series-${index + 1}`;

export const Swatch = ({ colour }: { colour: string }) => <i class="swatch" style={{ background: `var(${colour})` }} />;

const clockTime = (at: number, withSeconds: boolean): string =>
  new Date(at).toLocaleTimeString([], { hourCycle: "h23", timeStyle: withSeconds ? "medium" : "short" });

const DAY_MS = 86_400_000;
const ARROW_STEPS: Partial<Record<string, number>> = { ArrowLeft: -1, ArrowRight: 1 };

function axisTime(at: number, stepMs: number): string {
  const isMidnight = stepMs >= DAY_MS || new Date(at).setHours(0, 0, 0, 0) === at;
  return isMidnight
    ? new Date(at).toLocaleDateString([], { month: "short", day: "numeric" })
    : clockTime(at, stepMs < 60_000);
}

interface ChartProps {
  readonly charts: AnyCharts;
  readonly measure: keyof Series;
  readonly label: string;
  readonly format: (value: number) => string;
}

export function Chart(props: ChartProps) {
  const { charts, label, format } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<Plot | undefined>(undefined);
  const latest = useRef(props);
  const [pointer, setPointer] = useState<number | undefined>(undefined);
  latest.current = props;

  // A plot's series are fixed when it is created, so new series need a new plot. A new theme needs only a redraw.
  useEffect(() => {
    const element = box.current as HTMLDivElement;
    const made = createPlot(element, () => latest.current, setPointer);
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    const redraw = (): void => made.redraw();
    sizes.observe(element);
    DARK.addEventListener("change", redraw);
    plot.current = made;
    return () => {
      sizes.disconnect();
      DARK.removeEventListener("change", redraw);
      made.destroy();
    };
  }, [JSON.stringify(charts.series.map(({ name }) => name))]);
  useEffect(() => plot.current?.setData(dataOf(props)), [charts]);

  function moveCursor(event: KeyboardEvent): void {
    const step = ARROW_STEPS[event.key];
    const to = step && charts.times[(pointer ?? charts.times.length) + step];
    if (!to) return;
    event.preventDefault();
    plot.current?.setCursor({ left: plot.current.valToPos(to, "x"), top: 0 });
  }

  const figure = (value: number | null | undefined): string => (typeof value === "number" ? format(value) : "–");
  const lines = linesOf(props);
  const at = charts.times[pointer ?? -1];
  return (
    <div class="chart">
      <div
        ref={box}
        role="img"
        tabindex={0}
        aria-label={`${label} over time. The arrow keys go through its figures.`}
        onKeyDown={moveCursor}
        onBlur={() => plot.current?.setCursor({ left: -10, top: -10 })}
      />
      {at && (
        <div class="tip" role="status">
          <strong>{moment(at)}</strong>
          {charts.series.map((series, index) => (
            <div>
              <Swatch colour={colourOf(charts, index)} />
              <span class="text">{series.name ?? "others"}</span>
              <b>{figure(lines[index]?.[pointer as number])}</b>
            </div>
          ))}
        </div>
      )}
    </div>
  );
}

const linesOf = ({ charts, measure }: ChartProps) =>
  charts.series.map((series) => (series as unknown as Series)[measure]);
const dataOf = (props: ChartProps) => [props.charts.times, ...linesOf(props)] as unknown as Plot.AlignedData;

/** A value between two gaps makes no line, so it is drawn as a point. */
function lonePoints({ data }: Plot, series: number): number[] {
  const values = Array.from(data[series] ?? []);
  return values.flatMap((value, index) =>
    value !== null && (values[index - 1] ?? values[index + 1] ?? null) === null ? index : [],
  );
}

function createPlot(element: HTMLElement, props: () => ChartProps, onPoint: (index: number | undefined) => void): Plot {
  const { charts, measure, format } = props();
  const style = getComputedStyle(element);
  const paint =
    (colour: string, opacity = "") =>
    () =>
      style.getPropertyValue(colour) + opacity;
  const axis = { stroke: paint("--muted"), font: `11px ${style.fontFamily}`, ticks: { show: false } };
  const isDuration = measure.endsWith("Ms");
  const least = measure === "oldestWaitMs" ? 1000 : 4;

  function markTakeovers(plot: Plot): void {
    const { ctx, bbox } = plot;
    ctx.save();
    ctx.strokeStyle = paint("--bad")();
    ctx.lineWidth = devicePixelRatio;
    ctx.setLineDash([4 * devicePixelRatio, 3 * devicePixelRatio]);
    ctx.beginPath();
    for (const x of props().charts.takeovers.map((at) => Math.round(plot.valToPos(at, "x", true)))) {
      if (x < bbox.left || x > bbox.left + bbox.width) continue;
      ctx.moveTo(x, bbox.top);
      ctx.lineTo(x, bbox.top + bbox.height);
    }
    ctx.stroke();
    ctx.restore();
  }

  const options: Plot.Options = {
    width: element.clientWidth,
    height: HEIGHT,
    ms: 1,
    padding: [10, 28, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { size: 7 } },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - LEAST_SPAN_MS), last] },
      y: { range: (_, __, most) => [0, Math.max(least, 1.08 * most)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        grid: { show: false },
        values: (_, times, __, ___, step) => times.map((at) => axisTime(at, step)),
      },
      {
        ...axis,
        size: 54,
        space: 36,
        grid: { stroke: paint("--line"), width: 1 },
        incrs: isDuration ? [...DURATION_STEPS, ...[1, 2, 7, 30, 365].map((days) => days * 864e5)] : undefined,
        values: (_, values) => values.map((value) => (value === 0 ? "0" : format(value))),
      },
    ],
    series: [
      {},
      ...charts.series.map((_, index) => {
        const colour = colourOf(charts, index);
        return {
          stroke: paint(colour),
          fill: paint(colour, "12"),
          width: 1.75,
          points: { show: false, size: 4, fill: paint(colour), filter: lonePoints },
        };
      }),
    ],
    hooks: {
      draw: [markTakeovers],
      setCursor: [({ cursor }) => onPoint(cursor.idx ?? undefined)],
    },
  };
  return new Plot(options, dataOf(props()), element);
}
