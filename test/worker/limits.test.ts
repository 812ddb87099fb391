import { expect, test } from "vitest";
import { PermanentError, RetryAfterError, task } from "watchbill";
import { degradation } from "watchbill/resilience";
import { claimLimited } from "../../src/store/limits/limited-claim.js";
import { asOneTransaction, one } from "../../src/store/sql/operation.js";
import { q } from "../../src/store/sql/query.js";
import { connectClient, gate, nodeOnNewStore, startNode, times, untilState } from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { newStore, onBothStores, postgresUrl } from "../support/stores.js";

const key = (input: string) => input[0];
const items = (...inputs) => inputs.map((input) => ({ input, id: input }));

onBothStores((kind) => {
  test("`concurrency` holds across nodes, and says why the rest wait", async () => {
    const finish = gate();
    const limited = task("limited", { concurrency: 2 }, () => finish.opened as Promise<void>);
    const { node, store } = await nodeOnNewStore(kind, { tasks: [limited], slots: 1 });
    await startNode(store, { tasks: [limited] });
    await node.enqueueMany(limited, items("a", "b", "c", "d"));
    await expect.poll(async () => (await node.get("d"))?.blockedBy).toBe("concurrency");
    expect(await node.counts()).toMatchObject({ running: 2, waiting: 2 });
    finish.open();
    await expect.poll(async () => (await node.counts()).done).toBe(4);
  });

  test("a limit of one keeps a key's order through retries, also for tasks that were enqueued by name", async () => {
    const order: string[] = [];
    const ordered = task(
      "ordered",
      { key, concurrencyPerKey: 1, backoff: { initial: 100, jitter: 0 } },
      (input, run) => {
        order.push(input);
        if (input === "a1" && run.attempt < 3) throw new Error("not yet");
      },
    );
    const store = await newStore(kind);
    const client = connectClient(store);
    await client.enqueueMany("ordered", items("a1", "a2", "b1"));
    await client.enqueueMany(ordered, [...items("a3", "b2"), { input: "a4", id: "a4", priority: 9 }]);
    await Promise.all([1, 2].map(() => startNode(store, { tasks: [ordered] })));
    await client.result("a4");
    expect(order.filter((input) => key(input) === "a")).toEqual(["a1", "a1", "a1", "a2", "a3", "a4"]);
    expect(order.indexOf("b2")).toBeLessThan(order.indexOf("a2"));
  });

  test("a task that has no key yet holds back only later ones, and only a node that can run it keys it", async () => {
    const [older, newer] = [1, 2].map((version) => task("job", { version, key }, () => {}));
    const store = await newStore(kind);
    const client = connectClient(store);
    await client.enqueueMany(older, items("a1"));
    await client.enqueueMany(task("job", { version: 2 }), items("b1"));
    await client.enqueueMany(older, items("b2"));
    await startNode(store, { tasks: [older] });
    await client.result("a1");
    expect((await client.list({ state: "waiting" })).tasks).toMatchObject([{ id: "b2" }, { id: "b1", key: undefined }]);
    await startNode(store, { tasks: [newer] });
    await client.result("b2");
    expect((await client.get("b1"))?.key).toBe("b");
  });

  test("keys take turns, so a backlog starves nobody", async () => {
    const order: string[] = [];
    const shared = task("shared", { key }, (input) => void order.push(key(input)));
    const store = await newStore(kind);
    await connectClient(store).enqueueMany(
      shared,
      ["a", "b", "c"].flatMap((tenant) => Array.from({ length: tenant === "a" ? 200 : 3 }, () => ({ input: tenant }))),
    );
    await startNode(store, { tasks: [shared], slots: 1 });
    await expect.poll(() => order.length).toBeGreaterThanOrEqual(10);
    expect(order.slice(0, 10).join("")).toBe("abcabcabca");
    // One slot shows the order, but would take thousands of round trips to finish.
    await startNode(store, { tasks: [shared] });
    await expect.poll(() => order.length).toBe(206);
  });

  test("tasks that cannot run hold up no other key, and leave no key queue open", async () => {
    const busy = gate();
    const shared = task("shared", { key, concurrencyPerKey: 1 }, (input) =>
      input === "a" ? (busy.opened as Promise<void>) : undefined,
    );
    const { node, store } = await nodeOnNewStore(kind, { tasks: [shared] });
    await node.enqueueMany(
      shared,
      times(6000, (index) => (index % 2 ? { input: "a" } : { input: String.fromCharCode(200 + index), delay: "1d" })),
    );
    await node.result((await node.enqueue(shared, "b")).id);
    // Claims look only at open key queues, and none is left.
    await expect
      .poll(() => store.query("select key from watchbill.key_queues union all select key from watchbill.dirty_keys"))
      .toEqual([]);
    expect(await node.counts()).toMatchObject({ running: 1, waiting: 2999, scheduled: 3000 });
  });

  test("no window of a throttle gets more than its share", async () => {
    const rate = { per: 200 };
    const throttled = task(
      "throttled",
      { key, throttle: { max: 6, ...rate }, throttlePerKey: { max: 4, ...rate } },
      () => {},
    );
    const { node, store } = await nodeOnNewStore(kind, { tasks: [throttled] });
    await startNode(store, { tasks: [throttled] });
    await node.enqueueMany(
      throttled,
      times(24, (index) => ({ input: index < 16 ? "a" : "b" })),
    );
    await expect.poll(async () => (await node.counts()).done).toBe(24);
    const { tasks } = await node.list();
    const busiestWindow = (some) =>
      Math.max(
        ...some.map(
          (first) =>
            some.filter(({ startedAt }) => startedAt >= first.startedAt && startedAt - first.startedAt < 150).length,
        ),
      );
    expect(busiestWindow(tasks)).toBeLessThanOrEqual(6);
    expect(busiestWindow(tasks.filter((one) => one.key === "a"))).toBeLessThanOrEqual(4);
  });

  test("RetryAfterError spends no retry, and holds back its key alone", async () => {
    const polite = task("polite", { key, retries: 0 }, (input, run) =>
      run.step("call", () => {
        if (input === "a1" && run.attempt < 3)
          throw new RetryAfterError(run.attempt === 1 ? 1 : new Date(Date.now() + 3_600_000));
      }),
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [polite] });
    await node.enqueueMany(polite, items("a1"));
    await expect
      .poll(() => node.get("a1"))
      .toMatchObject({ state: "scheduled", attempts: 2, blockedBy: "retry-after" });
    await node.enqueueMany(polite, items("a2", "b1"));
    await node.result("b1");
    expect(await node.get("a2")).toMatchObject({ state: "waiting", blockedBy: "retry-after" });
    await node.resume(polite, { key: "a" });
    await node.result("a2");
  });

  test("a pause by name or by key outlasts the nodes", async () => {
    const [plain, keyed] = [task("plain", () => {}), task("keyed", { key }, () => {})];
    const store = await newStore(kind);
    const client = connectClient(store);
    await Promise.all([client.pause(plain), client.pause("keyed", { key: "a" })]);
    await Promise.all([client.enqueueMany(plain, items("p")), client.enqueueMany(keyed, items("a1", "b1"))]);
    await startNode(store, { tasks: [plain, keyed] });
    await client.result("b1");
    expect([(await client.get("p"))?.blockedBy, (await client.get("a1"))?.blockedBy]).toEqual(["paused", "key-paused"]);
    await Promise.all([client.resume(plain), client.resume(keyed, { key: "a" })]);
    await Promise.all([client.result("p"), client.result("a1")]);
  });

  test("an older node leaves a newer version unclaimed", async () => {
    const [older, newer] = [1, 2].map((version) => task("versioned", { version }, (_, run) => [version, run.version]));
    const { node, store } = await nodeOnNewStore(kind, { tasks: [older] });
    await node.enqueue(newer, 0, { id: "new" });
    expect(await node.result((await node.enqueue(older)).id)).toEqual([1, 1]);
    expect(await node.get("new")).toMatchObject({ state: "waiting", blockedBy: "version" });
    await node.enqueue(older, 0, { id: "old", delay: 1000 });
    await node.stop();
    const upgraded = await startNode(store, { tasks: [newer] });
    expect([await upgraded.result("new"), ((await upgraded.result("old")) as number[])[1]]).toEqual([[2, 2], 1]);
  });

  test("tasks keep running after the code has dropped their key", async () => {
    const store = await newStore(kind);
    await connectClient(store).enqueueMany(task("job", { key }), items("a1"));
    expect(await (await startNode(store, { tasks: [task("job", () => "ran")] })).result("a1")).toBe("ran");
  });

  test("bulk cancel and retry follow their filter, pages cover everything once, and `onDead` hears of each death", async () => {
    const mourned: string[] = [];
    let isMended = false;
    const fragile = task(
      "fragile",
      { key, onDead: ({ id, input, error }) => mourned.push(`${id} ${input} ${error.message}`) },
      () => {
        if (!isMended) throw new PermanentError("broken");
      },
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [fragile] });
    await node.enqueueMany(
      "unserved",
      times(2500, (input) => ({ input })),
    );
    await node.enqueueMany(fragile, items("a1", "a2", "b1"));
    await expect.poll(() => mourned.toSorted()).toEqual(["a1 a1 broken", "a2 a2 broken", "b1 b1 broken"]);
    isMended = true;
    expect(await node.retryMany({ name: fragile, key: "a" })).toBe(2);
    expect((await node.counts({ name: "unserved" })).oldestDueAt).toBeInstanceOf(Date);
    expect(await node.cancelMany({ name: "unserved" })).toBe(2500);
    await expect.poll(() => node.counts({ name: fragile })).toMatchObject({ done: 2, dead: 1, oldestDueAt: undefined });
    const inputs: unknown[] = [];
    let cursor;
    do {
      const page = await node.list({ state: "cancelled", limit: 625, cursor });
      inputs.push(...page.tasks.map(({ input }) => input));
      cursor = page.cursor;
    } while (cursor);
    expect(inputs).toEqual(times(2500, (index) => 2499 - index));
  });

  test("a degraded node sheds what is marked, and in maintenance claims and writes nothing", async () => {
    const level = degradation({ level: "partial" });
    const [vital, optional] = [task("vital", () => {}), task("optional", { shedAt: "partial" }, () => {})];
    const { node, store } = await nodeOnNewStore(kind, { tasks: [vital, optional], degradation: level });
    await node.enqueueMany(optional, items("shed"));
    await node.result((await node.enqueue(vital)).id);
    expect((await node.get("shed"))?.state).toBe("waiting");
    level.set("maintenance");
    for (const write of [node.enqueue(vital), node.cancel("shed"), node.space().write(["x"])])
      await expect(write).rejects.toMatchObject({ code: "MAINTENANCE" });
    await connectClient(store).enqueueMany(vital, items("held"));
    await expect(node.result("held", { timeout: 300 })).rejects.toMatchObject({ code: "TIMEOUT" });
    level.set("normal");
    await Promise.all(["shed", "held"].map((id) => untilState(node, id, "done")));
  });
});

// Both stores run the same SQL, but only PostgreSQL counts what a transaction reads.
test.skipIf(!postgresUrl)("tasks that cannot run are not read by a claim", async () => {
  const shared = task("job", { key, concurrencyPerKey: 1 });
  const limits = { keyed: true, concurrencyPerKey: 1 };
  const request = { owner: "node", name: "job", version: 1, limits, slots: 10, maySuspect: true, prefetch: 0 };
  const rowsRead = q<{ count: number }>`
    select sum(pg_stat_get_xact_tuples_returned(oid)) as count from pg_class where relname like 'tasks%'`;
  function* meteredClaim() {
    const before = yield* one(rowsRead);
    const { tasks } = yield* claimLimited(request, "token", { cursors: [], passed() {}, foundNone() {} });
    return { keys: tasks.map((each) => each.key), rows: (yield* one(rowsRead)).count - before.count };
  }

  /** Claims the key "b", behind `count` tasks of a key that is busy and `count` that are not due. */
  async function claimBehind(count: number) {
    const testStore = await newStore("postgres");
    const client = connectClient(testStore);
    const { database, store, join } = openStore(testStore.location);
    await join("node");
    await client.enqueueMany(shared, [
      ...times(count, () => ({ input: "a" })),
      ...times(count, (index) => ({ input: String.fromCharCode(200 + index), delay: "1d" })),
    ]);
    // Each enqueue marks its key to be looked at once. These claims use the marks up, and start the first "a".
    while ((await store.claimLimited(request)).againInMs === 0);
    await client.enqueueMany(shared, items("a", "b"));
    // The counters are the transaction's own, so the claim must not commit before they are read.
    return database.run(() => asOneTransaction(meteredClaim()), { pool: "engine", access: "write" });
  }

  const [few, many] = [await claimBehind(3), await claimBehind(1000)];
  expect([few.keys, many.keys]).toEqual([["b"], ["b"]]);
  expect(few.rows).toBeGreaterThan(0);
  // The count includes a few dead index entries, which vary from run to run.
  expect(many.rows).toBeLessThan(few.rows + 10);
});
