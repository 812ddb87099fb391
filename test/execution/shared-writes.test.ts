import { describe, expect, test } from "vitest";
import { sql, task } from "watchbill";
import { connectClient, eventually, startNode, times } from "../support/nodes.js";
import { newStore, postgresUrl } from "../support/stores.js";

const SCHEMA = `
  create table seen (n integer, tenant text default current_setting('app.tenant', true), xid text default txid_current());
  create table accounts (n integer);
  create function enter(n integer) returns integer language plpgsql as $$ begin
    -- The rest of the transaction acts for this tenant.
    set local app.tenant = 'somebody'; return n;
  end $$;
  create function enter_indirectly(n integer) returns integer language sql as 'select enter(n)';
  create function harmless() returns trigger language plpgsql as $$ begin
    update accounts set n = 0 where false; return new;
  end $$;
  create trigger harmless before insert on seen for each row execute function harmless()`;
const TRIGGER = `
  create function on_account() returns trigger language plpgsql as $$ begin perform enter(new.n); return new; end $$;
  create trigger on_account before insert on accounts for each row execute function on_account()`;

/** The even tasks make `write`, and the odd ones note the setting that they ran with. */
async function runTogether(schema: string, write) {
  const store = await newStore("postgres");
  await store.query(schema);
  const job = task("job", (n: number, run) =>
    run.write("write", n % 2 === 0 ? write(n) : sql`insert into seen (n) values (${n})`),
  );
  await connectClient(store).enqueueMany(
    job,
    times(20, (input) => ({ input })),
  );
  const node = await startNode(store, { tasks: [job] });
  await eventually(async () => expect((await node.counts()).done).toBe(20));
  const seen = await store.query("select tenant, xid from seen");
  return { leaks: seen.filter(({ tenant }) => tenant).length, transactions: new Set(seen.map(({ xid }) => xid)).size };
}

describe.skipIf(!postgresUrl)("a setting that one task's write changes reaches no other's", () => {
  test("through a function that it names, and the others still share a transaction", async () => {
    const write = (n) => sql`insert into accounts values (Enter_Indirectly(${n}))`;
    const { leaks, transactions } = await runTogether(SCHEMA, write);
    expect(leaks).toBe(0);
    expect(transactions).toBeLessThan(10);
  });

  test("through a trigger", async () => {
    const { leaks } = await runTogether(`${SCHEMA}; ${TRIGGER}`, (n) => sql`insert into accounts values (${n})`);
    expect(leaks).toBe(0);
  });
});
