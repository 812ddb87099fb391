import { expect, test } from "vitest";
import { swimAt } from "../../src/sim/gossip/experiments/convergence.js";
import { lossyCluster } from "../../src/sim/gossip/experiments/loss.js";
import { zonesAt } from "../../src/sim/gossip/experiments/zones.js";
import { faultRun } from "../../src/sim/gossip/fault-run.js";
import { EXPERIMENTS } from "../../src/sim/gossip/index.js";
import { toSvg } from "../../src/sim/gossip/plot.js";

// The full-size figures come from `watchbill simulate gossip`. These are the same experiments, made small.
const options = { seed: 1, progress: () => {} };

test("fault runs never have two quorum leaders, and always recover", async () => {
  const { rows, failures } = await (await EXPERIMENTS.faults()).run({ ...options, runs: 60 });
  expect(failures).toEqual([]);
  expect(rows[0]["Leaders' terms"]).toBeGreaterThan(100);
});

test("without a quorum, the same runs do find two leaders", async () => {
  let overlaps = 0;
  for (let seed = 1; overlaps === 0 && seed <= 20; seed++) overlaps = (await faultRun(seed, "open")).overlaps;
  expect(overlaps).toBeGreaterThan(0);
});

test("a seed reproduces its run exactly", async () => {
  const run = await faultRun(7);
  expect(await faultRun(7)).toEqual(run);
  expect((await faultRun(8)).fingerprint).not.toBe(run.fingerprint);
});

test("losing a tenth of all packets gets no member declared dead", async () => {
  expect(await lossyCluster(1, 15, 3)).toMatchObject({ dead: 0 });
});

test("a member sends two probe messages a second, whatever the size of the fleet", () => {
  for (const size of [8, 200]) expect(swimAt(size, 1, 1)["Probe messages per member per second"]).toBeCloseTo(2, 1);
});

test("the overlay settles into a tree, and heals after losing half its members", async () => {
  const { failures, charts } = await (await EXPERIMENTS.overlay()).run({ ...options, members: 300, runs: 5 });
  expect(failures).toEqual([]);
  expect(toSvg(charts[0]).match(/<polyline points="(\d+,\d+ ?){4}"/g)).toHaveLength(2);
});

test("a lower weight sends fewer probes across zones", () => {
  const [even, weighted] = [1, 0.25].map((weight) => zonesAt(weight, 1, 15, 1)["Probes across zones, B/s"]);
  expect(weighted).toBeLessThan(0.65 * even);
});

test("anti-entropy costs less than piggybacking only when changes are frequent", async () => {
  const { rows } = await (await EXPERIMENTS.bandwidth()).run({ ...options, members: 10 });
  const isCheaper = rows.map((row) => row["Anti-entropy, B/s"] < row["Piggybacking, B/s"]);
  expect([isCheaper[0], isCheaper.at(-1)]).toEqual([false, true]);
});

test("a leader is elected while the two best members flap, but only with the rank bonus", async () => {
  const { rows } = await (await EXPERIMENTS.flapping()).run({ ...options, runs: 2, members: 6 });
  expect(rows.map(({ Elected }) => Elected)).toEqual([2, 2, 0, 0]);
});

test("a settled election costs one beep a round, whatever the size of the fleet", async () => {
  const { rows, failures } = await (await EXPERIMENTS.election()).run({ ...options, members: 8 });
  expect([rows.map((row) => row["Steady: beeps a round"]), failures]).toEqual([[1, 1], []]);
});

test("news that rides on probes costs no packets of its own, and takes longer", async () => {
  const { rows } = await (await EXPERIMENTS.piggyback()).run({ ...options, members: 12, runs: 1 });
  const [swim, onProbes, plumtree, idsOnProbes] = rows;
  expect(onProbes["Packets a member"]).toBeCloseTo(0, 0);
  expect(onProbes["To all, s"]).toBeGreaterThan(Number(swim["To all, s"]));
  expect(idsOnProbes["Packets a member"]).toBeLessThan(Number(plumtree["Packets a member"]));
});
