import { expect, test } from "vitest";
import type { SimulatedMember } from "../../../src/sim/gossip/simulated-cluster.js";
import { formed, seen } from "../helpers.js";

const KEYS = Array.from({ length: 10_000 }, (_, number) => `user:${number}`);
const ownersAt = ({ host }: SimulatedMember, count: number, keys = KEYS): string[][] =>
  keys.map((key) => host.owners(key, count).map(({ name }) => name));

test("keys are spread within 10%, and a lost member's keys alone move, each to its second owner", async () => {
  const sim = await formed(5);
  const before = ownersAt(sim.member(0), 2);
  expect(ownersAt(sim.member(1), 2, KEYS.slice(0, 100))).toEqual(before.slice(0, 100));
  for (const { name } of sim.up) {
    const share = (before.filter(([first]) => first === name).length / KEYS.length) * sim.up.length;
    expect(Math.abs(share - 1)).toBeLessThan(0.1);
  }
  sim.member(4).process.crash();
  sim.run(1000);
  expect(ownersAt(sim.member(0), 1).flat()).toEqual(before.map(([first, second]) => (first === "m4" ? second : first)));
});

test("the event fires when an owner comes or goes, but not for a suspicion or a member that is no voter", async () => {
  const sim = await formed(3);
  const { host } = sim.member(0);
  const counts: number[] = [];
  host.on("owners", () => counts.push(host.owners("key", 10).length));
  await sim.start(3, { voter: false });
  sim.member(2).process.pause();
  sim.until(() => seen(sim.member(0), "m2")?.status === "suspect", 5000);
  expect(counts).toEqual([]);
  sim.until(() => seen(sim.member(0), "m2")?.status === "dead", 30_000);
  sim.member(2).process.resume();
  sim.run(5000);
  await host.leave();
  expect(counts).toEqual([2, 3, 2]);
  expect(() => host.owners(1 as never)).toThrow(/`key`/);
  expect(() => host.owners("key", 0)).toThrow(/`count`/);
});

test("a dead member's evidence tells a refused connection from silence", async () => {
  const sim = await formed(4);
  sim.member(1).process.crash();
  sim.member(2).process.pause();
  sim.run(15_000);
  const evidence = ["m1", "m2", "m3"].map((name) => seen(sim.member(0), name)?.evidence);
  expect(evidence).toEqual(["refused", "silent", undefined]);
});

test("a member's first state is there when others first list it", async () => {
  const sim = await formed(8);
  const states: unknown[] = [];
  for (const { host } of sim.up) host.on("member", ({ state }) => states.push(state));
  const state = { port: 8080, since: new Date(0) };
  const { host } = await sim.start(8, { state });
  expect(host.members()[0].state).toEqual(state);
  sim.run(1000);
  expect(states).toEqual(Array(8).fill(state));
});
