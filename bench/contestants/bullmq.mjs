import { createPostgresBackend, Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import pg from "pg";
import { countRows, hasRows, ledgerInsert } from "../harness/tables.mjs";

const BACKENDS = {
  redis: {
    connection: (location) => new Redis(location, { maxRetriesPerRequest: null }),
    ledger(location) {
      const client = new Redis(location);
      return (n) => client.rpush("ledger", n);
    },
    countWaiting: ({ client }) => client.llen("bull:job:wait"),
    // Redis drops a key that has become empty.
    hasUnfinished: async ({ client }) =>
      (await client.exists("bull:job:wait", "bull:job:active", "bull:job:failed")) > 0,
  },
  postgres: {
    factory: createPostgresBackend,
    connection: (location, pool) => ({ connectionString: location, migrate: true, ...pool }),
    ledger(location) {
      const pool = new pg.Pool({ connectionString: location });
      return (n) => pool.query(ledgerInsert(n));
    },
    countWaiting: (store) => countRows(store, "bullmq.job where state = 'waiting'"),
    hasUnfinished: (store) => hasRows(store, "bullmq.job where state <> 'completed'"),
  },
};

export async function openProducer({ kind, location }, { pool }) {
  const { connection, factory } = BACKENDS[kind];
  const queue = new Queue("job", { connection: connection(location, pool) }, factory);
  await queue.waitUntilReady();
  return {
    add: (input) => queue.add("job", input),
    addMany: (inputs) => queue.addBulk(inputs.map((data) => ({ name: "job", data }))),
  };
}

export async function startWorker({ kind, location }, { pool, ...settings }, { work, begin }) {
  const { connection, factory, ledger } = BACKENDS[kind];
  const write = work === "write" && ledger(location);
  const runJob = async ({ data: { n } }) => {
    await begin(n);
    if (write) await write(n);
  };
  const worker = new Worker(
    "job",
    runJob,
    { connection: connection(location, pool), concurrency: 24, ...settings },
    factory,
  );
  worker.on("error", console.error);
  await worker.waitUntilReady();
}

export const countWaiting = (store) => BACKENDS[store.kind].countWaiting(store);

export const hasUnfinished = (store) => BACKENDS[store.kind].hasUnfinished(store);
