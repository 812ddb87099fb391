// The least that a fenced queue can do for a job with a transaction of its own. It has no retries, leases or recovery.
import pg from "pg";
import { range } from "../harness/numbers.mjs";
import { countRows, hasRows, ledgerInsert } from "../harness/tables.mjs";

const CLAIM = `
  update jobs set state = 'running', fence = fence + 1
  where id = any (array(select id from jobs where state = 'waiting' order by id limit $1 for update skip locked))
  returning id, fence, input`;
const FINISH = "update jobs set state = 'done' where id = $1 and fence = $2 and state = 'running'";
const CLAIMED_AT_ONCE = 200;

const connect = ({ location }) => new pg.Client({ connectionString: location }).connect();

export async function openProducer(store) {
  const client = await connect(store);
  await client.query(`
    create table jobs (id bigint generated always as identity primary key, state text not null default 'waiting',
      fence integer not null default 0, input json not null);
    create index on jobs (id) where state = 'waiting'`);
  const addMany = (inputs) =>
    client.query("insert into jobs (input) select json_array_elements($1)", [JSON.stringify(inputs)]);
  return { add: (input) => addMany([input]), addMany };
}

export async function startWorker(store, { connections = 24 }, { begin }) {
  const [claimer, ...clients] = await Promise.all(range(1 + connections).map(() => connect(store)));
  const jobs = (async function* claimAll() {
    for (;;) {
      const { rows } = await claimer.query({ name: "claim", text: CLAIM, values: [CLAIMED_AT_ONCE] });
      if (rows.length === 0) return;
      yield* rows;
    }
  })();
  const runJobs = async (client) => {
    for await (const { id, fence, input } of jobs) {
      await begin(input.n);
      await client.query("begin");
      await client.query(ledgerInsert(input.n));
      const { rowCount } = await client.query({ name: "finish", text: FINISH, values: [id, fence] });
      await client.query(rowCount === 1 ? "commit" : "rollback");
    }
  };
  for (const client of clients) void runJobs(client);
}

export const countWaiting = (store) => countRows(store, "jobs where state = 'waiting'");

export const hasUnfinished = (store) => hasRows(store, "jobs where state <> 'done'");
