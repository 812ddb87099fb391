import { expect, onTestFinished, test, vi } from "vitest";
import { Monitor } from "../../dist/monitoring/monitor.js";
import { serve } from "../../dist/http/server.js";
import { openClient } from "../../dist/node/connect.js";
import { SimulatedClock } from "../../src/base/simulated-clock.js";
import { QueueStatistics } from "../../src/monitoring/statistics/queue-statistics.js";
import { ChartHistory } from "../../src/monitoring/statistics/chart-history.js";
import { listTasks } from "../../src/store/admin/list.js";
import { countTasks, readQueueActivity, readTaskNames } from "../../src/store/monitoring/statistics.js";
import { TASK_STATES } from "../../src/store/contract.js";
import { one } from "../../src/store/sql/operation.js";
import { literal, q } from "../../src/store/sql/query.js";
import { openStore } from "../support/open-store.js";
import { connectPostgres, onBothStores, postgresUrl, type TestStore } from "../support/stores.js";
import { allPages, apiOf, fill, migrated } from "./helpers.js";

onBothStores((kind) => {
  test("paging through any filter gives each of its tasks once, in the stated order", async () => {
    const { store, api } = await migrated(kind);
    const state = `case n % 7 ${TASK_STATES.map((name, index) => `when ${index} then '${name}'`).join(" ")} end`;
    await fill(store, 840, {
      name: "'name' || n % 2",
      state,
      rank: "n % 3 - 1",
      key: "case when n % 5 = 0 then 'k' end",
    });
    const rows = await store.query("select id, name, state, key from watchbill.tasks order by seq");

    for (const state of [undefined, ...TASK_STATES]) {
      for (const filter of [
        { state },
        { state, name: "name1" },
        { state, key: "k" },
        { state, name: "name0", key: "k" },
      ]) {
        const wanted = rows.filter((row) =>
          Object.entries(filter).every(([field, value]) => row[field] === (value ?? row[field])),
        );
        expect((await allPages(api, filter)).sort(), JSON.stringify(filter)).toEqual(
          wanted.map(({ id }) => id as string).sort(),
        );
      }
    }
    for (const [state, order] of [
      ["waiting", "rank, seq"],
      ["done", "ended_at desc, seq desc"],
      ["dead", "ended_at desc, seq desc"],
    ]) {
      const inOrder = await store.query(`select id from watchbill.tasks where state = '${state}' order by ${order}`);
      expect(await allPages(api, { state })).toEqual(inOrder.map(({ id }) => id));
    }
  });

  test("the client lists newest first under any filter, whether its tasks are common or rare", async () => {
    const { store, client } = await migrated(kind);
    const mixed = `case n % 7 ${TASK_STATES.map((name, index) => `when ${index} then '${name}'`).join(" ")} end`;
    await fill(store, 900, {
      name: "case when n <= 20 or n = 880 then 'rare' else 'job' end",
      state: `case when n <= 140 then ${mixed} when n % 150 = 0 then 'waiting' else 'done' end`,
      rank: "n % 3 - 1",
      key: "case when n % 2 = 0 then 'k' end",
    });
    const rows = await store.query("select id, name, state, key from watchbill.tasks order by seq desc");

    for (const state of [undefined, ...TASK_STATES]) {
      for (const filter of [
        { state },
        { state, name: "rare" },
        { state, key: "k" },
        { state, name: "rare", key: "k" },
      ]) {
        const wanted = rows.filter((row) =>
          Object.entries(filter).every(([field, value]) => row[field] === (value ?? row[field])),
        );
        const limit = wanted.length > 100 ? 200 : 6;
        for (let from = 0, cursor; from === 0 || cursor; from += limit) {
          const page = await client.list({ ...filter, limit, cursor });
          expect(page.tasks.map(({ id }) => id)).toEqual(wanted.slice(from, from + limit).map(({ id }) => id));
          cursor = page.cursor;
          expect(cursor !== undefined).toBe(from + limit < wanted.length);
        }
      }
    }
  });

  test("reads load only the values that they show", async () => {
    const { store, client, api } = await migrated(kind);
    await fill(store, 1, {});
    const long = JSON.stringify("x".repeat(20_000));
    await store.query(`update watchbill.tasks set input = '${long}', progress = '${long}', error = '{"name":"E"}'`);
    await store.query(`
      insert into watchbill.steps (task, name, kind, status, failures, position, fence, node, at, value) values
        (1, 'long', 'step', 'done', 0, 0, 1, 'n', 2, '${long}'), (1, 'short', 'step', 'done', 0, 1, 1, 'n', 3, '[1]'),
        (1, 'bad', 'step', 'failed', 1, 2, 1, 'n', 4, '{"message":${long}}')`);
    const { store: reads } = openStore(store.location);
    const lengths = async (preview?: number) =>
      (await reads.readTask("t1", preview))?.steps.map((s) => s.value?.length);

    expect(await lengths()).toEqual([undefined, undefined, 20_014]);
    expect(await lengths(100)).toEqual([100, 3, 20_014]);
    expect((await client.get("t1"))?.history.at(-1)?.error?.message).toHaveLength(20_000);
    expect((await api.get("task", { id: "t1" })).steps.items.slice(0, 2)).toMatchObject([
      { result: { text: `${long.slice(0, 299)}…`, isCut: true } },
      { result: { text: "[ 1 ]", isCut: false } },
    ]);
    expect((await api.get("step-value", { id: "t1", step: "long" })).text).toHaveLength(20_002);
    const { tasks } = await reads.listTasks({ order: "index", limit: 1, after: undefined, values: ["error"] });
    expect(tasks).toMatchObject([{ input: null, progress: null, error: '{"name":"E"}' }]);
  });

  test("a search within a huge key reads a bounded number of rows, and continues from its cursor", async () => {
    const { store, client, api } = await migrated(kind);
    await fill(store, 5050, { key: "'k'", state: "case when n = 7 then 'dead' else 'done' end" });
    expect(await api.get("tasks", { key: "k", state: "dead" })).toMatchObject({
      tasks: [],
      cursor: expect.any(String),
    });
    expect(await allPages(api, { key: "k", state: "dead" })).toEqual(["t7"]);

    // The page asks for an empty piece only once, so that answer must not come from the cache.
    expect(await allPages(api, { key: "k", name: "rare" })).toEqual([]);
    await client.enqueue("rare", undefined, { id: "newest", key: "k" });
    expect(await allPages(api, { key: "k", name: "rare" })).toEqual(["newest"]);
  });

  test("a bulk action changes the tasks that were selected and are still in their state, and no others", async () => {
    const { store, client, api } = await migrated(kind);
    await fill(store, 300, { name: "case when n <= 200 then 'a' else 'b' end" });
    const { seqs, nonce, cursor } = await api.get("select", { state: "waiting", name: "a" });
    expect([seqs.length, cursor]).toEqual([200, undefined]);
    await client.enqueue("a", undefined, { id: "later" });
    await client.reschedule("t1", { delay: "1h" });

    expect(await api.post("cancel-many", { state: "waiting", nonce }, seqs.join())).toMatchObject({ changed: 199 });
    expect(await client.counts()).toMatchObject({ waiting: 101, scheduled: 1, cancelled: 199 });
    expect(await api.post("delete-many", { state: "cancelled", nonce: 1 }, seqs.join())).toMatchObject({
      changed: 199,
    });
    expect(await api.post("cancel-many", { state: "waiting", nonce })).toMatchObject({ status: 400 });
  });

  test("large counts are capped at first, then exact, and are repeated only as their size allows", async () => {
    const { store } = await migrated(kind);
    await fill(store, 6005, { name: "case when n <= 5 then 'small' else 'large' end" });
    const { store: real } = openStore(store.location);
    const deepCount = vi.fn(real.countTasks);
    const countTasks = (request) => (request.states ? deepCount : real.countTasks)(request);
    const clock = new SimulatedClock();
    const statistics = new QueueStatistics({ store: { ...real, countTasks }, clock } as never);
    const read = async (afterMs: number) => {
      await clock.advance(afterMs);
      const { queues } = await statistics.read();
      await clock.advance(1);
      await deepCount.mock.results.at(-1)?.value;
      return queues.map(({ name, counts, capped }) => `${name} ${counts.waiting}${capped.length > 0 ? "+" : ""}`);
    };
    // As if it had counted a million, which at 50,000 a second is 20 s of its budget.
    deepCount.mockResolvedValueOnce([{ name: "large", state: "waiting", tasks: 999_999, oldestDueAt: null }]);
    expect(await read(0)).toEqual(["large 1000+", "small 5"]);
    for (let seconds = 2; seconds <= 16; seconds += 2) expect(await read(2000)).toEqual(["large 999999", "small 5"]);
    expect(deepCount).toHaveBeenCalledTimes(1);
    await read(4000);
    expect(await read(2000)).toEqual(["large 6000", "small 5"]);
  });

  test("the oldest wait is found behind a retried task and at a starved priority", async () => {
    const { store, api } = await migrated(kind);
    await fill(store, 400, {
      name: "case when n <= 3 then 'retried' else 'starved' end",
      rank: "case when n = 400 then 5 else 0 end",
    });
    await store.query(
      `update watchbill.tasks set run_at = ${Date.now()} - case when id in ('t2', 't400') then 3600000 else 0 end`,
    );
    expect((await api.get("summary")).queues.map(({ oldestWaitMs }) => Math.round(oldestWaitMs / 3_600_000))).toEqual([
      1, 1,
    ]);
  });

  test("tuples are listed by space and by pattern, and values are cut to size", async () => {
    const { client, api } = await migrated(kind);
    for (const tuple of [
      ["paid", 1],
      ["paid", 2n],
      ["sent", "x".repeat(20_000)],
    ])
      await client.space("orders").write(tuple);
    await client.space("orders").tryTake(["paid", 1]);
    await client.enqueue("job", { big: "y".repeat(900_000) }, { id: "../a b?#" });

    expect(await api.get("spaces")).toMatchObject({ spaces: [{ name: "orders", tuples: 3, loans: 1, capped: [] }] });
    const { seq, value } = (await api.get("tuples", { space: "orders" })).tuples.at(-1);
    expect(value).toEqual({ text: "(20011 bytes)", isCut: true });
    expect((await api.get("tuple", { seq })).text).toContain("x".repeat(20_000));
    for (const pattern of ['["paid", "*"]', '["paid", *]', `'["paid", ANY]'`]) {
      expect((await api.get("tuples", { space: "orders", pattern })).tuples).toMatchObject([
        { value: { text: "[ 'paid', 1 ]" }, isOnLoan: true },
        { value: { text: "[ 'paid', 2n ]" }, isOnLoan: false },
      ]);
    }
    const view = await api.get("task", { id: "../a b?#" });
    expect(view).toMatchObject({ state: "waiting", blockedBy: "unserved" });
    expect(JSON.stringify(view).length).toBeLessThan(60_000);
    expect((await api.get("value", { id: "../a b?#", field: "input" })).text).toContain("y".repeat(900_000));
  });
});

/** Tells by how much an operation raises one of PostgreSQL's counters for the transaction. */
function meterOf(store: TestStore, counter: string) {
  const { database } = openStore(store.location);
  const reading = q<{ count: number }>`select ${literal(counter)} as count`;
  function* metered(operation) {
    const before = yield* one(reading);
    for (let step = operation.next(); !step.done; ) step = operation.next(yield { ...step.value, commits: false });
    return (yield* one(reading)).count - before.count;
  }
  return (operation) => database.run(() => metered(operation), { pool: "client", access: "read" });
}

test.skipIf(!postgresUrl)("no list or count scans the table, even for tasks that are rare and old", async () => {
  const { store } = await migrated("postgres");
  // The planner expects a key that a third of all tasks have to turn up at once.
  await fill(store, 30_000, {
    name: "case when n <= 3 then 'rare' else 'job' end",
    state: "case when n <= 5000 then 'dead' when n <= 10000 then 'done' else 'waiting' end",
    key: "case when n <= 10000 then 'k' end",
  });
  await store.query("analyze");
  const measure = meterOf(
    store,
    "(select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class where relname like 'tasks%')",
  );

  for (const filter of [
    {},
    { key: "k" },
    { name: "rare" },
    { name: "job" },
    ...TASK_STATES.map((state) => ({ state })),
  ]) {
    const rows = await measure(listTasks({ ...filter, order: "index", limit: 50, values: [] } as never));
    expect(rows, JSON.stringify(filter)).toBeLessThan(3000);
  }
  for (const filter of [
    {},
    { name: "rare" },
    { name: "job" },
    { name: "rare", key: "k" },
    { name: "rare", state: "done" },
    { name: "rare", unfinished: true },
    { key: "k", state: "cancelled" },
    ...TASK_STATES.filter((state) => state !== "done").map((state) => ({ state })),
  ]) {
    const rows = await measure(listTasks({ ...filter, order: "newest", limit: 50, values: [] } as never));
    expect(rows, JSON.stringify(filter)).toBeLessThan(1500);
  }
  const names = ["job", "rare"];
  expect(await measure(countTasks({ names, cap: 1000 }))).toSatisfy((rows) => rows > 3000 && rows < 3100);
  expect(await measure(readQueueActivity(names, { after: 0, until: 3000, cap: 100 }))).toBeLessThan(900);
  expect(await measure(readTaskNames())).toBeLessThan(20);
});

test.skipIf(!postgresUrl)(
  "a statistics refresh passes only once over the index entries that a drain has left behind",
  async () => {
    const { store } = await migrated("postgres");
    await store.query("alter table watchbill.tasks set (autovacuum_enabled = off)");
    await fill(store, 60_000, {});
    // A scan fetches a page again to mark its entries dead, and a transaction in any database can put that off until a
    // later scan. Under an old snapshot no scan may mark them, so each page counts once for each pass.
    const oldSnapshot = await connectPostgres(store.location);
    await oldSnapshot.query("begin isolation level repeatable read; select 1");
    await store.query("delete from watchbill.tasks where seq <= 58000");
    const blocksReadBy = meterOf(store, "pg_stat_get_xact_blocks_fetched('watchbill.tasks_ready'::regclass)");
    const onePass = await blocksReadBy(countTasks({ names: ["job"], states: ["waiting"], cap: 1_000_000 }));
    const blocks =
      (await blocksReadBy(readTaskNames())) +
      (await blocksReadBy(countTasks({ names: ["job"], cap: 1000 }))) +
      (await blocksReadBy(readQueueActivity(["job"], { after: 0, until: 0, cap: 100 })));
    expect(blocks).toBeLessThan(1.5 * onePass);
  },
);

/** A server on a clock that stands still, with a list of what it has asked of the store. */
async function watchedServer(store: TestStore) {
  const asked: string[] = [];
  const calls = Object.entries(openStore(store.location).store).map(([name, call]) => [
    name,
    typeof call === "function"
      ? (...args) => (asked.push(name === "countTasks" ? `count to ${args[0].cap}` : name), call(...(args as [])))
      : call,
  ]);
  const clock = new SimulatedClock(Date.now());
  const monitor = new Monitor({ store: Object.fromEntries(calls), clock } as never);
  const served = { monitor, gossipMembers: () => [], metrics: async () => [] };
  const server = await serve(served as never, { host: "127.0.0.1", port: 0, token: false });
  onTestFinished(() => server.stop());
  return { asked, clock, monitor, get: async (path) => expect((await fetch(server.url + path)).status).toBe(200) };
}

test("ten tabs and their scrapes ask the store what one tab asks, and never for an exact count", async () => {
  const { store } = await migrated("sqlite");
  await fill(store, 3000, { state: "'done'" });
  const { asked, clock, get } = await watchedServer(store);
  const paths = ["/api/summary", "/api/charts", "/api/tasks", "/api/fleet", "/api/spaces", "/metrics"];
  const tab = () => Promise.all(paths.map(get));
  await tab();
  await clock.advance(1);
  const byOne = [...asked];
  for (let round = 0; round < 3; round++) await Promise.all(Array.from({ length: 10 }, tab));
  expect(asked).toEqual(byOne);
  expect(asked.filter((name) => name.startsWith("count"))).toEqual(["count to 1000", "count to 1000000"]);
});

test("finished tasks are counted only while somebody wants the figure", async () => {
  const { store } = await migrated("sqlite");
  await fill(store, 3000, { state: "'done'" });
  const { asked, clock, monitor, get } = await watchedServer(store);
  await monitor.statistics.read();
  await clock.advance(2000);
  expect(asked).not.toContain("count to 1000000");
  await get("/metrics");
  await clock.advance(2000);
  expect((await monitor.statistics.read()).queues).toMatchObject([{ counts: { done: 3000 }, capped: [] }]);
});

test("a store that gives no answer is reported by a deadline, and is not asked again until it answers", async () => {
  const { store } = await migrated("sqlite");
  const { client, access } = openClient({ store: store.location });
  const hanging = vi.spyOn(access.store, "listTasks").mockReturnValue(new Promise(() => {}));
  const api = apiOf(client);
  const answers = await Promise.all(TASK_STATES.map((state) => api.get("tasks", { state })));
  for (const answer of answers)
    expect(answer).toMatchObject({ status: 503, message: expect.stringContaining("within 3 s") });
  expect(hanging).toHaveBeenCalledTimes(1);
  await client.stop();
});

test.each([
  ["tasks", { state: "done' or 1=1 --" }, /`state` cannot be/],
  ["tasks", { cursor: "nonsense.1.1" }, /`cursor` cannot be/],
  ["tasks", { name: "a\0" }, /`name` cannot be/],
  ["tasks", { since: "yesterday" }, /`since` cannot be/],
  ["tasks", { group: "g" }, /`state` cannot be/],
  ["history", { span: "1y" }, /`span` cannot be/],
  ["task", {}, /`id` cannot be/],
  ["charts", { span: "soon" }, /`span` cannot be/],
  ["tuples", { space: "s", pattern: "{" }, /`pattern` cannot be/],
  ["tuples", { space: "s", pattern: "[]" }, /`pattern` cannot be/],
])("%s refuses %o", async (path, params, message) => {
  const { api } = await migrated("sqlite");
  expect(await api.get(path, params)).toMatchObject({ status: 400, message: expect.stringMatching(message) });
});

test("the history keeps an hour in few samples, charts the busiest names, and leaves a gap where nobody counted", () => {
  const history = new ChartHistory();
  const queues = Array.from({ length: 20 }, (_, n) => ({
    name: `name${n + 10}`,
    counts: { waiting: 1 },
    capped: [],
    donePerSecond: n,
    oldestWaitMs: n,
  }));
  const add = (at: number) => history.add({ at, queues, fleet: { evictions: [] } } as never);
  for (let at = 0; at <= 7_200_000; at += 2000) add(at);
  add(7_400_000);
  const { times, series } = history.chart(3_600_000, undefined);
  expect(times.length).toBeLessThan(500);
  expect(times[0]).toBeCloseTo(3_800_000, -5);
  expect(series.map(({ name }) => name)).toEqual([
    "name23",
    "name24",
    "name25",
    "name26",
    "name27",
    "name28",
    "name29",
    null,
  ]);
  expect(series.at(-1)!.backlog.slice(-3)).toEqual([13, null, 13]);
  expect(series.at(-1)!.oldestWaitMs.at(-1)).toBe(12);
});
