import { expect, test } from "vitest";
import { swimAt } from "../../src/sim/gossip/experiments/convergence.js";
import { lossyFleet } from "../../src/sim/gossip/experiments/loss.js";
import { zonesAt } from "../../src/sim/gossip/experiments/zones.js";
import { faultRun } from "../../src/sim/gossip/fault-run.js";
import { EXPERIMENTS, toSvg } from "../../src/sim/gossip/index.js";

// The full-size figures come from `watchbill simulate gossip`. These are the same experiments, made small.
const trial = { seed: 1, progress: () => {} };

test("fault runs never have two quorum leaders, and always recover", async () => {
  const { rows, failures } = await EXPERIMENTS.faults.run({ ...trial, runs: 60 });
  expect(failures).toEqual([]);
  expect(rows[0]["Leaders' terms"]).toBeGreaterThan(100);
});

test("the same runs do find two leaders when no quorum is asked for", async () => {
  let overlaps = 0;
  for (let seed = 1; overlaps === 0 && seed <= 20; seed++) overlaps = (await faultRun(seed, "open")).overlaps;
  expect(overlaps).toBeGreaterThan(0);
});

test("a seed reproduces its run exactly", async () => {
  const run = await faultRun(7);
  expect(await faultRun(7)).toEqual(run);
  expect((await faultRun(8)).fingerprint).not.toBe(run.fingerprint);
});

test("a leader is elected while the two best members flap", async () => {
  expect((await EXPERIMENTS.flapping.run({ ...trial, runs: 3, members: 6 })).failures).toEqual([]);
});

test("losing a tenth of all packets kills nobody", async () => {
  expect(await lossyFleet(1, 15, 3)).toMatchObject({ dead: 0 });
});

test("a member sends two probe messages a second, whatever the size of the fleet", () => {
  for (const size of [8, 200]) expect(swimAt(size, 1, 1)["Probe messages per member per second"]).toBeCloseTo(2, 1);
});

test("the overlay settles into a tree, and heals after losing half its members", async () => {
  const { failures, charts } = await EXPERIMENTS.overlay.run({ ...trial, members: 300, runs: 5 });
  expect(failures).toEqual([]);
  expect(toSvg(charts[0]).match(/<polyline points="(\d+,\d+ ?){4}"/g)).toHaveLength(2);
});

test("a lower weight sends fewer probes across zones", () => {
  const [even, weighted] = [1, 0.25].map((weight) => zonesAt(weight, 1, 15, 1)["Probes across zones, B/s"]);
  expect(weighted).toBeLessThan(0.65 * even);
});

test("anti-entropy costs less than piggybacking only when changes are frequent", async () => {
  const { rows } = await EXPERIMENTS.bandwidth.run({ ...trial, members: 10 });
  const isCheaper = rows.map((row) => row["Anti-entropy, B/s"] < row["Piggybacking, B/s"]);
  expect([isCheaper[0], isCheaper.at(-1)]).toEqual([false, true]);
});
