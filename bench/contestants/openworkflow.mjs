import { OpenWorkflow } from "openworkflow";
import { BackendPostgres } from "openworkflow/postgres";
import { countRows, hasRows } from "../harness/tables.mjs";

const open = async ({ location }) => new OpenWorkflow({ backend: await BackendPostgres.connect(location) });

export async function openProducer(store) {
  const job = (await open(store)).defineWorkflow({ name: "job" }, () => {});
  const add = (input) => job.run(input);
  // It has no call for many at once.
  return { add, addMany: (inputs) => Promise.all(inputs.map(add)) };
}

export async function startWorker(store, settings, { work, begin }) {
  const engine = await open(store);
  engine.defineWorkflow({ name: "job" }, async ({ input: { n }, step }) => {
    await begin(n);
    if (work === "steps") for (const name of ["first", "second", "third"]) await step.run({ name }, () => n);
  });
  await engine.newWorker({ concurrency: 24, ...settings }).start();
}

export const countWaiting = (store) => countRows(store, "openworkflow.workflow_runs where status = 'pending'");

export const hasUnfinished = (store) => hasRows(store, "openworkflow.workflow_runs where status <> 'completed'");
