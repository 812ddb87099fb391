// What the dashboard costs with a million tasks stored: how long its requests take, and how much throughput ten open
// tabs and a scrape each second take away. Usage: node bench/dashboard.mjs [--no-drain] [sqlite] [postgres]
//
// Throughput wanders by more than the tabs take from it, so two long stretches cannot be compared. Instead each second
// is cut in two, and the tabs send that second's requests early in the first slice. They ask as often as ever, and the
// quiet slices on either side tell what theirs would have done without them.
import { fork } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdtempSync, rmSync } from "node:fs";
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
/** Each drain has a fresh copy of the store, and ends before its backlog does. */
const DRAINS = { count: 3, seconds: 15, mostTasks: 0.8 * TASKS };
/** A little over half a second, so that what a node does once a second falls in both slices in turn. */
const SLICE_MS = 510;
/** Leaves the rest of the slice for the last answers, and for the counts and the garbage that they set off. */
const ASKING_MS = 240;

const NOW = Date.now();
const HOUR = 3_600_000;
const numbers = (count) =>
  `with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ${count})`;
const ERROR = `'{"name":"Error","step":"charge","message":"Order ' || n || ' failed","stack":"${"x".repeat(1000)}"}'`;

// The rare name and the dead tasks are the oldest, where a search from the newest would take longest to find them. The
// tasks were enqueued ten a second. The first has 60,000 children, and 50 names have been busy all week.
const SEED = [
  `${numbers(TASKS)},
    states as (select n, case when n <= 10000 then 'dead' when n <= 100000 then 'done' when n <= 110000 then 'scheduled'
      else 'waiting' end as state from numbers)
  insert into watchbill.tasks
    (id, name, state, key, tags, parent, error, rank, created_at, scheduled_at, run_at, ended_at, version, nonce, input)
  select 't' || (${TASKS} + n), case when n <= 5 then 'rare' when n <= 110000 then 'old' || (n % 10) else 'work' end, state,
    case when n <= 50000 then 'tenant' end, case when n <= 50000 then '["customer"]' end,
    case when n between 2 and 60001 then 1 end, case when state = 'dead' then ${ERROR} end, 0, ${NOW} - 100 * (${TASKS} - n), ${NOW},
    ${NOW} + case when state = 'scheduled' then 86400000 else 0 end, case when n <= 100000 then ${NOW} - 1000000 + n end,
    1, 0, '{"order":' || n || '}' from states`,
  ...[60_000, HOUR].map(
    (width) => `${numbers((51 * 168 * HOUR) / width)}
      insert into watchbill.activity
      select ${width}, case when n % 51 = 0 then '' else 'name' || (n % 51) end,
        ${NOW - (NOW % HOUR)} - cast(n / 51 as bigint) * ${width}, 9, 1, 1, 9, 90, 20, 9, 90, 20 from numbers`,
  ),
  `${numbers(100_000)} insert into watchbill.tuples (id, space, written_at, keys, body)
    select 'u' || n, 'space' || (n % 20), ${NOW}, '', '[1]' from numbers`,
];

const REQUESTS = [
  "summary",
  "charts",
  "fleet",
  "spaces",
  "waiters",
  "limits",
  "schedules",
  "error-groups",
  ...["1h", "6h", "24h", "7d"].map((span) => `history?span=${span}`),
  "tasks",
  ...["waiting", "running", "scheduled", "done", "dead"].map((state) => `tasks?state=${state}`),
  ...["rare", "old3", "work"].map((name) => `tasks?name=${name}`),
  "tasks?key=tenant&state=waiting",
  "tasks?tag=customer&state=dead",
  `tasks?since=${NOW - 1000}`,
  `tasks?until=${NOW - 20 * HOUR}`,
  `tasks?name=rare&since=${NOW - 20 * HOUR}`,
  `task?id=t${2 * TASKS}`,
  `children?id=t${TASKS + 1}`,
  ...["state=waiting", "state=done", "name=old3", "tag=customer"].map((filter) => `select?${filter}`),
]
  .map((path) => `GET /api/${path}`)
  .concat("POST /api/retry-many?state=dead&nonce=1", "GET /health", "GET /metrics");

/** What each tab asks, and every how many seconds, as the app does. Each also asks for the summary. */
const TABS = [
  ...range(3).map(() => ["/api/charts?span=900000", 2]),
  ["/api/fleet", 1],
  ["/api/tasks", 2],
  ["/api/tasks?state=waiting", 2],
  ["/api/tasks?state=done", 2],
  ["/api/tasks?state=dead", 2],
  ["/api/tasks?name=work", 2],
  [`/api/task?id=t${2 * TASKS}`, 1],
];
const POLLS = [["/metrics", 1], ...TABS.flatMap((poll) => [["/api/summary", 2], poll])];

/** One node works and serves, so that on SQLite every read is made on the thread that runs the tasks. */
async function work(store) {
  let done = 0;
  const node = await start({
    store,
    tasks: [task("work", async () => {})],
    http: { port: 0, token: false },
    logger: false,
  });
  node.on("done", () => done++);
  process.on("message", () => process.send({ done, at: nowMs() })).on("disconnect", () => process.exit());
  process.send(node.url);
}

async function withWorker(store, use) {
  const worker = fork(new URL(import.meta.url), ["--work", store]);
  const hear = async () => (await once(worker, "message"))[0];
  try {
    return await use({ url: await hear(), progress: () => (worker.send("?"), hear()) });
  } finally {
    worker.kill("SIGKILL");
    await once(worker, "exit");
  }
}

async function withClient(store, use) {
  const client = connect({ store });
  await use(client).finally(() => client.stop());
}

async function timed(url, method = "GET", body) {
  const sentAt = nowMs();
  const [response] = await once(request(url, { method }).end(body), "response");
  await once(response.resume(), "end");
  if (response.statusCode !== 200) throw new Error(`${url} answered ${response.statusCode}.`);
  return nowMs() - sentAt;
}

async function timeRequests({ url }) {
  const times = new Map(REQUESTS.map((line) => [line, []]));
  for (const round of range(5)) {
    for (const [line, tookMs] of times) {
      const [method, path] = line.split(" ");
      const seqs = range(200).map((index) => 1000 + 200 * round + index);
      // A parameter of its own keeps each round from being given the answer of the last.
      tookMs.push(
        await timed(
          `${url}${path}${path.includes("?") ? "&" : "?"}round=${round}`,
          method,
          method === "POST" ? seqs.join() : undefined,
        ),
      );
    }
    await sleep(500);
  }
  return times;
}

/** Sends one second's requests, and gives the time that each took. Half of the tabs ask in odd seconds. */
function poll(url, second) {
  const due = POLLS.filter(([, everySeconds], index) => (second + (index >> 1)) % everySeconds === 0);
  return Promise.all(due.map(([path], index) => sleep((ASKING_MS * index) / due.length).then(() => timed(url + path))));
}

/** The tabs open after the drain has begun, so it pays for their first, full counts too. */
async function drain({ url, progress }, warmUpMs) {
  await sleep(warmUpMs);
  const seconds = [];
  let mark = await progress();
  async function slice(asking) {
    const from = mark;
    const [tookMs] = await Promise.all([asking, sleep(SLICE_MS)]);
    mark = await progress();
    return { tasks: mark.done - from.done, ms: mark.at - from.at, tookMs };
  }
  let before = await slice();
  while (seconds.length < DRAINS.seconds && mark.done < DRAINS.mostTasks) {
    const [asked, after] = [await slice(poll(url, seconds.length)), await slice()];
    seconds.push({ asked, quiet: [before, after] });
    before = after;
  }
  return seconds;
}

const rateOf = (slices) => perSecond(sum(slices.map(({ tasks }) => tasks)), sum(slices.map(({ ms }) => ms)));

/** The share of one second's work by which the tabs' slice falls short of its neighbours' pace. */
const cost = ({ asked, quiet }) => asked.ms / 1000 - asked.tasks / rateOf(quiet);

/** The mean, with its 95% confidence interval. */
function estimate(shares) {
  const mean = sum(shares) / shares.length;
  const variance = sum(shares.map((share) => (share - mean) ** 2)) / (shares.length - 1);
  return `${(100 * mean).toFixed(1)}% ± ${(200 * Math.sqrt(variance / shares.length)).toFixed(1)}`;
}

function report(name, times, seconds) {
  const spread = (tookMs) => `${formatNumber(median(tookMs))} | ${formatNumber(Math.max(...tookMs))}`;
  console.log(`\n| ${name} | Median ms | Worst ms |\n| --- | --- | --- |`);
  for (const [line, tookMs] of times) console.log(`| ${line} | ${spread(tookMs)} |`);
  if (seconds.length === 0) return;
  console.log(`| The tabs' requests, during the drain | ${spread(seconds.flatMap(({ asked }) => asked.tookMs))} |\n`);
  console.log(`Undisturbed: ${formatNumber(rateOf(seconds.flatMap(({ quiet }) => quiet)))} tasks a second.`);
  console.log(`Ten tabs and a scrape each second cost ${estimate(seconds.map(cost))}, over ${seconds.length} seconds.`);
}

async function runOn(url, ...statements) {
  const client = new pg.Client(url);
  await client.connect();
  for (const statement of statements) await client.query(statement);
  await client.end();
}

/** Each gives an empty store, a way to fill it, and a way to copy it over the last copy. */
const STORES = {
  sqlite() {
    const folder = mkdtempSync(join(tmpdir(), "watchbill-bench-"));
    const location = join(folder, "store.db");
    return {
      location,
      seed: () => new Sqlite(location).exec(SEED.join(";").replaceAll("watchbill.", "watchbill_")).close(),
      copy() {
        const copy = join(folder, "copy.db");
        for (const suffix of ["-wal", "-shm"]) rmSync(copy + suffix, { force: true });
        copyFileSync(location, copy);
        return copy;
      },
      remove: () => rmSync(folder, { recursive: true }),
    };
  },
  async postgres() {
    const { url, remove } = await startPostgres({ max_wal_size: "4GB" });
    return {
      location: url,
      seed: () => runOn(url, ...SEED, "vacuum analyze"),
      async copy() {
        await runOn(url, "drop database if exists copy", "create database copy template postgres strategy file_copy");
        return new URL("/copy", url).href;
      },
      remove,
    };
  },
};

async function measure(name, drains) {
  const store = await STORES[name]();
  try {
    await withClient(store.location, (client) => client.counts());
    await store.seed();
    const seconds = [];
    for (const round of range(drains)) {
      const warmUpMs = 1000 * (1 + round / DRAINS.count);
      seconds.push(...(await withWorker(await store.copy(), (worker) => drain(worker, warmUpMs))));
    }
    await withClient(store.location, (client) => client.pause("work"));
    report(name, await withWorker(store.location, timeRequests), seconds);
  } finally {
    await store.remove();
  }
}

const args = process.argv.slice(2);
if (args[0] === "--work") await work(args[1]);
else {
  const names = args.filter((arg) => arg !== "--no-drain");
  const drains = names.length < args.length ? 0 : DRAINS.count;
  for (const name of names.length > 0 ? names : Object.keys(STORES)) await measure(name, drains);
}
