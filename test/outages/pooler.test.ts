import pg from "pg";
import { afterAll, beforeAll, describe, test } from "vitest";
import { singleton, task } from "watchbill";
import { aborted, connectClient, gate, startNode } from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { newStore, postgresUrl } from "../support/stores.js";
import { startWorker } from "../support/workers.js";
import { startPayments } from "./payments.js";
import { pgbouncerPath, startPgBouncer } from "./pgbouncer.mjs";
import { refusalOf } from "./refusal.js";

const canRun = process.env.CI === "true" || (postgresUrl && pgbouncerPath);

describe.skipIf(!canRun).concurrent("through PgBouncer in transaction mode", () => {
  let pooler;
  beforeAll(async () => void (pooler = await startPgBouncer(postgresUrl)));
  afterAll(() => pooler?.stop());

  async function pooledStore(onTestFinished) {
    const store = await newStore("postgres", onTestFinished);
    return { ...store, location: pooler.through(store.location), direct: store.location };
  }

  test("nodes migrate together and work without notifications, and leave nothing on its connections", async (context) => {
    const store = await pooledStore(context.onTestFinished);
    const payments = await startPayments(store, context, { gossip: false });
    await payments.audit();
    await Promise.all(payments.nodes.map((node) => node.stop()));
    // Open transactions make the pooler give each of these another of its server connections.
    const borrowers = Array.from({ length: 8 }, () => new pg.Client(store.location));
    for (const borrower of borrowers) {
      await borrower.connect();
      await borrower.query("begin");
      const { rows } = await borrower.query(`
        select name from pg_prepared_statements union all select pg_listening_channels()
        union all select name from pg_settings
          where source = 'session' and name not in ('application_name', 'client_encoding')
        union all select locktype from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()`);
      context.expect(rows).toEqual([]);
    }
    await Promise.all(borrowers.map((borrower) => borrower.end()));
  });

  test("a cancel reaches the handler, and a singleton moves, by polling alone", async ({ expect, onTestFinished }) => {
    const store = await pooledStore(onTestFinished);
    const [started, stopped] = [gate(), gate()];
    const endless = task("endless", async (_, run) => {
      started.open();
      stopped.open(await aborted(run.signal));
    });
    const holders: unknown[] = [];
    const post = singleton("post", ({ signal, context }) => holders.push(context) && aborted(signal));
    const options = { tasks: [endless], singletons: [post], gossip: false };
    const first = await startNode(store, { ...options, context: "first" }, onTestFinished);
    await expect.poll(() => holders[0]).toBe("first");
    await startNode(store, { ...options, context: "second" }, onTestFinished);

    const client = connectClient(store, onTestFinished);
    const { id } = await client.enqueue(endless);
    await started.opened;
    await client.cancel(id);
    expect(await stopped.opened).toMatchObject({ code: "CANCELLED" });
    await first.stop();
    await expect.poll(() => holders.at(-1)).toBe("second");
  });

  test("a node detects the pooler, and with directStore its heartbeats and LISTEN bypass it", async (context) => {
    const { expect, onTestFinished } = context;
    const store = await pooledStore(onTestFinished);
    const pooled = await startNode(store, {}, onTestFinished);
    const direct = await startNode(store, { directStore: store.direct }, onTestFinished);
    expect(await store.query("select id, pooled from watchbill.nodes order by pooled")).toEqual([
      { id: direct.id, pooled: 0 },
      { id: pooled.id, pooled: 1 },
    ]);
    const listening = `select n.id from pg_stat_activity a join watchbill.nodes n on n.tag = a.application_name
      where a.query like 'listen %'`;
    await expect.poll(() => store.query(listening)).toEqual([{ id: direct.id }]);
  });

  test("with directStore, a killed node on another machine is seen to be gone, though the pooler keeps its name", async (context) => {
    const { expect, onTestFinished } = context;
    const store = await pooledStore(onTestFinished);
    const holder = await startWorker(store, onTestFinished, { directStore: store.direct });
    await store.query("update watchbill.nodes set machine = 'another'");
    // A connection with the node's name, which stands for one that the pooler has not yet lent to anyone else.
    const [{ tag }] = await store.query("select tag from watchbill.nodes");
    const leftOver = new pg.Client({ connectionString: store.direct, application_name: tag });
    await leftOver.connect();
    onTestFinished(() => leftOver.end());
    const standby = await startWorker(store, onTestFinished, { directStore: store.direct });
    await standby.until(`${holder.id} alive`);
    holder.kill();
    expect(await standby.until("takeover")).toMatchObject({ node: holder.id, grounds: "gone" });
  });

  test("a role or a database that does not exist is refused, not waited for", async ({ expect }) => {
    const url = pooler.through(postgresUrl);
    for (const wrong of [{ username: "nobody" }, { pathname: "/no_such_database" }]) {
      const store = Object.assign(new URL(url), wrong).href;
      await expect.poll(() => refusalOf(store)).toMatchObject({ code: "STORE_REFUSED" });
    }
  });
});

test.skipIf(!canRun)("through PgBouncer in session mode, a node listens", async ({ expect, onTestFinished }) => {
  const store = await newStore("postgres", onTestFinished);
  const pooler = await startPgBouncer(postgresUrl, "session");
  onTestFinished(() => pooler.stop());
  const hints: unknown[] = [];
  const listener = openStore(pooler.through(store.location), "listener").store;
  listener.hints.on((hint) => hints.push(hint));
  listener.listen();
  await expect.poll(() => hints).toEqual([{ kind: "changed" }]);
  await connectClient(store, onTestFinished).enqueue("job");
  await expect.poll(() => hints).toContainEqual(expect.objectContaining({ kind: "work", name: "job" }));
});
