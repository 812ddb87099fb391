import Database from "better-sqlite3";
import { better, defineQueue, defineWorker, JobStatus } from "plainjob";
import { range } from "../harness/numbers.mjs";
import { countRows, hasRows } from "../harness/tables.mjs";

// By default it prints several lines for every job, which the others are not made to pay for either.
const logger = { debug() {}, info() {}, warn: console.warn, error: console.error };

function open({ location }, options) {
  const database = new Database(location);
  return { database, queue: defineQueue({ connection: better(database), logger, ...options }) };
}

export function openProducer(store) {
  const { queue } = open(store);
  return { add: (input) => queue.add("job", input), addMany: (inputs) => queue.addMany("job", inputs) };
}

/** Its driver is synchronous, so more loops than one help only handlers that wait. */
export function startWorker(store, { queue: options, loops = 1, ...settings }, { work, begin }) {
  const { database, queue } = open(store, options);
  const insert = work === "write" && database.prepare("insert into ledger values (?)");
  const runJob = async ({ data }) => {
    const { n } = JSON.parse(data);
    await begin(n);
    if (insert) insert.run(n);
  };
  for (const _ of range(loops)) void defineWorker("job", runJob, { queue, logger, ...settings }).start();
}

const { Pending, Processing, Failed } = JobStatus;

export const countWaiting = (store) => countRows(store, `plainjob_jobs where status = ${Pending}`);

export const hasUnfinished = (store) =>
  hasRows(store, `plainjob_jobs where status in (${Pending}, ${Processing}, ${Failed})`);
