import { connect, sql, start, task } from "../../dist/index.js";
import { countRows, hasRows } from "../harness/tables.mjs";

const WORK = {
  noop() {},
  keyed() {},
  write: (n, run) => run.write("record", sql`insert into ledger values (${n})`),
  transaction: (n, run) => run.transaction("record", (tx) => tx.sql`insert into ledger values (${n})`),
  async steps(n, run) {
    await run.step("first", () => n);
    await run.step("second", () => n);
    await run.step("third", () => n);
  },
};

const optionsOf = ({ task: options, keys }) => ({
  ...options,
  ...(keys && { key: ({ n }) => `key ${n % keys}`, concurrencyPerKey: 1 }),
});

export async function openProducer({ location }, settings) {
  const job = task("job", optionsOf(settings));
  const client = connect({ store: location });
  // A client connects, and makes the tables, when it is first used.
  await client.get("none");
  return {
    add: (input) => client.enqueue(job, input),
    addMany: (inputs) =>
      client.enqueueMany(
        job,
        inputs.map((input) => ({ input })),
      ),
  };
}

export function startWorker({ location }, { task: options, keys, ...settings }, { work, begin }) {
  const job = task("job", optionsOf({ task: options, keys }), async ({ n }, run) => {
    await begin(n);
    await WORK[work](n, run);
  });
  return start({ store: location, tasks: [job], ...settings });
}

export const countWaiting = (store) => countRows(store, "watchbill.tasks where state = 'waiting'");

export async function hasUnfinished(store) {
  // One state at a time, so that each has its index.
  for (const state of ["waiting", "running", "scheduled", "suspended", "dead"]) {
    if (await hasRows(store, `watchbill.tasks where state = '${state}'`)) return true;
  }
  return false;
}
