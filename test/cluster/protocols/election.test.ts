import fc from "fast-check";
import { expect, test } from "vitest";
import { Election, type ElectionState, ROLES, strengthOf } from "../../../src/cluster/protocols/election/election.js";
import { Quorum } from "../../../src/cluster/protocols/election/quorum.js";
import { PROFILES } from "../../../src/cluster/protocols/profiles.js";
import { SimulatedCluster, type SimulatedMember } from "../../../src/sim/gossip/simulated-cluster.js";
import { ProtocolHarness } from "../../../src/sim/gossip/protocol-harness.js";
import { formed, ips, manualTurn } from "../helpers.js";

const leadersSeenBy = (members: readonly SimulatedMember[]): (string | undefined)[] => [
  ...new Set(members.map(({ host }) => host.leader()?.name)),
];
const NO_QUORUM = expect.objectContaining({ code: "NO_QUORUM" });

test("more cores and more memory each make a stronger member", () => {
  const gib = 2 ** 30;
  const ascending = [strengthOf(1, gib), strengthOf(2, gib), strengthOf(2, 8 * gib), strengthOf(4096, 9000 * gib)];
  expect(ascending).toEqual([...new Set(ascending)].sort((a, b) => a - b));
  expect(ascending.at(-1)).toBe(1);
});

test.each(["open", 9] as const)(
  "with size %s the strongest leads, and a stronger newcomer does not replace it",
  async (size) => {
    const sim = new SimulatedCluster({ seed: 1, cluster: { size } });
    for (let slot = 0; slot < 8; slot++) await sim.start(slot, {}, { strength: slot === 4 ? 0.8 : 0.5 });
    sim.run(5500);
    expect(leadersSeenBy(sim.up)).toEqual(["m4"]);
    await sim.start(8, {}, { strength: 1 });
    expect(sim.until(() => sim.leaders()[0]?.name !== "m4", 20_000)).toBe(Infinity);
    expect(leadersSeenBy(sim.up)).toEqual(["m4"]);

    sim.member(4).process.crash();
    sim.run(5500);
    expect(leadersSeenBy(sim.up)).toEqual(["m8"]);
  },
);

test("with size open, each side of a partition has a leader, and one remains after it heals", async () => {
  const sim = await formed(6, { cluster: { size: "open" } });
  sim.network.partition(ips(sim.up.slice(0, 3)), ips(sim.up.slice(3)));
  sim.run(60_000);
  expect(sim.leaders()).toHaveLength(2);
  expect(() => sim.member(0).host.requireQuorum()).toThrow(/numeric `size`/);
  sim.network.heal();
  sim.run(10_000);
  expect(leadersSeenBy(sim.up)).toEqual(sim.leaders().map(({ name }) => name));
  expect(sim.leaders()).toHaveLength(1);
});

test.each([5, 3])(
  "of five members with size %i, a minority loses its leader before the majority has one",
  async (size) => {
    const sim = await formed(5, { cluster: { size } });
    const [leader] = sim.leaders();
    const [follower, ...majority] = sim.up.filter((member) => member !== leader);
    const events: string[] = [];
    for (const { host } of sim.up) {
      host.whileLeader(({ signal }) => {
        events.push("began");
        signal.addEventListener("abort", () => events.push("ended"));
      });
    }
    follower.host.on("quorum", (hasQuorum) => events.push(`follower's quorum: ${hasQuorum}`));
    sim.network.partition(ips([leader, follower]), ips(majority));
    sim.run(300_000);
    expect(events).toEqual(["began", "follower's quorum: false", "ended", "began"]);
    for (const { host } of [leader, follower]) expect(() => host.requireQuorum()).toThrow(NO_QUORUM);
    expect(leadersSeenBy([leader, follower])).toEqual([undefined]);
    for (const { host } of majority) host.requireQuorum();

    // The side that had the majority keeps its leader.
    sim.network.heal();
    sim.run(15_000);
    expect(events.slice(4)).toEqual(["follower's quorum: true"]);
    expect(leadersSeenBy(sim.up)).toEqual([sim.leaders()[0].name]);
  },
);

test("a member casts no vote during its first lease, so a restart cannot make it vote twice", async () => {
  const sim = await formed(2, { cluster: { size: 3 } });
  const [leader] = sim.leaders();
  const slot = 1 - sim.members.indexOf(leader);
  sim.member(slot).process.crash();
  await sim.start(slot);
  sim.run(3900);
  expect(leader.host.hasQuorum()).toBe(false);
  sim.run(1000);
  expect(leader.host.hasQuorum()).toBe(true);
});

test("members that keep restarting under new names do not raise the number of votes needed", async () => {
  const sim = await formed(3, { cluster: { size: 3 } });
  for (let restart = 0; restart < 10; restart++) {
    sim.member(2).process.crash();
    await sim.start(2, { name: `restart${restart}` });
    sim.run(2000);
  }
  expect(sim.member(0).host.hasQuorum()).toBe(true);
});

test("with no size nobody is elected, and whileLeader throws", async () => {
  const { host } = (await formed(2)).member(0);
  expect([host.leader(), host.hasQuorum()]).toEqual([undefined, false]);
  expect(() => host.whileLeader(() => {})).toThrow(/`size`/);
});

test("the election recovers from any corruption of its state", () => {
  const anyNumber = fc.integer({ min: -1e9, max: 1e9 });
  const slot = fc.nat(6);
  const corruption = fc.record({
    outlived: anyNumber,
    roundsAtTop: anyNumber,
    silentRounds: anyNumber,
    leader: slot,
    rivals: fc.array(
      fc.record({ slot, role: fc.constantFrom(...ROLES), rank: anyNumber, seq: anyNumber, heardMs: anyNumber }),
      { maxLength: 4 },
    ),
  });
  const property = fc.property(fc.array(corruption, { minLength: 4, maxLength: 4 }), (corruptions) => {
    const harness = new ProtocolHarness(1);
    // The last three peers do not run. They appear only in the corrupted state.
    const peers = Array.from({ length: 7 }, () => harness.identity());
    const nodes = corruptions.map(({ leader, rivals, ...counters }, index) => {
      const listed = new Map(rivals.map(({ slot: at, ...rival }) => [peers[at].id, rival]));
      const state: ElectionState = { ...counters, leaderId: peers[leader].id, rivals: listed };
      const election = new Election(
        peers[index],
        0.5,
        { ...PROFILES.lan.election, leaderBeepRounds: 1 },
        () => false,
        state,
      );
      const runner = harness.addMember(peers[index]);
      const turn = runner.attach("election", election, (event) => {
        if (event.type !== "beep") return;
        for (const other of nodes.filter((node) => node.election !== election)) {
          harness.clock.after(5, () =>
            other.runner.run(() => other.election.onBeep(peers[index].id, event.beep, other.turn)),
          );
        }
      });
      return { election, runner, turn };
    });
    const followed = (): (string | undefined)[] => [...new Set(nodes.map(({ election }) => election.leaderId))];
    harness.run(30_000);
    const [leaderId] = followed();
    expect(peers.slice(0, 4).map(({ id }) => id)).toContain(leaderId);
    expect(harness.until(() => String(followed()) !== leaderId, 5000, 250)).toBe(Infinity);
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test("a lease that has expired is not renewed under its term, although a smaller majority still votes", () => {
  const turn = manualTurn();
  let majority = 3;
  const options = { leaseMs: 1000, isVoter: true, startedWallMs: 0, majority: () => majority };
  const quorum = new Quorum({ id: "leader", address: "" }, options);
  const collectVotes = (atMs: number, voters: string[]) => {
    turn.nowMs = atMs;
    quorum.voteForSelf(turn);
    const vote = { type: "vote", askedMs: atMs, votedMs: atMs, forMs: 1000, term: quorum.term } as const;
    for (const id of voters) quorum.receive({ id, address: "" }, vote, turn);
    return quorum.lease?.term;
  };
  quorum.start(turn);
  const first = collectVotes(1000, ["a", "b"]);
  expect(collectVotes(1500, ["a"])).toBe(first);
  majority = 2;
  expect(collectVotes(2000, ["a"])).toBeGreaterThan(first);
});
