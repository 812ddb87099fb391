import { expect, test } from "vitest";
import type { SimulatedCluster } from "../../../src/sim/gossip/simulated-cluster.js";
import { formed } from "../helpers.js";

/** Runs the simulation for longer than a request's timeout, and gives the request's answer or its error. */
async function outcomeOf(sim: SimulatedCluster, request: Promise<unknown>): Promise<unknown> {
  const outcome = request.catch((error: unknown) => error);
  await sim.clock.advance(10);
  sim.run(5000);
  return outcome;
}

/** Two members, of which the second records the requests that it runs. */
async function pair() {
  const sim = await formed(2);
  const ran: unknown[] = [];
  sim.member(1).host.handle("run", (value) => ran.push(value));
  return { sim, ran, asker: sim.member(0).host, target: sim.member(1) };
}

test("every member answers, whether it is a neighbour, a stranger or the asker itself", async () => {
  const sim = await formed(9);
  for (const { host, name } of sim.up) host.handle("who", async (value, { from }) => [name, from, value]);
  const { host } = sim.member(0);
  const answers = Promise.all(host.members().map((member) => host.ask(member, "who", new Date(0))));
  expect(await outcomeOf(sim, answers)).toEqual(host.members().map(({ name }) => [name, "m0", new Date(0)]));
});

test("a request is refused by an unknown member, an unknown topic and a removed handler", async () => {
  const { sim, asker, target } = await pair();
  target.host.handle("removed", () => 1)();
  for (const [name, topic] of [
    ["nobody", "run"],
    ["m1", "other"],
    ["m1", "removed"],
  ]) {
    expect(await outcomeOf(sim, asker.ask(name, topic))).toMatchObject({
      code: "REFUSED",
      details: { member: name, topic },
    });
  }
});

test("a request to a crashed member is refused once its link is known to be broken", async () => {
  const { sim, asker, target } = await pair();
  target.process.crash();
  const written = asker.ask("m1", "run").catch((error: unknown) => error);
  sim.run(5);
  expect(await outcomeOf(sim, asker.ask("m1", "run"))).toMatchObject({
    code: "REFUSED",
    message: expect.stringMatching(/port refuses/),
  });
  expect(await written).toMatchObject({ code: "TIMEOUT" });
});

test("of the requests to a frozen member, one that timed out runs later, and one that was refused never does", async () => {
  const { sim, ran, asker, target } = await pair();
  target.process.pause();
  const written = asker.ask("m1", "run", "written", { timeout: 100 }).catch((error: unknown) => error);
  sim.until(() => asker.stats().links === 0, 5000);
  const held = asker.ask("m1", "run", "held back", { timeout: 100 }).catch((error: unknown) => error);
  sim.run(100);
  target.process.resume();
  sim.run(10_000);
  expect([await written, await held]).toMatchObject([
    { code: "TIMEOUT" },
    { code: "REFUSED", message: expect.stringMatching(/no connection/) },
  ]);
  expect(ran).toEqual(["written"]);
});

test.each([
  ["throws", () => JSON.parse("{"), /JSON/],
  ["rejects with another request's refusal", undefined, /no member has that name/],
  ["returns a function", () => () => {}, /The reply/],
  ["returns too much", () => "x".repeat(70_000), /The reply/],
])("a handler that %s fails the request, with a code that says that it ran", async (_what, handler, message) => {
  const { sim, asker, target } = await pair();
  target.host.handle("bad", handler ?? (() => target.host.ask("nobody", "run")));
  expect(await outcomeOf(sim, asker.ask("m1", "bad"))).toMatchObject({
    code: "UNCAUGHT",
    message: expect.stringMatching(message),
  });
});

test("an abort or leaving ends the wait at once", async () => {
  const { asker } = await pair();
  const controller = new AbortController();
  const aborted = asker.ask("m1", "run", 1, { signal: controller.signal });
  controller.abort(new Error("enough"));
  await expect(aborted).rejects.toThrow("enough");
  const abandoned = asker.ask("m1", "run");
  void asker.leave();
  await expect(abandoned).rejects.toMatchObject({ code: "TIMEOUT" });
  await expect(asker.ask("m1", "run")).rejects.toMatchObject({ code: "REFUSED" });
});

test("bad arguments are named", async () => {
  const { asker, target } = await pair();
  expect(() => target.host.handle("run", () => {})).toThrow(/no handler on this member yet/);
  await expect(asker.ask(undefined as never, "run")).rejects.toThrow(/`member`/);
  await expect(asker.ask("m1", "run", 1, { timeout: 0 })).rejects.toThrow(/`timeout`/);
  await expect(asker.ask("m1", "run", "x".repeat(70_000))).rejects.toMatchObject({ code: "VALUE_TOO_LARGE" });
});
