import { PgBoss } from "pg-boss";
import { countRows, hasRows, ledgerInsert } from "../harness/tables.mjs";

async function open({ location }, options) {
  const boss = new PgBoss({ connectionString: location, ...options });
  boss.on("error", console.error);
  return boss.start();
}

export async function openProducer(store, { boss: options, queue, keys }) {
  const boss = await open(store, { ...options, supervise: false });
  await boss.createQueue("job", queue);
  const toJob = (data) => ({ data, ...(keys && { group: { id: `key ${data.n % keys}` } }) });
  return {
    add: (input) => boss.send("job", input),
    addMany: (inputs) => boss.insert("job", inputs.map(toJob)),
  };
}

export async function startWorker(store, { boss: options, worker }, { work, begin }) {
  const boss = await open(store, options);
  const runBatch = async (jobs, transaction = boss.getDb()) => {
    const runJob = async ({ data: { n } }) => {
      await begin(n);
      if (work === "write") await transaction.executeSql(ledgerInsert(n));
    };
    await Promise.all(jobs.map(runJob));
  };
  await boss.work("job", { localConcurrency: 24, ...worker }, runBatch);
}

export const countWaiting = (store) => countRows(store, "pgboss.job where name = 'job' and state = 'created'");

export const hasUnfinished = (store) => hasRows(store, "pgboss.job where name = 'job' and state <> 'completed'");
