import { expect, test } from "vitest";
import { sleep } from "../../../src/base/clock.js";
import { SimulatedCluster, type SimulatedMember } from "../../../src/sim/gossip/simulated-cluster.js";
import { formed, ips } from "../helpers.js";

/** Returns a list that gains the term each time one of `members` begins to lead. */
function recordTerms(members: readonly SimulatedMember[], terms: number[] = []): number[] {
  for (const { host } of members) host.whileLeader(({ term }) => terms.push(term));
  return terms;
}

const followersOf = (sim: SimulatedCluster): SimulatedMember[] => sim.up.filter((one) => !sim.leaders().includes(one));

test.each([
  ["has no size", { size: undefined }],
  ["is no voter", { voter: false }],
])("a member that %s does not raise the majority", async (_what, options) => {
  const sim = await formed(3, { cluster: { size: 3 } });
  const [[leader], [follower]] = [sim.leaders(), followersOf(sim)];
  await sim.start(3, options);
  sim.run(5000);
  follower.process.pause();
  expect(sim.until(() => !leader.host.hasQuorum(), 45_000)).toBe(Infinity);
});

test("a member that is no voter follows the leader, but neither leads nor makes up a majority", async () => {
  const sim = await formed(3, { cluster: { size: 3 } });
  const observer = await sim.start(3, { voter: false, rank: 1 });
  sim.run(5000);
  expect([observer.host.leader()?.name, observer.host.hasQuorum()]).toEqual([sim.leaders()[0].name, true]);
  sim.leaders()[0].process.crash();
  sim.run(6000);
  expect(sim.leaders()).toHaveLength(1);
  expect(sim.leaders()).not.toContain(observer);
  followersOf(sim)[0].process.crash();
  sim.run(20_000);
  expect(sim.leaders()).toEqual([]);
});

test.each([
  [{ size: 5 }, /m0 has `size: 3`, but m3 has `size: 5`/],
  [{ size: "open" }, /m3 has `size: "open"`/],
  [{ size: undefined }, /m3 has no `size`.*`voter: false`/],
  [{ profile: "wan" }, /m0 has `profile: "lan"`, but m3 has `profile: "wan"`/],
] as const)("a member with %j is reported once by all, and until it leaves", async (options, message) => {
  const sim = await formed(3, { cluster: { size: 3 } });
  const odd = await sim.start(3, options);
  const observer = await sim.start(4, { size: undefined, voter: false });
  sim.run(10_000);
  expect(sim.member(0).host.stats().trouble).toEqual({ cause: "mismatch", message: expect.stringMatching(message) });
  expect(observer.host.stats().trouble?.cause).toBe("mismatch");
  expect(sim.log.map(({ member }) => member).sort()).toEqual(["m0", "m1", "m2", "m3", "m4"]);
  await sim.leave(odd);
  sim.run(1000);
  expect(sim.up.map(({ host }) => host.stats().trouble)).toEqual(Array(4).fill(undefined));
});

test("a leader is confirmed even if members of version 0.1 drop the term from its requests on the way", async () => {
  const sim = new SimulatedCluster({ seed: 1, cluster: { size: 3 } });
  sim.network.onSend = ({ message }) => "payload" in message && Reflect.deleteProperty(message.payload, "term");
  for (const slot of [0, 1, 2]) await sim.start(slot);
  sim.run(6000);
  expect(sim.leaders()).toHaveLength(1);
});

test("rank decides the election in place of the machine's strength", async () => {
  const sim = new SimulatedCluster({ seed: 1, cluster: { size: 3 } });
  for (const slot of [0, 1, 2])
    await sim.start(slot, slot === 1 ? { rank: 1 } : {}, { strength: slot === 1 ? 0 : 0.9 });
  sim.run(6000);
  expect(sim.leaders()).toEqual([sim.member(1)]);
});

test.each([3, 20, "open"] as const)(
  "with size %s, a leader that leaves is succeeded within half a second",
  async (size) => {
    const sim = await formed(size === "open" ? 5 : size, { cluster: { size } });
    const terms = recordTerms(sim.up);
    for (let round = 1; round <= 3; round++) {
      const [leader] = sim.leaders();
      await sim.leave(leader);
      expect(
        sim.until(() => sim.up.every(({ host }) => host.leader() && host.leader()?.name !== leader.name), 10_000, 10),
      ).toBeLessThan(300);
      recordTerms([await sim.start(sim.members.indexOf(leader))], terms);
      sim.run(5000);
      expect(terms).toHaveLength(round + 1);
      expect(terms[round]).toBeGreaterThan(terms[round - 1]);
    }
  },
);

test("leave() waits for the leader's clean-up, and nobody else leads until that has ended", async () => {
  const sim = await formed(3, { cluster: { size: 3 } });
  const [{ host, process }] = sim.leaders();
  const events: string[] = [];
  for (const other of followersOf(sim)) other.host.whileLeader(() => events.push("successor"));
  host.whileLeader(async ({ signal }) => {
    await new Promise((resolve) => signal.addEventListener("abort", resolve));
    // Longer than the lease, which the leader must therefore go on renewing.
    await sleep(process.clock, 4900);
    events.push("cleaned up");
  });
  void host.leave().then(() => events.push("left"));
  await sim.clock.advance(5400);
  expect(events).toEqual(["cleaned up", "left", "successor"]);
});

test("work that ignores its signal delays leave() by 5 s, and its successor by the lease", async () => {
  const sim = await formed(3, { cluster: { size: 3 } });
  const [leader] = sim.leaders();
  leader.host.whileLeader(() => new Promise(() => {}));
  const left = sim.leave(leader);
  sim.run(5000);
  await left;
  expect(sim.log.splice(0)).toMatchObject([{ level: "error", fields: { err: { code: "TIMEOUT" } } }]);
  expect(sim.until(() => sim.leaders().length > 0, 6000)).toSatisfy((ms: number) => ms > 3000 && ms < 6000);
});

test("a term rises even if nobody in the new majority remembers the last one", async () => {
  const sim = new SimulatedCluster({ seed: 1, cluster: { size: 3 } });
  const terms: number[] = [];
  // The clocks of those that will forget are as far ahead as is allowed.
  const start = async (slot: number, wallSkewMs: number) =>
    recordTerms([await sim.start(slot, {}, { wallSkewMs })], terms);
  await start(2, 0);
  sim.network.partition([sim.member(2).ip], ["10.0.0.1", "10.0.0.2"]);
  sim.run(20_000);
  for (const slot of [0, 1]) await start(slot, 3000);
  sim.until(() => terms.length === 1, 10_000, 1);
  for (const slot of [0, 1]) sim.member(slot).process.crash();
  sim.network.heal();
  await start(1, 0);
  sim.run(15_000);
  expect(terms).toHaveLength(2);
  expect(terms[1]).toBeGreaterThan(terms[0]);
});

test("a follower's restart leaves the term alone, and a leader that regains its majority gets a new one", async () => {
  const sim = await formed(3, { cluster: { size: 3 } });
  const terms = recordTerms(sim.up);
  for (const follower of followersOf(sim)) {
    follower.process.crash();
    recordTerms([await sim.start(sim.members.indexOf(follower))], terms);
    sim.run(10_000);
  }
  expect(terms).toHaveLength(1);
  sim.network.partition(...sim.up.map((member) => ips([member])));
  sim.run(10_000);
  sim.network.heal();
  sim.run(15_000);
  expect(terms).toHaveLength(2);
  expect(terms[1]).toBeGreaterThan(terms[0]);
});
