// What an operator asks of the dashboard's API, on both stores.
import { expect, onTestFinished, test } from "vitest";
import { ANY, limit, message, task } from "watchbill";
import { HOUR_MS, NO_ACTIVITY } from "../../src/store/contract.js";
import { cliFor } from "../cli/cli.js";
import { emptyItems, gate, nodeOnNewStore, times, untilState } from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { onBothStores } from "../support/stores.js";
import { allPages, apiOf, fill, migrated } from "./helpers.js";

const http = { port: 0, token: false } as const;
const pause = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

onBothStores((kind) => {
  test("paging a name's tasks while they change state shows each once", async () => {
    const { store, api } = await migrated(kind);
    await fill(store, 500, {});
    const ids: string[] = [];
    for (let cursor, page = 0; page === 0 || cursor; page++) {
      const found = await api.get("tasks", { name: "job", cursor });
      ids.push(...found.tasks.map(({ id }) => id));
      cursor = found.cursor;
      await store.query(`update watchbill.tasks set state = 'done', ended_at = 5 where seq % 10 = ${page}`);
    }
    expect(ids).toEqual(times(500, (n) => `t${500 - n}`));
  });

  test("a search by time finds its tasks in one request, also where the clock was once set back", async () => {
    const { store, client, api } = await migrated(kind);
    // A task a second, and from the 20,000th on the clock is an hour behind.
    await fill(store, 30_000, { createdAt: "1000 * (n + 10000) - case when n >= 20000 then 3600000 else 0 end" });
    const period = (first: number) => ({ since: 1000 * (first + 10_000), until: 1000 * (first + 10_003) });
    const early = await api.get("tasks", period(100));
    expect([early.tasks.map(({ id }) => id), early.cursor]).toEqual([["t102", "t101", "t100"], undefined]);
    const twice = ["t21602", "t21601", "t21600", "t18002", "t18001", "t18000"];
    expect(await allPages(api, period(18_000))).toEqual(twice);
    expect((await client.list(period(18_000))).tasks.map(({ id }) => id)).toEqual(twice);
    expect(await client.counts(period(18_000))).toMatchObject({ waiting: 6 });
    expect(await client.counts({ since: 1000 * 36_000 })).toMatchObject({ waiting: 401 });
  });

  test("more names and spaces than are shown are reported, and a list still has every task", async () => {
    const { store, client, api } = await migrated(kind);
    await fill(store, 520, { name: "'name' || n", state: "'dead'" });
    await Promise.all(times(101, (n) => client.space(`space${n}`).write([n])));
    expect(await api.get("summary")).toMatchObject({ hasMoreNames: true, queues: { length: 500 } });
    expect(await api.get("spaces")).toMatchObject({ hasMore: true, spaces: { length: 100 } });
    expect(new Set(await allPages(api, { state: "dead" })).size).toBe(520);
  });

  test("dead letters are grouped by name, step and error, whatever ids the messages hold", async () => {
    const { store, api } = await migrated(kind);
    const text = "case n % 3 when 0 then 'Order ' || n || ' is unknown' when 1 then 'HTTP 503' else 'HTTP 404' end";
    await fill(store, 300, {
      state: "'dead'",
      endedAt: "5000 - n",
      error: `'{"name":"Error","step":"' || case when n = 300 then 'other' else 'call' end || '","message":"' || ${text} || '"}'`,
    });
    const { groups } = await api.get("error-groups");
    expect(groups).toMatchObject([
      { step: "call", error: "Error: HTTP 503", tasks: 100, varies: false, lastAt: 4999 },
      { step: "call", error: "Error: HTTP 404", tasks: 100 },
      { step: "call", error: "Error: Order 3 is unknown", tasks: 99, varies: true },
      { step: "other", tasks: 1 },
    ]);
    const filter = { state: "dead", name: "job", group: groups[2].id };
    expect(await allPages(api, filter)).toEqual(times(99, (n) => `t${3 * n + 3}`));
    expect((await api.get("select", filter)).seqs).toHaveLength(99);
  });

  test("four deaths are four in the last minute, and a takeover from before the charts is not in them", async () => {
    const { store, api } = await migrated(kind);
    await fill(store, 4, { state: "'dead'", endedAt: String(Date.now() - 2000) });
    await store.query(`insert into watchbill.evictions (node, at, grounds, evicted_by, host, pid, last_beat_at)
      values ('n', ${Date.now() - 120_000}, 'gone', 'm', 'h', 1, 1)`);
    expect(60 * (await api.get("summary")).queues[0].deadPerSecond).toBeCloseTo(4);
    expect((await api.get("charts")).takeovers).toEqual([]);
    expect((await api.get("history", { span: "1h" })).takeovers).toHaveLength(1);
  });

  test("the history charts the busiest names and the rest together, at any time of the week", async () => {
    const { store, api } = await migrated(kind);
    const at = Math.floor(Date.now() / HOUR_MS - 50) * HOUR_MS;
    const minutes = times(9, (n) => ({
      ...NO_ACTIVITY,
      name: `n${n}`,
      at,
      done: n + 1,
      runs: n + 1,
      runMs: 10 * (n + 1),
    }));
    await openStore(store.location).store.addActivity({ writer: "w", number: 1, minutes });
    expect((await api.get("history", { span: "24h" })).names).toEqual([]);
    for (const view of [{ span: "7d" }, { span: "1h", until: at + HOUR_MS }]) {
      const report = await api.get("history", view);
      const point = report.times.indexOf(at);
      expect(report.names).toHaveLength(9);
      expect(report.series.map(({ done }) => done[point])).toEqual([3, 4, 5, 6, 7, 8, 9, 1 + 2]);
      expect(report.series.at(-1).runMs.slice(point, point + 2)).toEqual([10, null]);
    }
  });

  test("a running task names no step as its own, and its run time covers every claim", async () => {
    const { open, opened } = gate();
    let isInSecond = false;
    const job = task("job", { backoff: { initial: 1 } }, async (_, run) => {
      await run.step("first", () => pause(300));
      if (run.attempt === 1) throw new Error("once");
      await run.step("second", () => ((isInSecond = true), opened));
    });
    const { store, node } = await nodeOnNewStore(kind, { tasks: [job] });
    await node.enqueue(job, undefined, { id: "j" });
    await expect.poll(() => isInSecond).toBe(true);
    const [running] = (await apiOf(node).get("tasks")).tasks;
    expect([running.state, running.step, running.lastStep]).toEqual(["running", undefined, "first"]);
    expect((await cliFor(store).run("show", "j")).stdout).toMatch(/last step +first/);
    open();
    const { startedAt, endedAt } = await untilState(node, "j", "done");
    expect((await apiOf(node).get("task", { id: "j" })).ran.ms).toBeGreaterThan(endedAt - startedAt + 290);
  });

  test("waiters are named with their space or message, in the API, `show`, health and metrics", async () => {
    const approval = message("approval");
    const either = task("either", (_, run) =>
      run.race("first", {
        paid: run.waitFor("paid", ["paid", 7n, ANY], { space: 'or"ders' }),
        approved: run.receive("approved", approval),
      }),
    );
    const plain = task("plain", (_, run) => run.waitFor("go", ["go", ANY], { space: "or" }));
    const { store, node } = await nodeOnNewStore(kind, { tasks: [either, plain], http });
    await node.space("or").write(["other"]);
    await node.space("or").tryTake(["other"]);
    for (const each of [either, plain])
      await untilState(node, (await node.enqueue(each as never, undefined, { id: each.name })).id, "suspended");
    const api = apiOf(node);
    const paid = { space: 'or"ders', pattern: '["paid", {"$wb":"bigint","v":"7"}, *]' };

    expect((await api.get("task", { id: "either" })).waits.map(({ awaited }) => awaited)).toEqual(
      expect.arrayContaining([paid, { message: "approval" }]),
    );
    expect((await api.get("waiters")).waiters).toHaveLength(3);
    expect((await api.get("waiters", { space: "or" })).waiters).toMatchObject([{ id: "plain", step: "go" }]);
    expect((await cliFor(store).run("show", "plain")).stdout).toMatch(/waits for +\["go", \*\] in the space "or"/);
    expect((await node.health()).spaces).toMatchObject([
      { name: "or", tuples: 1, loans: 1, waiters: 1 },
      { name: 'or"ders', tuples: 0, loans: 0, waiters: 1 },
    ]);
    const metrics = await (await fetch(`${node.url}/metrics`)).text();
    for (const count of ["tuples", "loans", "waiters"])
      expect(metrics).toContain(`watchbill_space_${count}{space="or"} 1`);

    expect(await api.post("write-tuple", { space: paid.space }, paid.pattern)).toMatchObject({ status: 400 });
    await api.post("write-tuple", { space: paid.space }, paid.pattern.replace("*", "true"));
    expect(await node.result("either")).toEqual({ winner: "paid", value: ["paid", 7n, true] });
  });

  test("`show` names every wait of a race, and a task that has its answer is not said to wait for one", async () => {
    const job = task("job", (_, run) =>
      run.race("first", {
        late: run.sleep("late", "1d"),
        paid: run.waitFor("paid", ["paid", ANY]),
        approved: run.receive("approved", message("approval")),
      }),
    );
    const { store, node } = await nodeOnNewStore(kind, { tasks: [job] });
    await untilState(node, (await node.enqueue(job, undefined, { id: "j" })).id, "suspended");
    const { stdout } = await cliFor(store).run("show", "j");
    expect(stdout).toMatch(/waits for +\["paid", \*\] in the space "default"/);
    expect(stdout).toMatch(/waits for +the message "approval"/);

    await node.pause(job);
    await node.send("j", "approval", true);
    await untilState(node, "j", "waiting");
    expect((await apiOf(node).get("task", { id: "j" })).waits).toEqual([]);
    expect((await apiOf(node).get("waiters")).waiters).toEqual([]);
  });

  test("limits are listed with their use, and the CLI sets and clears overrides", async () => {
    const { open, opened } = gate();
    const crm = limit("crm", { concurrency: 2, throttle: { max: 10, per: "1h" } });
    const push = task("push", { limit: crm, key: () => "k", concurrencyPerKey: 5 }, () => opened);
    const { store, node } = await nodeOnNewStore(kind, { tasks: [push] });
    await node.enqueueMany(push, emptyItems(6) as never);
    await expect.poll(() => node.counts()).toMatchObject({ running: 2 });
    const cli = cliFor(store);
    await cli.json("limits", "set", "push", "--key", "k", "--throttle", "50/1m");
    await cli.json("limits", "set", "crm", "--shared", "--concurrency", "3");
    await expect.poll(() => node.counts()).toMatchObject({ running: 3 });

    expect((await cli.json("limits")).limits).toMatchObject([
      {
        scope: "limit",
        name: "crm",
        declared: { concurrency: 2 },
        override: { concurrency: 3 },
        running: 3,
        started: 3,
      },
      { scope: "task", name: "push", perKey: { concurrency: 5 }, running: 3 },
      { name: "push", key: "k", override: { throttle: { max: 50, perMs: 60_000 } }, running: 3, started: 1 },
    ]);
    await cli.json("limits", "clear", "push", "--key", "k");
    expect((await cli.run("limits", "list")).stdout).toMatch(/crm \(shared\) .*2 at once, 10\/1h .*3 at once/);
    expect((await apiOf(node).get("limits")).limits).toHaveLength(2);
    expect(await cli.run("limits", "set", "push")).toMatchObject({ code: 2 });
    expect((await cli.run("limits", "set", "puhs", "--concurrency", "1")).stderr).toContain("spelt right");
    open();
  });

  test("the CLI, the API and health call a lease stale at the same age", async () => {
    const { store, client } = await migrated(kind);
    await store.query(`insert into watchbill.nodes (id, heartbeat_at, joined_at, tag, host, pid, pooled, serves) values
      ('late', ${Date.now() - 4000}, 1, 't', 'h', 1, 0, '[]'), ('dead', ${Date.now() - 60_000}, 2, 't', 'h', 2, 0, '[]')`);
    // However long the CLI takes to start, the late node's heartbeat stays about 4 s old.
    const beat = () => store.query(`update watchbill.nodes set heartbeat_at = ${Date.now() - 4000} where id = 'late'`);
    let beating: Promise<unknown> = Promise.resolve();
    const timer = setInterval(() => {
      beating = beating.then(beat);
    }, 500);
    onTestFinished(() => (clearInterval(timer), beating.then(() => {})));
    const api = apiOf(client);
    const [fleet, summary, status] = await Promise.all([
      api.get("fleet"),
      api.get("summary"),
      cliFor(store).json("status"),
    ]);
    for (const { nodes } of [fleet, status]) expect(nodes.map(({ lease }) => lease)).toEqual(["live", "stale"]);
    expect(summary).toMatchObject({ nodes: 1, problems: [{ code: "stale" }] });
  });
});
