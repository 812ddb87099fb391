import { expect, test } from "vitest";
import { Plumtree } from "../../../src/cluster/protocols/broadcast/plumtree.js";
import { StreamHeads } from "../../../src/cluster/protocols/broadcast/stream-heads.js";
import type { SimulatedMember } from "../../../src/sim/gossip/simulated-cluster.js";
import { formed, ips, manualTurn } from "../helpers.js";

function listen({ host }: SimulatedMember, topic = "news"): unknown[] {
  const heard: unknown[] = [];
  host.subscribe(topic, (value) => heard.push(value), { onGap: () => heard.push("gap") });
  return heard;
}

test("every member receives every broadcast once, through loss and a crash", async () => {
  const sim = await formed(12, { conditions: { loss: 0.1, duplication: 0.1 } });
  const inboxes = sim.up.slice(0, 11).map((member) => listen(member));
  for (let number = 0; number < 100; number++) {
    if (number === 50) sim.member(11).process.crash();
    sim.member(number % 11).host.broadcast("news", number);
    sim.run(20);
  }
  sim.run(10_000);
  for (const heard of inboxes) expect(heard.toSorted((a, b) => Number(a) - Number(b))).toEqual([...Array(100).keys()]);
});

test.each([1, 3])("the trees settle even while all members broadcast at once (seed %i)", async (seed) => {
  const sim = await formed(5, { seed });
  let slowestMs = 0;
  for (const { host } of sim.up) {
    host.subscribe<number>("time", (sentMs) => (slowestMs = Math.max(slowestMs, sim.clock.now() - sentMs)));
  }
  const sendBroadcasts = (count: number): void => {
    for (let number = 0; number < count; number++) {
      sim.member(Math.floor(sim.random() * 5)).host.broadcast("time", sim.clock.now());
      sim.run(sim.random() * 4);
    }
  };
  sendBroadcasts(1000);
  slowestMs = 0;
  sendBroadcasts(500);
  expect(slowestMs).toBeLessThan(10);
});

test("a member that was cut off briefly fetches what it missed", async () => {
  const sim = await formed(4);
  const heard = listen(sim.member(3));
  sim.network.partition([sim.member(3).ip], ips(sim.up.slice(0, 3)));
  sim.run(4000);
  for (let number = 0; number < 5000; number++) sim.member(0).host.broadcast("news", number);
  sim.run(4000);
  sim.network.heal();
  sim.run(10_000);
  expect([heard.length, new Set(heard).size, heard.includes("gap")]).toEqual([5000, 5000, false]);
});

test("a member that was cut off for long reports a gap, even if nothing more is sent", async () => {
  const sim = await formed(4);
  const [heard, hints] = [listen(sim.member(3)), listen(sim.member(3), "watchbill:hint")];
  sim.network.partition([sim.member(3).ip], ips(sim.up.slice(0, 3)));
  sim.run(4000);
  sim.member(0).host.broadcast("news", "missed");
  sim.run(400_000);
  // It has given its peers up by now, and reported that. It must be told again, as it may have refilled its cache.
  expect(heard.splice(0)).toEqual(["gap"]);
  sim.network.heal();
  sim.run(15_000);
  expect({ heard, hints }).toEqual({ heard: ["gap"], hints: [] });
});

test.each([
  ["leaves", 9, ["missed"]],
  ["leaves", 60, ["gap"]],
  ["crashes", 60, ["gap"]],
  ["leaves", 900, ["gap"]],
])("a frozen member learns of a broadcast whose sender then %s (%i s)", async (how, seconds, expected) => {
  const sim = await formed(4);
  const [sender, frozen] = [sim.member(2), sim.member(3)];
  const heard = listen(frozen);
  frozen.process.pause();
  sim.run(4500);
  sender.host.broadcast("news", "missed");
  sim.run(500);
  if (how === "leaves") await sim.leave(sender);
  else sender.process.crash();
  sim.run(seconds * 1000 - 5000);
  frozen.process.resume();
  sim.run(10_000);
  expect(heard).toEqual(expect.arrayContaining(expected));
});

test("a whole side of a partition fetches the broadcast of a sender that left the other side", async () => {
  const sim = await formed(16);
  const [near, far] = [sim.up.slice(0, 8), sim.up.slice(8)];
  const inboxes = far.map((member) => listen(member));
  sim.network.partition(ips(near), ips(far));
  sim.run(10_000);
  near[7].host.broadcast("news", "missed");
  sim.run(500);
  await sim.leave(near[7]);
  sim.network.heal();
  sim.run(15_000);
  for (const heard of inboxes) expect(heard).not.toEqual([]);
});

test("a frozen member is told of a possible gap even if nobody is left who had the broadcast", async () => {
  const sim = await formed(2);
  const heard = listen(sim.member(1));
  sim.member(1).process.pause();
  sim.run(10_000);
  sim.member(0).host.broadcast("news", "missed");
  await sim.leave(sim.member(0));
  sim.member(1).process.resume();
  sim.run(5000);
  expect(heard).toEqual(["gap"]);
});

test("a member that is slow to find the cluster is told that it missed broadcasts meanwhile", async () => {
  const sim = await formed(2);
  sim.network.partition(["10.0.0.3"], ips(sim.up));
  const heard = listen(await sim.start(2));
  sim.run(5000);
  sim.member(0).host.broadcast("news", "missed");
  sim.run(5000);
  sim.network.heal();
  sim.run(15_000);
  expect(heard).toEqual(["gap"]);
});

test("senders that leave, crash and are replaced cause no gap for members that stayed in touch", async () => {
  const sim = await formed(7);
  const inboxes = [listen(sim.member(0))];
  for (let round = 0; round < 4; round++) {
    sim.member(6).host.broadcast("news", round);
    sim.run(100);
    if (round % 2 === 0) await sim.leave(sim.member(6));
    else sim.member(6).process.crash();
    sim.run(1000);
    inboxes.push(listen(await sim.start(6)));
    sim.run(round === 2 ? 400_000 : 3000);
  }
  expect(inboxes).toEqual([[0, 1, 2, 3], [1], [2], [3], []]);
});

test("broadcasts from before a member joined are not reported as a gap", async () => {
  const sim = await formed(3);
  sim.member(0).host.broadcast("news", "early");
  sim.run(3000);
  const heard = listen(await sim.start(3));
  sim.run(1000);
  sim.member(0).host.broadcast("news", "late");
  sim.run(20_000);
  expect(heard).toEqual(["late"]);
});

test("a subscriber that throws, broadcasts or leaves does not affect other subscribers", async () => {
  const sim = await formed(3);
  const { host } = sim.member(1);
  const heard = listen(sim.member(2), "echo");
  host.subscribe("news", () => {
    throw new Error("the user's bug");
  });
  host.subscribe("news", (value) => host.broadcast("echo", value));
  host.subscribe("news", () => void host.leave());
  sim.member(0).host.broadcast("news", 1);
  sim.run(1000);
  expect(heard).toEqual([1]);
  expect(sim.log.splice(0)).toMatchObject([{ level: "error", message: "A listener to the cluster failed." }]);
});

test("a newcomer reports a gap for the messages it skipped, unless it learns that they came before its start", () => {
  const turn = manualTurn();
  const settings = { announceAfterMs: 1, graftAfterMs: 1, fetchAfterMs: 1 };
  const tree = new Plumtree(
    { id: "self", address: "" },
    settings,
    () => true,
    () => 0,
    () => false,
  );
  tree.expect("older", 3, turn);
  tree.expect("unknown", 3, turn);
  tree.skipTo("older", 3, turn);
  tree.markJoined(turn);
  expect(turn.events).toEqual([{ type: "gap", stream: "unknown" }]);
});

test("a broadcast just after a member's start counts as such, although a fast clock measured its age", () => {
  const turn = manualTurn();
  const heads = new StreamHeads(() => []);
  heads.start(turn);
  turn.nowMs = 10_000;
  const head = { stream: "sent at 100 ms", seq: 1, ageMs: 9900 * 1.05 };
  heads.receive({ id: "fast", address: "" }, { type: "answer", heads: [head] }, turn);
  expect(turn.events).toMatchObject([{ before: [], after: [head] }]);
});
