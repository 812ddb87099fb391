import { setTimeout as pause } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { connectClient, eventually, historyKinds, untilState } from "../support/nodes.js";
import { startProxy } from "../support/proxy.js";
import { newStore, onBothStores, postgresUrl } from "../support/stores.js";
import { startWorker } from "../support/workers.js";

// These check on which grounds work moves, never how fast: the benchmarks measure that.

async function setUp(kind, cleanUp) {
  const store = await newStore(kind, cleanUp);
  await store.query("create table ledger (node text)");
  const client = connectClient(store, cleanUp);
  const ledger = async () => (await store.query("select node from ledger")).map(({ node }) => node);
  const worker = (options = {}, place = store) => startWorker(place, cleanUp, options);
  /** One worker that holds the task `t`, and an idle one that knows it. */
  async function pair(name, options = {}, holdersPlace = store) {
    const holder = await worker(options, holdersPlace);
    await client.enqueue(name, undefined, { id: "t" });
    await holder.until("holding");
    const standby = await worker(options);
    if (!("gossip" in options)) await standby.until(`${holder.id} alive`);
    return { holder, standby };
  }
  const moves = async (id = "t") => (await client.get(id))?.history.filter((entry) => entry.kind === "taken-over");
  return { store, client, ledger, worker, pair, moves };
}

// Addresses of ours at which nothing listens, so each node's gossip reaches nobody.
const BLOCKED = { gossip: { advertise: "127.0.0.1:1" } };

describe.concurrent("real processes", () => {
  onBothStores((kind) => {
    test.for([{}, { gossip: false }])(
      "a killed worker's task moves on evidence, and resumes after its last step (%j)",
      async (options, { onTestFinished }) => {
        const { client, pair, ledger, moves } = await setUp(kind, onTestFinished);
        const { holder, standby } = await pair("hold", options);
        holder.kill();
        expect(await standby.until("holding")).toMatchObject({ attempt: 2, fence: 2 });
        standby.tell("go on");
        expect(await client.result("t")).toBe(standby.id);
        expect([await ledger(), standby.all("first")]).toEqual([[standby.id], []]);
        expect(await moves()).toMatchObject([{ node: holder.id, grounds: "gone" }]);
        expect(await standby.until("takeover")).toMatchObject({ node: holder.id, tasks: ["t"] });
      },
    );

    test.for([
      ["silent", {}],
      ["expired", { gossip: false }],
    ] as const)(
      "a frozen holder is replaced as %s, cannot commit when it wakes, and joins again",
      async ([grounds, options], { onTestFinished }) => {
        const { client, pair, ledger, moves } = await setUp(kind, onTestFinished);
        const { holder, standby } = await pair("hold", options);
        await holder.freeze();
        await standby.until("holding");
        holder.tell("go on");
        holder.thaw();
        expect(await holder.until("refused")).toMatchObject({ code: "LEASE_LOST" });
        expect((await holder.until("joined")).id).not.toBe(holder.id);
        await eventually(async () =>
          expect((await client.get("t"))?.history).toContainEqual(
            expect.objectContaining({ kind: "refused", node: holder.id, step: "record" }),
          ),
        );
        expect([await ledger(), await client.get("t")]).toMatchObject([[], { state: "running", crashes: 0 }]);
        standby.tell("go on");
        expect([await client.result("t"), await ledger()]).toEqual([standby.id, [standby.id]]);
        expect(await moves()).toMatchObject([{ grounds }]);
      },
    );

    test("a handler that blocks its event loop for 15 s runs once, as do those beside it", async ({
      onTestFinished,
    }) => {
      const { client, worker } = await setUp(kind, onTestFinished);
      const busy = await worker();
      await client.enqueueMany(
        "beside",
        [1, 2, 3].map(() => ({ input: 1000 })),
      );
      await busy.until("beside", 3);
      const { id } = await client.enqueue("block", 15_000);
      await busy.until("blocking");
      const idle = await worker();
      await client.result(id);
      await eventually(async () => expect((await client.counts()).done).toBe(4));
      expect([
        busy.all("blocking").length,
        busy.all("beside").length,
        idle.all("blocking"),
        idle.all("beside"),
        busy.all("evicted"),
      ]).toEqual([1, 3, [], [], []]);
    });

    test("a handler that blocks its loop past its timeout spends a retry, and its neighbours nothing", async ({
      onTestFinished,
    }) => {
      const { client, worker, moves } = await setUp(kind, onTestFinished);
      const stuck = await worker();
      await client.enqueue("hold", undefined, { id: "neighbour" });
      await stuck.until("holding");
      await client.enqueue("hang", undefined, { id: "t" });
      await stuck.until("joined");
      expect(await client.result("t")).toBe(2);
      const failures = (await client.get("t"))?.history.filter((entry) => entry.kind === "failed");
      expect(failures).toMatchObject([{ error: { code: "TIMEOUT" } }]);
      expect(await stuck.until("holding", 2)).toMatchObject({ attempt: 1 });
      expect([await client.get("t"), await client.get("neighbour")]).toMatchObject([{ crashes: 0 }, { crashes: 0 }]);
      expect(await moves()).toMatchObject([{ node: stuck.id, grounds: "blocked" }]);
    });

    test("blocked gossip, a short pause of one node and a long pause of all move nothing", async ({
      onTestFinished,
    }) => {
      const { client, pair, moves } = await setUp(kind, onTestFinished);
      const { holder, standby } = await pair("hold", BLOCKED);
      await pause(5000);
      await holder.freeze();
      await pause(1900);
      holder.thaw();
      await pause(1000);
      await Promise.all([holder.freeze(), standby.freeze()]);
      await pause(11_000);
      standby.thaw();
      await pause(500);
      holder.thaw();
      await pause(4000);
      holder.tell("go on");
      expect([await client.result("t"), await moves()]).toEqual([holder.id, []]);
    });

    test("a task that kills every node dies after five, and its `onDead` runs", async ({ onTestFinished }) => {
      const { client, worker } = await setUp(kind, onTestFinished);
      await client.enqueue("poison", undefined, { id: "t" });
      for (let crashes = 0; crashes < 5; crashes++) await (await worker({ gossip: false })).exited;
      expect(await (await worker()).until("mourned")).toMatchObject({ id: "t" });
      expect(await client.get("t")).toMatchObject({ state: "dead", crashes: 5, error: { code: "CRASHED" } });
    });

    test("an innocent suspect is cleared before the next one may run", async ({ onTestFinished }) => {
      const { store, client, worker } = await setUp(kind, onTestFinished);
      await client.enqueueMany("poison", [{ input: "innocent" }, {}]);
      await store.query("update watchbill.tasks set crashes = 2");
      await (await worker({ gossip: false })).exited;
      expect(await client.counts()).toMatchObject({ done: 1, running: 1 });
    });

    test("a drain outlasts a lease without losing it, and then the process ends by itself", async ({
      onTestFinished,
    }) => {
      const { client, pair, moves } = await setUp(kind, onTestFinished);
      const { holder } = await pair("hold");
      holder.tell("stop");
      await pause(12_000);
      holder.tell("go on");
      expect(await holder.exited).toEqual([0, null]);
      expect([await client.get("t"), await moves()]).toMatchObject([{ state: "done", result: holder.id }, []]);
    });

    test("nodes whose clocks are hours apart run nothing early and steal nothing", async ({ onTestFinished }) => {
      const { client, worker, moves } = await setUp(kind, onTestFinished);
      const slow = await worker({ skewMs: -7_200_000 });
      await client.enqueue("hold", undefined, { id: "t" });
      await slow.until("holding");
      const [fast, stepping] = await Promise.all([worker({ skewMs: 7_200_000 }), worker()]);
      await client.enqueueMany("nap", [
        { id: "short", input: 2000 },
        { id: "long", input: "30m" },
        { id: "delayed", input: 0, delay: "30m" },
      ]);
      stepping.tell("step back");
      const { createdAt, endedAt } = await untilState(client, "short", "done");
      expect(endedAt - createdAt).toBeGreaterThanOrEqual(2000);
      expect(await client.counts({ name: "nap" })).toMatchObject({ done: 1, suspended: 1, scheduled: 1 });
      expect([await moves(), fast.all("takeover"), stepping.all("takeover")]).toEqual([[], [], []]);
    });

    test("a frozen singleton is replaced, and nothing that it writes after waking lands", async ({
      onTestFinished,
    }) => {
      const { store, worker } = await setUp(kind, onTestFinished);
      await store.query(
        `create table terms (seq ${kind === "sqlite" ? "integer primary key" : "serial"}, fence integer)`,
      );
      const first = await worker({ primary: true });
      await first.until("leading");
      const second = await worker({ primary: true });
      await second.until(`${first.id} alive`);
      await first.freeze();
      const { fence } = await second.until("leading");
      const fences = async () =>
        (await store.query("select fence from terms order by seq")).map((row) => row.fence as number);
      await eventually(async () => expect(await fences()).toContain(fence));
      first.thaw();
      await first.until("refused");
      await first.until("joined");
      const written = await fences();
      expect(written).toEqual(written.toSorted((a, b) => a - b));
      second.tell("stop");
      await eventually(async () => expect(first.all("leading").at(-1)?.fence).toBeGreaterThan(fence as number));
    });
  });

  describe.skipIf(!postgresUrl)("postgres", () => {
    test("a worker frozen inside a transaction has it ended, so its locks hold nobody up", async ({
      onTestFinished,
    }) => {
      const { client, pair, ledger } = await setUp("postgres", onTestFinished);
      const { holder, standby } = await pair("hold-in-transaction");
      await holder.freeze();
      await standby.until("holding");
      holder.tell("go on");
      holder.thaw();
      await eventually(async () => expect(historyKinds(await client.get("t"))).toContain("refused"));
      standby.tell("go on");
      await client.result("t");
      expect(await ledger()).toEqual([standby.id]);
    });

    test("a worker cut off from the store loses its task, and its late attempt changes nothing", async ({
      onTestFinished,
    }) => {
      const { store, client, pair, ledger, moves } = await setUp("postgres", onTestFinished);
      const proxy = await startProxy(store.location, onTestFinished);
      const { holder, standby } = await pair("hold", {}, proxy as never);
      proxy.cut();
      await standby.until("holding");
      holder.tell("go on");
      proxy.restore();
      await holder.until("refused");
      await eventually(async () => expect(historyKinds(await client.get("t"))).toContain("refused"));
      standby.tell("go on");
      expect([await client.result("t"), await ledger(), await moves()]).toMatchObject([
        standby.id,
        [standby.id],
        [{ grounds: "expired" }],
      ]);
    });

    test("a singleton that cannot renew its lease stops before another starts, and one cut off only from its peers stays", async ({
      onTestFinished,
    }) => {
      const { store, worker } = await setUp("postgres", onTestFinished);
      await store.query("create table terms (fence integer)");
      const proxy = await startProxy(store.location, onTestFinished);
      const first = await worker({ primary: true, ...BLOCKED }, proxy as never);
      await first.until("leading");
      const second = await worker({ primary: true, ...BLOCKED });
      await pause(6000);
      expect(second.all("leading")).toEqual([]);
      proxy.cut();
      const { fence } = await second.until("leading");
      expect(first.all("stood down")).toHaveLength(first.all("leading").length);
      proxy.restore();
      await first.until("joined");
      expect(first.all("leading").filter((line) => (line.fence as number) > (fence as number))).toEqual([]);
    });
  });
});
