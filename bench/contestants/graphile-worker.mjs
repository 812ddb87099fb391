import { countRows, hasRows, ledgerInsert } from "../harness/tables.mjs";

// By default it prints a line for every job, which the others are not made to pay for either.
process.env.NO_LOG_SUCCESS = "1";
const { makeWorkerUtils, run } = await import("graphile-worker");

const optionsFor = ({ location }, settings) => ({
  preset: { worker: { connectionString: location, concurrentJobs: 24, ...settings } },
});

export async function openProducer(store, settings) {
  const utils = await makeWorkerUtils(optionsFor(store, settings));
  await utils.migrate();
  return {
    add: (input) => utils.addJob("job", input),
    addMany: (inputs) => utils.addJobs(inputs.map((payload) => ({ identifier: "job", payload }))),
  };
}

export async function startWorker(store, settings, { work, begin }) {
  const job = async ({ n }, helpers) => {
    await begin(n);
    if (work === "write") await helpers.withPgClient((client) => client.query(ledgerInsert(n)));
  };
  await run({ ...optionsFor(store, settings), taskList: { job }, parsedCronItems: [] });
}

const JOBS = "graphile_worker._private_jobs";

export const countWaiting = (store) => countRows(store, JOBS);

/** It deletes a job that has finished. */
export const hasUnfinished = (store) => hasRows(store, JOBS);

/** Its locks last four hours, and no setting changes that. */
export const ageLocks = (store) => store.query(`update ${JOBS} set locked_at = locked_at - interval '03:59:58'`);
