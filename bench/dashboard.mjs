// What the dashboard costs with a million tasks stored: how long its requests take, and how much throughput ten open
// tabs and a scrape each second take away. Usage: node bench/dashboard.mjs [sqlite] [postgres]
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { connect, start, task } from "../dist/index.js";
import { startPostgres } from "../test/support/postgres-server.mjs";
import { formatNumber, median, range, sum } from "./harness/numbers.mjs";
import { nowMs, perSecond, sleep } from "./harness/time.mjs";

const TASKS = 1_000_000;
const SLICE_MS = 2000;
/** Whether the tabs are open in each slice. Mirrored pairs cancel a drift. */
const SLICES = [false, true, true, false, false, true, true, false, false, true];

// The rare name and the dead tasks are the oldest, where a search from the newest would take longest to find them.
const SEED = `
  with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ${TASKS}),
    states as (select n, case when n <= 10000 then 'dead' when n <= 100000 then 'done' when n <= 110000 then 'scheduled'
      else 'waiting' end as state from numbers)
  insert into watchbill.tasks (id, name, state, key, rank, created_at, scheduled_at, run_at, ended_at, version, nonce, input)
  select 't' || (${TASKS} + n), case when n <= 5 then 'rare' when n <= 110000 then 'old' || n % 10 else 'work' end, state,
    case when n <= 50000 then 'tenant' end, 0, NOW, NOW, case when state = 'scheduled' then NOW + 86400000 else NOW end,
    case when n <= 100000 then NOW - 1000000 + n end, 1, 0, '{"order":' || n || '}' from states`.replaceAll(
  "NOW",
  Date.now(),
);

const REQUESTS = [
  "GET /api/summary",
  "GET /api/charts",
  "GET /api/fleet",
  "GET /api/spaces",
  "GET /api/tasks",
  ...["waiting", "running", "scheduled", "done", "dead"].map((state) => `GET /api/tasks?state=${state}`),
  "GET /api/tasks?name=rare",
  "GET /api/tasks?name=work",
  "GET /api/tasks?key=tenant&state=waiting",
  `GET /api/task?id=t${2 * TASKS}`,
  "POST /api/retry-many?state=dead",
  "GET /health",
  "GET /metrics",
];

/** What each tab asks, and how often, as the app does. Each also asks for the summary. */
const TABS = [
  ...range(3).map(() => ["/api/charts?span=900000", 2000]),
  ["/api/fleet", 1000],
  ["/api/tasks", 2000],
  ["/api/tasks?state=waiting", 2000],
  ["/api/tasks?state=done", 2000],
  ["/api/tasks?state=dead", 2000],
  ["/api/tasks?name=work", 2000],
  [`/api/task?id=t${2 * TASKS}`, 1000],
];
const POLLS = [...TABS, ...TABS.map(() => ["/api/summary", 2000]), ["/metrics", 1000]];

/** One node works and serves, so that on SQLite every read is made on the thread that runs the tasks. */
async function work(store) {
  let done = 0;
  const node = await start({ store, tasks: [task("work", async () => {})], http: { port: 0 }, logger: false });
  node.on("done", () => done++);
  process.on("message", () => process.send({ done, at: nowMs() })).on("disconnect", () => process.exit());
  process.send(node.url);
}

async function timed(url, method = "GET") {
  const sentAt = nowMs();
  const [response] = await once(request(url, { method }).end(), "response");
  await once(response.resume(), "end");
  if (response.statusCode !== 200) throw new Error(`${url} answered ${response.statusCode}.`);
  return nowMs() - sentAt;
}

async function timeRequests(url) {
  const times = new Map(REQUESTS.map((line) => [line, []]));
  for (const round of range(5)) {
    for (const [line, tookMs] of times) {
      const [method, path] = line.split(" ");
      // A parameter of its own keeps each round from being given the answer of the last.
      tookMs.push(await timed(`${url}${path}${path.includes("?") ? "&" : "?"}round=${round}`, method));
    }
    await sleep(500);
  }
  return times;
}

/** Gives the time that each request took. */
async function keepTabsOpen(url, forMs) {
  const startedAt = nowMs();
  const requests = POLLS.flatMap(([path, everyMs], index) =>
    range(forMs / everyMs).map(async (turn) => {
      await sleep(startedAt + everyMs * (turn + index / POLLS.length) - nowMs());
      return timed(url + path);
    }),
  );
  return Promise.all(requests);
}

async function measure(name, store) {
  const client = connect({ store });
  await client.pause("work");
  const worker = fork(new URL(import.meta.url), ["--work", store]);
  const progress = async () => (worker.send("?"), (await once(worker, "message"))[0]);
  try {
    const [url] = await once(worker, "message");
    const times = await timeRequests(url);
    await client.resume("work");
    await sleep(SLICE_MS);
    const slices = [];
    for (const hasTabs of SLICES) {
      const before = await progress();
      const [tookMs] = await Promise.all([hasTabs ? keepTabsOpen(url, SLICE_MS) : [], sleep(SLICE_MS)]);
      const after = await progress();
      if (after.done >= 0.89 * TASKS) break;
      slices.push({ hasTabs, tookMs, rate: perSecond(after.done - before.done, after.at - before.at) });
    }
    report(name, times, slices);
  } finally {
    worker.kill("SIGKILL");
    await Promise.all([once(worker, "exit"), client.stop()]);
  }
}

function report(name, times, slices) {
  const spread = (tookMs) => `${formatNumber(median(tookMs))} | ${formatNumber(Math.max(...tookMs))}`;
  console.log(`\n| ${name} | Median ms | Worst ms |\n| --- | --- | --- |`);
  for (const [line, tookMs] of times) console.log(`| ${line} | ${spread(tookMs)} |`);
  console.log(`| The tabs' requests, during the drain | ${spread(slices.flatMap(({ tookMs }) => tookMs))} |\n`);
  const [without, withTabs] = [false, true].map((hasTabs) => {
    const rates = slices.filter((slice) => slice.hasTabs === hasTabs).map(({ rate }) => rate);
    const mean = sum(rates) / rates.length;
    console.log(
      `${hasTabs ? "With" : "Without"} tabs: ${formatNumber(mean)} tasks a second (${rates.map(formatNumber).join("; ")})`,
    );
    return mean;
  });
  console.log(`Ten tabs and a scrape each second cost ${(100 * (1 - withTabs / without)).toFixed(1)}%.`);
}

async function create(store) {
  const client = connect({ store });
  await client.counts();
  await client.stop();
}

async function seedPostgres(url) {
  const client = new pg.Client(url);
  await client.connect();
  for (const statement of [SEED, "vacuum analyze", "checkpoint"]) await client.query(statement);
  await client.end();
}

async function main(names) {
  const folder = mkdtempSync(join(tmpdir(), "watchbill-bench-"));
  const server = names.includes("postgres") ? await startPostgres({ max_wal_size: "4GB" }) : undefined;
  const stores = { sqlite: join(folder, "store.db"), postgres: server?.url };
  try {
    for (const name of names) await create(stores[name]);
    const seeding = server && seedPostgres(server.url);
    // Gives PostgreSQL its statement before SQLite takes this thread.
    await sleep(200);
    if (names.includes("sqlite")) new Sqlite(stores.sqlite).exec(SEED.replace("watchbill.", "watchbill_")).close();
    await seeding;
    for (const name of names) await measure(name, stores[name]);
  } finally {
    await server?.remove();
    rmSync(folder, { recursive: true });
  }
}

const args = process.argv.slice(2);
await (args[0] === "--work" ? work(args[1]) : main(args.length > 0 ? args : ["sqlite", "postgres"]));
