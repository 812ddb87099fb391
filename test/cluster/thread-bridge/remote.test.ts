import { expect, test } from "vitest";
import type { ClusterPort } from "../../../src/cluster/thread-bridge/types.js";
import { remoteCluster } from "../../../src/cluster/thread-bridge/remote.js";
import { serveCluster } from "../../../src/cluster/thread-bridge/serve.js";
import type { SimulatedCluster } from "../../../src/sim/gossip/simulated-cluster.js";
import { formed, seen } from "../helpers.js";

/** Both ends of the thread bridge, with a simulated main thread that can be blocked. */
function threads(sim: SimulatedCluster) {
  const listeners = { main: [] as ((message: unknown) => void)[], host: [] as ((message: unknown) => void)[] };
  const mainThread = sim.network.spawn("10.9.9.9");
  let unread = 0;
  const port = (own: "main" | "host", other: "main" | "host"): ClusterPort => ({
    onMessage: (listener) => void listeners[own].push(listener),
    post(message) {
      const copy = structuredClone(message);
      unread++;
      (other === "main" ? mainThread.clock : sim.clock).defer(() => {
        unread--;
        for (const listener of listeners[other]) listener(copy);
      });
    },
  });
  const cluster = remoteCluster(port("main", "host"), mainThread.clock);
  return { cluster, hostPort: port("host", "main"), mainThread, unread: () => unread };
}

test("before any host is served there are no members, and nothing is posted", async () => {
  const { cluster, unread } = threads(await formed(1));
  const heard: unknown[] = [];
  cluster.subscribe("news", (value) => heard.push(value));
  cluster.set("role", "web");
  cluster.broadcast("news", 1);
  expect([cluster.members(), cluster.leader(), cluster.hasQuorum(), heard, unread()]).toEqual([
    [],
    undefined,
    false,
    [1],
    0,
  ]);
  expect(() => cluster.requireQuorum()).toThrow(expect.objectContaining({ code: "NO_QUORUM" }));
  expect(() => cluster.set("watchbill:load", 1)).toThrow(/Watchbill's own/);
  await cluster.leave();
});

test("state and subscriptions carry over to a host that replaces another", async () => {
  const sim = await formed(3, { cluster: { size: "open" } });
  const { cluster, hostPort } = threads(sim);
  const heard: unknown[] = [];
  cluster.set("key", Buffer.from("bytes"));
  cluster.subscribe("news", (value, { from }) => heard.push([from, value]), { onGap: () => heard.push("gap") });
  serveCluster(sim.member(2).host, hostPort);
  sim.run(3000);
  expect(cluster.members().map(({ name }) => name)).toEqual(
    sim
      .member(2)
      .host.members()
      .map(({ name }) => name),
  );
  expect(cluster.leader()?.name).toBe(sim.leaders()[0]?.name);
  cluster.set("late", 1);
  expect(cluster.members()[0]?.state).toEqual({ key: Buffer.from("bytes"), late: 1 });
  cluster.broadcast("news", Buffer.from("first"));
  sim.run(100);

  await sim.leave(sim.member(2));
  sim.run(10);
  expect([cluster.members(), cluster.leader()]).toEqual([[], undefined]);
  serveCluster((await sim.start(2, { name: "reborn" })).host, hostPort);
  const changes: string[] = [];
  cluster.on("member", ({ name, status }) => changes.push(`${name} ${status}`));
  sim.run(3000);
  sim.member(0).host.broadcast("news", 2);
  sim.run(1000);
  expect(cluster.name).toBe("reborn");
  expect(changes.sort()).toEqual(["m0 alive", "m1 alive", "reborn alive"]);
  expect(heard).toEqual(["gap", ["m2", Buffer.from("first")], "gap", ["m0", 2]]);
  expect(seen(sim.member(0), "reborn")?.state).toEqual({ key: Buffer.from("bytes"), late: 1 });

  const left = cluster.leave();
  sim.run(100);
  await left;
  expect(seen(sim.member(0), "reborn")?.status).toBe("left");
});

test("quorum expires on the main thread's own clock when the host's thread stops", async () => {
  const sim = await formed(3, { cluster: { size: 3 } });
  const [leader = sim.member(0)] = sim.leaders();
  const { cluster, hostPort } = threads(sim);
  const signals: AbortSignal[] = [];
  cluster.whileLeader(({ signal }) => signals.push(signal));
  serveCluster(leader.host, hostPort);
  expect(sim.until(() => signals.length > 1 || signals[0]?.aborted === true, 30_000)).toBe(Infinity);
  expect([cluster.hasQuorum(), cluster.leader()?.name]).toEqual([true, leader.name]);

  leader.process.pause();
  expect(sim.until(() => signals[0]?.aborted === true, 4000, 5)).toBeLessThan(4000);
  expect([cluster.hasQuorum(), cluster.leader(), sim.leaders()]).toEqual([false, undefined, []]);
});

test("a blocked main thread has one update waiting, and gets a gap for the broadcasts that were dropped", async () => {
  const sim = await formed(2);
  const { cluster, hostPort, mainThread, unread } = threads(sim);
  let [heard, gaps] = [0, 0];
  serveCluster(sim.member(0).host, hostPort);
  sim.run(100);
  cluster.subscribe("news", () => heard++, { onGap: () => gaps++ });
  sim.run(100);
  mainThread.pause();
  for (let count = 1; count <= 300; count++) {
    sim.member(1).host.broadcast("news", "x".repeat(60_000));
    sim.member(1).host.set("count", count);
    sim.run(100);
  }
  expect(unread()).toBe(1);
  mainThread.resume();
  sim.run(2000);
  expect(heard).toBeGreaterThan(100);
  expect(heard).toBeLessThan(150);
  expect(gaps).toBe(1);
  expect(cluster.members()[1]?.state).toEqual({ count: 300 });
});

test("owners, evidence, first state and requests in both directions cross the bridge", async () => {
  const sim = await formed(2);
  const { cluster, hostPort } = threads(sim);
  await expect(cluster.ask("m0", "double", 1)).rejects.toMatchObject({ code: "REFUSED" });
  const owners: number[] = [];
  cluster.on("owners", () => owners.push(cluster.owners("key", 9).length));
  serveCluster((await sim.start(2, { state: { role: "web" } })).host, hostPort);
  const peer = sim.member(0).host;
  for (const one of [cluster, peer]) one.handle<number>("double", (value, { from }) => `${from}: ${2 * value}`);
  sim.member(1).process.crash();
  sim.run(1000);
  const requests = [
    cluster.ask("m0", "double", 1),
    cluster.ask("m2", "double", 2),
    peer.ask("m2", "double", 3),
    peer.ask("m2", "other"),
  ];
  const outcomes = Promise.all(requests.map((request) => request.catch(({ code }) => code)));
  sim.run(100);
  expect(await outcomes).toEqual(["m2: 2", "m2: 4", "m0: 6", "REFUSED"]);
  expect(cluster.owners("key", 2).map(({ name }) => name)).toEqual(peer.owners("key", 2).map(({ name }) => name));
  expect([owners[0], owners.at(-1), cluster.members()[0].state]).toEqual([1, 2, { role: "web" }]);

  sim.member(0).process.pause();
  const unanswered = cluster.ask("m0", "double", 1, { timeout: "1m" });
  sim.run(30_000);
  expect(cluster.members().find(({ name }) => name === "m0")?.evidence).toBe("silent");
  cluster.detach();
  await expect(unanswered).rejects.toMatchObject({ code: "TIMEOUT" });
});

test("a blocked main thread has a bounded queue of requests, and those beyond it are refused", async () => {
  const sim = await formed(2);
  const { cluster, hostPort, mainThread } = threads(sim);
  let runs = 0;
  cluster.handle("run", () => {
    runs++;
  });
  serveCluster(sim.member(0).host, hostPort);
  mainThread.pause();
  const ask = () =>
    sim
      .member(1)
      .host.ask("m0", "run", "x".repeat(60_000))
      .then(
        () => "ran",
        ({ code }) => code,
      );
  const requests = Array.from({ length: 200 }, ask);
  sim.run(1000);
  mainThread.resume();
  sim.run(100);
  requests.push(ask());
  sim.run(100);
  const outcomes = await Promise.all(requests);
  expect([...new Set(outcomes), outcomes.at(-1)]).toEqual(["ran", "REFUSED", "ran"]);
  expect(outcomes.filter((outcome) => outcome === "ran")).toHaveLength(runs);
});

test.each([
  ["has stepped down", true],
  ["is blocked", false],
])("a leaving host releases its votes only if the main thread cannot be leading: it %s", async (_what, isQuick) => {
  const sim = await formed(3, { cluster: { size: 3 } });
  const [leader] = sim.leaders();
  const { cluster, hostPort, mainThread } = threads(sim);
  const terms: number[] = [];
  for (const one of [cluster, ...sim.up.filter((member) => member !== leader).map(({ host }) => host)]) {
    one.whileLeader(({ term }) => terms.push(term));
  }
  serveCluster(leader.host, hostPort);
  sim.run(100);
  if (isQuick) await cluster.stepDown();
  else mainThread.pause();
  sim.run(1);
  await sim.leave(leader);
  expect(sim.until(() => terms.length === 2, 6000, 10) < 500).toBe(isQuick);
  expect(cluster.hasQuorum()).toBe(false);
  expect(terms[1]).toBeGreaterThan(terms[0]);
});
