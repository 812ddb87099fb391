import PgBoss from "pg-boss";
import { range } from "../harness/numbers.mjs";
import { countRows, hasRows, ledgerInsert } from "../harness/tables.mjs";
import { sleep } from "../harness/time.mjs";

async function open({ location }, options) {
  const boss = new PgBoss({ connectionString: location, ...options });
  boss.on("error", console.error);
  return boss.start();
}

export async function openProducer(store, { boss: options, queue }) {
  const boss = await open(store, { ...options, supervise: false });
  await boss.createQueue("job", queue);
  return {
    add: (input) => boss.send("job", input),
    addMany: (inputs) => boss.insert(inputs.map((data) => ({ name: "job", data }))),
  };
}

/** It has no setting for concurrency: each call of `work` is one polling loop. */
export async function startWorker(store, { boss: options, loops = 24, staggerMs = 0, polling }, { work, begin }) {
  const boss = await open(store, options);
  const runJob = async ({ data: { n } }) => {
    await begin(n);
    if (work === "write") await boss.getDb().executeSql(ledgerInsert(n));
  };
  const runBatch = async (jobs) => {
    await Promise.all(jobs.map(runJob));
  };
  const startLoop = async (index) => {
    await sleep(index * staggerMs);
    await boss.work("job", { ...polling }, runBatch);
  };
  await Promise.all(range(loops).map(startLoop));
}

export const countWaiting = (store) => countRows(store, "pgboss.job where name = 'job' and state = 'created'");

export const hasUnfinished = (store) => hasRows(store, "pgboss.job where name = 'job' and state <> 'completed'");
