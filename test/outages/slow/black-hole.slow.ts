import { setTimeout as pause } from "node:timers/promises";
import { test } from "vitest";
import { connectClient } from "../../support/nodes.js";
import { freePort, startPostgres } from "../../support/postgres-server.mjs";
import { queryPostgres } from "../../support/stores.js";
import { startWorker } from "../../support/workers.js";
import { startRelay } from "../relay.mjs";

/** A worker that holds the task `t`, and an idle one. Each has a relay to the store, and one in front of its gossip port. */
async function startPair({ expect, onTestFinished }) {
  const server = await startPostgres({ fsync: "off" });
  onTestFinished(() => server.remove());
  const query = (text) => queryPostgres(server.url, text);
  await query("create table ledger (node text)");
  const client = connectClient({ location: server.url }, onTestFinished);
  const startNode = async () => {
    const bind = `127.0.0.1:${await freePort()}`;
    const [store, gossip] = [await startRelay(server.url), await startRelay(`tcp://${bind}`)];
    for (const relay of [store, gossip]) onTestFinished(() => relay.stop());
    // A try at connecting then lasts as long as a heartbeat on a dead connection does.
    const location = `${store.location}?connect_timeout=4`;
    // No datagram arrives at a relay, so gossip uses TCP alone.
    return {
      store,
      gossip,
      ...(await startWorker({ location }, onTestFinished, { gossip: { bind, advertise: gossip.address } })),
    };
  };
  const holder = await startNode();
  await client.enqueue("hold", undefined, { id: "t" });
  await holder.until("holding");
  const standby = await startNode();
  await standby.until(`${holder.id} alive`);

  /** Waits until both nodes have had three more heartbeats, by when each has read one of the other's. */
  async function untilSteady() {
    const counters = async () =>
      (await query("select heartbeat from watchbill.nodes order by id")).map(({ heartbeat }) => Number(heartbeat));
    const before = await counters();
    const leastGain = async () => Math.min(...(await counters()).map((counter, index) => counter - before[index]));
    await expect.poll(leastGain, { interval: 200, timeout: 20_000 }).toBeGreaterThanOrEqual(3);
  }
  await untilSteady();
  return {
    holder,
    standby,
    cutGossip() {
      for (const { gossip } of [holder, standby]) gossip.blackHole();
    },
    evictions: () => query("select node, grounds, (at - last_beat_at)::int as silence from watchbill.evictions"),
    async expectTaskKept() {
      await untilSteady();
      holder.tell("go on");
      standby.tell("go on");
      expect([await client.result("t"), await query("select * from watchbill.evictions")]).toEqual([holder.id, []]);
    },
  };
}

test.concurrent.for([
  ["cut", 5000],
  ["cut", 12_000],
  ["working", 5000],
  ["working", 12_000],
] as const)(
  "with gossip %s, a black hole of %i ms that all share moves nothing",
  async ([gossip, outageMs], context) => {
    const { holder, standby, cutGossip, expectTaskKept } = await startPair(context);
    if (gossip === "cut") cutGossip();
    holder.store.blackHole();
    // Time for the standby to read the holder's last heartbeat.
    await pause(500);
    standby.store.blackHole();
    await pause(outageMs);
    // The worst case: the holder has just begun a try that must time out, and its peer recovers at once.
    holder.store.closeConnections();
    await pause(100);
    for (const { store } of [holder, standby]) store.heal();
    standby.store.closeConnections();
    await expectTaskKept();
  },
);

test("with gossip cut, pauses of 2 s move nothing", async (context) => {
  const { holder, cutGossip, expectTaskKept } = await startPair(context);
  cutGossip();
  for (let pauses = 0; pauses < 4; pauses++) {
    await pause(2100);
    await holder.freeze();
    await pause(1970);
    holder.thaw();
  }
  await expectTaskKept();
});

test("a node whose connections die, and whose new ones work, keeps its tasks", async (context) => {
  const { holder, expectTaskKept } = await startPair(context);
  holder.store.blackHole();
  holder.store.heal();
  await expectTaskKept();
});

test.concurrent.for([
  ["the store alone tells its peers, and its lease expires early", "expired"],
  ["the store and its peers is evicted as silent", "silent"],
] as const)("a node that is cut off from %s", async ([, grounds], context) => {
  const { holder, standby, cutGossip, evictions } = await startPair(context);
  if (grounds === "silent") cutGossip();
  holder.store.blackHole();
  await standby.until("holding");
  await standby.until("takeover");
  const [eviction] = await evictions();
  context.expect(eviction).toMatchObject({ node: holder.id, grounds });
  context.expect(eviction.silence).toBeLessThan(10_000);
});
