// Draws the saved comparison as bars: npm --prefix bench run chart -- CHART.svg [RESULTS_FOLDER]
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { formatNumber } from "./harness/numbers.mjs";

const drainPanel = (title, has) => ({ title, unit: "jobs a second", section: "drain", figure: "rate", has });

const PANELS = [
  drainPanel("Drain on a server", ({ work, store }) => work === "noop" && store !== "sqlite"),
  drainPanel("Drain on SQLite", ({ store }) => store === "sqlite"),
  drainPanel("One insert a job", ({ work }) => work === "write"),
  drainPanel("A transaction a job", ({ work }) => work === "transaction"),
  drainPanel("Three recorded steps", ({ work }) => work === "steps"),
  { title: "Single enqueues, 32 in parallel", unit: "jobs a second", section: "enqueue", figure: "singles" },
  { title: "Bulk enqueues", unit: "jobs a second", section: "enqueue", figure: "bulk" },
  {
    title: "Enqueue to start",
    unit: "ms, median; less is better",
    section: "latency",
    figure: "p50Ms",
    lessIsBetter: true,
  },
  {
    title: "Takeover after SIGKILL",
    unit: "ms; less is better",
    section: "takeover",
    figure: "takeoverMs",
    lessIsBetter: true,
    has: ({ signal }) => signal === "SIGKILL",
  },
];

const NAMES = {
  watchbill: "Watchbill",
  bullmq: "BullMQ",
  dbos: "DBOS",
  openworkflow: "OpenWorkflow",
  "bare-loop": "a bare loop",
  postgres: "PostgreSQL",
  sqlite: "SQLite",
  redis: "Redis",
};
const COLOURS = { ours: "#0b62c4", theirs: "#9aa4af", text: "#1f2328", faint: "#59636e" };
const [COLUMN, LABEL, BAR, ROW, MARGIN] = [490, 225, 190, 19, 16];

const text = (x, y, content, attributes = "") => `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;

function barsOf({ figure, has = () => true, lessIsBetter }, { results }) {
  const shown = results.filter((result) => has(result) && figure in result.medians);
  const hasManyStores = new Set(shown.map(({ store }) => store)).size > 1;
  return shown
    .map(({ contestant, store, tuning, medians }) => ({
      label: [NAMES[contestant] ?? contestant, hasManyStores && NAMES[store], tuning === "tuned" && tuning]
        .filter(Boolean)
        .join(", "),
      value: medians[figure] ?? Infinity,
      isOurs: contestant === "watchbill",
    }))
    .sort((a, b) => (lessIsBetter ? a.value - b.value : b.value - a.value));
}

function drawPanel({ title, unit }, bars, left, top) {
  const longest = Math.max(...bars.map(({ value }) => value).filter(Number.isFinite));
  const drawBar = ({ label, value, isOurs }, index) => {
    const y = top + ROW * (index + 1) + 4;
    const width = Number.isFinite(value) ? Math.max(1, Math.round((BAR * value) / longest)) : 0;
    const weight = isOurs ? 'font-weight="600"' : "";
    return [
      text(left + LABEL - 8, y, label, `text-anchor="end" ${weight}`),
      `<rect x="${left + LABEL}" y="${y - 11}" width="${width}" height="14" fill="${isOurs ? COLOURS.ours : COLOURS.theirs}"/>`,
      text(left + LABEL + width + 5, y, width > 0 ? formatNumber(value) : "none in 100 s", weight),
    ];
  };
  const heading = `<tspan font-size="14" font-weight="600">${title}</tspan> <tspan fill="${COLOURS.faint}">(${unit})</tspan>`;
  return [text(left, top, heading), ...bars.flatMap(drawBar)];
}

function draw(saved) {
  const bottoms = [2 * MARGIN, 2 * MARGIN];
  const shapes = [];
  for (const panel of PANELS) {
    const bars = saved[panel.section] ? barsOf(panel, saved[panel.section]) : [];
    if (bars.length === 0) continue;
    const column = bottoms.indexOf(Math.min(...bottoms));
    shapes.push(...drawPanel(panel, bars, MARGIN + column * COLUMN, bottoms[column]));
    bottoms[column] += ROW * (bars.length + 2.5);
  }
  const { cores, architecture, versions } = Object.values(saved)[0].machine;
  const caption = `${cores} ${architecture} cores shared by worker and server. Node ${versions.node}, PostgreSQL ${versions.postgres}, Redis ${versions.redis}.`;
  const [width, height] = [2 * COLUMN + MARGIN, Math.ceil(Math.max(...bottoms) + MARGIN)];
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" role="img" font-family="system-ui, sans-serif" font-size="12" fill="${COLOURS.text}">`,
    "<title>Watchbill beside other durable queues for Node.js</title>",
    `<rect width="${width}" height="${height}" fill="#fff"/>`,
    ...shapes,
    text(MARGIN, height - MARGIN, caption, `fill="${COLOURS.faint}"`),
    "</svg>\n",
  ].join("\n");
}

const typedIn = process.env.INIT_CWD ?? ".";
const [chart, folder = join(import.meta.dirname, "results")] = process.argv
  .slice(2)
  .map((path) => resolve(typedIn, path));
const saved = Object.fromEntries(
  PANELS.map(({ section }) => [section, join(folder, `${section}.json`)])
    .filter(([, file]) => existsSync(file))
    .map(([section, file]) => [section, JSON.parse(readFileSync(file, "utf8"))]),
);
if (!chart || Object.keys(saved).length === 0) {
  console.error("Run `npm run bench`, then: npm --prefix bench run chart -- CHART.svg [RESULTS_FOLDER]");
  process.exit(2);
}
const scaledDown = Object.values(saved).find(({ scale }) => scale < 1);
if (scaledDown) {
  console.error(
    `${scaledDown.section}.json is from a quick check at --scale ${scaledDown.scale}. Run it at full size.`,
  );
  process.exit(2);
}
writeFileSync(chart, draw(saved));
