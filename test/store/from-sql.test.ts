import { execFileSync, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { connect, PermanentError, task } from "watchbill";
import { MAX_VALUE_BYTES } from "../../src/base/values.js";
import { MAX_TAGS, MAX_UNREAD_MESSAGES } from "../../src/store/contract.js";
import { connectClient, nodeOnNewStore, startNode, times, untilState } from "../support/nodes.js";
import {
  connectPostgres,
  isBehindPooler,
  newStore,
  onBothStores,
  postgresUrl,
  queryPostgres,
  type TestStore,
} from "../support/stores.js";
import { meteredStore } from "./metered-store.js";

type Call = (name: "enqueue" | "send", values: Record<string, unknown>) => Promise<unknown>;

/** A connection that knows nothing of the library. `call` passes its values by name. */
async function sqlCaller(store: TestStore): Promise<{ run: (text: string) => Promise<unknown>; call: Call }> {
  if (store.kind === "postgres") {
    const client = await connectPostgres(store.location);
    const call: Call = async (name, values) => {
      const named = Object.keys(values).map((key, index) => `${key} => $${index + 1}`);
      const given = Object.entries(values).map(([key, value]) => (key === "delay" ? `${Number(value)} ms` : value));
      return (await client.query(`select watchbill.${name}(${named.join()}) as result`, given)).rows[0].result;
    };
    return { run: (text) => client.query(text), call };
  }
  const database = new Sqlite(store.location);
  onTestFinished(() => void database.close());
  const toSqlite = (value) =>
    Array.isArray(value) ? JSON.stringify(value) : Number.isInteger(value) ? BigInt(value) : value;
  const call: Call = async (name, values) => {
    const columns = Object.keys(values);
    const insert = `insert or replace into watchbill_${name} (${columns.join()}) values (${columns.map(() => "?").join()})`;
    database.prepare(insert).run(Object.values(values).map(toSqlite));
  };
  return { run: async (text) => database.exec(text), call };
}

onBothStores((kind) => {
  test("a trigger enqueues with its transaction, and the task's options apply", async () => {
    const deaths: unknown[] = [];
    const options = { version: 2, key: () => "k", tags: () => ["own"], onDead: ({ input }) => void deaths.push(input) };
    const doomed = task("doomed", options, () => Promise.reject(new PermanentError("no")));
    const { store, node } = await nodeOnNewStore(kind, { tasks: [doomed, task("echo", (input) => input)] });
    const { run, call } = await sqlCaller(store);
    await run("create table orders (id integer)");
    await run(
      kind === "postgres"
        ? `create function ordered() returns trigger language plpgsql as $$
           begin perform watchbill.enqueue('echo', to_jsonb(new), id => 'order:' || new.id); return null; end $$;
           create trigger ordered after insert on orders for each row execute function ordered()`
        : `create trigger ordered after insert on orders begin
           insert into watchbill_enqueue (name, input, id) values ('echo', json_object('id', new.id), 'order:' || new.id); end`,
    );
    await run("begin; insert into orders values (1); rollback; insert into orders values (2)");
    expect([await node.result("order:2"), await node.get("order:1")]).toEqual([{ id: 2 }, undefined]);

    const lookalike = { $wb: "Date", v: [{ $wb: "undefined" }], text: "é😀" };
    const input = JSON.stringify(lookalike);
    for (const [id, text] of [
      ["plain", input],
      ["escaped", input.replaceAll("$", "\\u0024")],
    ]) {
      await call("enqueue", { name: "echo", input: text, id, key: "given" });
      await call("enqueue", { name: "echo", input: "0", id });
      expect(await node.result(id)).toEqual(lookalike);
    }
    await call("enqueue", { name: "doomed", input, id: "d", priority: 7, tags: ["a", "a"] });
    await expect.poll(() => deaths).toEqual([lookalike]);
    expect(await node.get("d")).toMatchObject({ version: 2, key: "k", priority: 7 });

    await call("enqueue", { name: "later", delay: 3_600_000, tags: ["delayed"] });
    await call("enqueue", { name: "later", id: "at", run_at: "2099-01-31T09:00:00.250+01:00" });
    const [delayed] = (await node.list({ name: "later" })).tasks.slice(-1);
    expect(delayed).toMatchObject({ state: "scheduled", input: undefined, tags: ["delayed"] });
    expect(Number(delayed.runAt) - Number(delayed.createdAt)).toBe(3_600_000);
    expect((await node.get("at"))?.runAt).toEqual(new Date("2099-01-31T08:00:00.250Z"));
    await expect.poll(async () => (await node.get("d"))?.tags.toSorted()).toEqual(["a", "own"]);
  });

  test("the library's limits hold, and a refusal changes nothing", async () => {
    const { store, node } = await nodeOnNewStore(kind, { tasks: [task("job", { maxWaiting: 2 }, () => {})] });
    await node.pause("job");
    const { run, call } = await sqlCaller(store);
    const [longest, tags] = [`${"😀".repeat(127)}x`, times(MAX_TAGS, String)];
    const largest = JSON.stringify("x".repeat(MAX_VALUE_BYTES - 2));
    await call("enqueue", { name: "job", id: longest, tags, input: largest });
    expect((await node.get(longest))?.tags).toEqual(tags.toSorted());
    for (const [values, message] of [
      [{ name: "" }, "`name`"],
      [{ name: null }, "`name`"],
      [{ id: `${longest}x` }, "`id`"],
      [{ key: "" }, "`key`"],
      [{ input: "{" }, /json/i],
      [{ input: largest.replace("x", "é") }, "VALUE_TOO_LARGE"],
      [{ input: '{"ids":[9007199254740993]}' }, "would round"],
      [{ priority: -(2 ** 31) }, "`priority`"],
      [{ delay: -1 }, "`delay`"],
      [{ delay: 1, run_at: "2030-01-01T00:00Z" }, "together"],
      [{ run_at: "infinity" }, "`run_at`"],
      [{ run_at: "2030-02-30T00:00Z" }, /run_at|out of range/],
      [{ tags: [...tags, "more"] }, "`tags`"],
      [{ tags: ["a", null] }, "`tags`"],
      [{ name: "other", id: longest }, "ID_CONFLICT"],
    ] as const)
      await expect(call("enqueue", { name: "job", ...values }), Object.keys(values).join()).rejects.toThrow(message);

    const twice =
      kind === "postgres"
        ? "select watchbill.enqueue('job') from generate_series(1, 2)"
        : "insert into watchbill_enqueue (name) values ('job'), ('job')";
    await expect(run(twice)).rejects.toThrow("QUEUE_FULL");
    expect((await node.counts()).waiting).toBe(1);
    await call("enqueue", { name: "job" });
    await call("enqueue", { name: "job", id: longest });
    await expect(call("enqueue", { name: "job" })).rejects.toThrow("QUEUE_FULL");
  });

  test("a message wakes its task, once for each id, and one that cannot arrive is refused", async () => {
    const reader = task("reader", async (_, run) => [await run.receive("a", "note"), await run.receive("b", "note")]);
    const { store, node } = await nodeOnNewStore(kind, { tasks: [reader] });
    const { call } = await sqlCaller(store);
    const send = (values) => call("send", { task_id: "r", name: "note", value: "null", ...values });
    await node.enqueue(reader, undefined, { id: "r" });
    await untilState(node, "r", "suspended");
    const first = { value: '{"$wb":"undefined"}', id: "once" };
    const answers = [await send(first), await send(first), await send({})];
    if (kind === "postgres") expect(answers).toEqual([true, false, true]);
    expect(await node.result("r")).toEqual([{ $wb: "undefined" }, null]);
    await send(first);
    await expect(send({})).rejects.toThrow("TASK_ENDED");
    await expect(send({ task_id: "none" })).rejects.toThrow("NOT_FOUND");
    await expect(send({ value: null })).rejects.toThrow("`value` cannot be NULL");

    await node.enqueue("deaf", undefined, { id: "deaf" });
    await store.query(`
      with recursive numbers (n) as (select 2 union all select n + 1 from numbers where n < ${MAX_UNREAD_MESSAGES})
      insert into watchbill.messages (task, sent_at, name, value) select seq, 0, 'note', '1' from watchbill.tasks, numbers where id = 'deaf'`);
    await send({ task_id: "deaf" });
    await expect(send({ task_id: "deaf" })).rejects.toThrow("MAILBOX_FULL");
  });
});

const hasPython =
  spawnSync("python3", ["-c", "import sqlite3; assert sqlite3.sqlite_version_info >= (3, 38)"]).status === 0;

test.runIf(hasPython)("Python's own SQLite can use the views", async () => {
  const store = await newStore("sqlite");
  const echo = task("echo", async (input, run) => [input, await run.receive("r", "note")]);
  const node = await startNode(store, { tasks: [echo] });
  const program = `
import sqlite3, sys
with sqlite3.connect(sys.argv[1]) as db:
    db.execute("insert into watchbill_enqueue (name, input, id, tags) values ('echo', ?, 17, ?)", ['{"a": 1}', '["t"]'])
    db.execute("insert into watchbill_send (task_id, name, value) values (17, 'note', 2)")`;
  execFileSync("python3", ["-c", program, store.location]);
  expect(await node.result("17")).toEqual([{ a: 1 }, 2]);
});

test.skipIf(!postgresUrl)(
  "a role needs only to execute the functions, in any schema and with any search path",
  async () => {
    const role = `caller_${randomUUID().slice(0, 8)}`;
    await queryPostgres(postgresUrl, `create role ${role}`);
    onTestFinished(() => queryPostgres(postgresUrl, `drop role ${role}`).then(() => {}));
    const store = await newStore("postgres");
    const client = connect({ store: { url: store.location, schema: "jobs" } });
    onTestFinished(() => client.stop());
    await client.counts();
    await store.query(`
    grant usage on schema jobs to ${role};
    create function public.to_hex(bigint) returns text language sql as 'select ''hijacked''';`);
    const asRole = (text) =>
      store.query(`begin; set local role ${role}; set local search_path = public, pg_catalog; ${text}; commit`);
    await expect(asRole("select jobs.enqueue('job')")).rejects.toThrow("permission denied for function enqueue");
    await store.query(`grant execute on function jobs.enqueue, jobs.send to ${role}`);
    await asRole("select jobs.send(jobs.enqueue('job', '1', key => 'k', tags => '{t}'), 'note', '2')");
    await expect(asRole("select from jobs.tasks")).rejects.toThrow("permission denied for table tasks");
    expect((await client.list()).tasks).toMatchObject([
      { id: expect.stringMatching(/^[0-9a-f]+$/), key: "k", tags: ["t"] },
    ]);
  },
);

test.skipIf(!postgresUrl)(
  "a call's hints are published after its commit, by a node and not by the caller",
  async () => {
    const { store, place, count } = await meteredStore("postgres");
    const hints: unknown[] = [];
    store.hints.on((hint) => hints.push(hint));
    const caller = await connectPostgres(place.location);
    const notifications: unknown[] = [];
    if (!isBehindPooler) await caller.on("notification", (each) => notifications.push(each)).query("listen watchbill");
    await caller.query("begin; select watchbill.enqueue('job'), watchbill.enqueue('job', delay => '1h')");
    await store.relaySqlHints();
    expect(hints).toEqual([]);
    await caller.query("commit");
    await store.relaySqlHints();
    expect([hints, notifications]).toEqual([[{ kind: "work", name: "job", from: 1 }, { kind: "changed" }], []]);

    await caller.query("select watchbill.enqueue('job')");
    await startNode(place, { tasks: [task("other", () => {})] });
    await expect.poll(() => count("sql_hints")).toBe(0);
    expect((await connectClient(place).counts()).waiting).toBe(2);
  },
);

test("SQLite: the application's triggers may be made before the store is", async () => {
  const store = await newStore("sqlite");
  await store.query("create table orders (id text)");
  await store.query(`create trigger on_order after insert on orders begin
    insert into watchbill_enqueue (name, id) values ('ship', new.id);
    insert into watchbill_send (task_id, name, value) values (new.id, 'paid', 'true');
  end`);
  const client = connectClient(store);
  expect(await client.get("17")).toBeUndefined();
  await store.query("insert into orders values ('17')");
  expect(await client.get("17")).toMatchObject({ name: "ship", state: "waiting" });
});
