import { DBOS, DBOSClient } from "@dbos-inc/dbos-sdk";
import pg from "pg";
import { countRows, hasRows, ledgerInsert } from "../harness/tables.mjs";

function launch({ location }, config) {
  DBOS.setConfig({ name: "bench", applicationVersion: "1", systemDatabaseUrl: location, logLevel: "error", ...config });
  return DBOS.launch();
}

export async function openProducer(store, { config, queue }) {
  // Only a launch makes the tables. The queue is kept in them, so a worker finds it as soon as it starts.
  await launch(store);
  await DBOS.registerQueue("jobs", queue);
  await DBOS.shutdown();
  const client = await DBOSClient.create({ systemDatabaseUrl: store.location, ...config });
  const add = (input) => client.enqueue({ queueName: "jobs", workflowName: "job" }, input);
  // It has no call for many at once.
  return { add, addMany: (inputs) => Promise.all(inputs.map(add)) };
}

export async function startWorker(store, { config }, { work, begin }) {
  const pool = new pg.Pool({ connectionString: store.location });
  const workflows = {
    noop: ({ n }) => begin(n),
    // Inside the step: DBOS looks for a step's record before it runs it, and records it afterwards.
    write: ({ n }) =>
      DBOS.runStep(async () => {
        await begin(n);
        await pool.query(ledgerInsert(n));
      }),
    async steps({ n }) {
      await begin(n);
      for (const name of ["first", "second", "third"]) await DBOS.runStep(async () => n, { name });
    },
  };
  DBOS.registerWorkflow(async (input) => workflows[work](input), { name: "job" });
  await launch(store, config);
}

export const countWaiting = (store) => countRows(store, "dbos.workflow_status where status = 'ENQUEUED'");

export const hasUnfinished = (store) => hasRows(store, "dbos.workflow_status where status <> 'SUCCESS'");
