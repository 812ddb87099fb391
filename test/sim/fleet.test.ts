import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { simulateFleet } from "../../dist/sim/fleet/simulate.js";

async function simulate(seeds: number[], only?: string[]) {
  const reports = [];
  for await (const report of simulateFleet(seeds, only)) reports.push(report);
  return reports;
}

const watchbill = (...args: string[]) => promisify(execFile)(process.execPath, ["dist/cli/main.js", ...args]);

test("every guarantee holds through a fixed set of seeds, in which the faults take effect", async () => {
  const seeds = Array.from({ length: 30 }, (_, index) => index + 1);
  // A successor is claimed only while no other work waits, which is rare in a mixed workload.
  const reports = [...(await simulate(seeds)), ...(await simulate(seeds.slice(0, 5), ["successors", "kill"]))];
  expect(reports.filter(({ violation }) => violation).map(({ seed, violation }) => ({ seed, violation }))).toEqual([]);
  // A stack holds paths and line numbers, which would make the digest differ between machines.
  expect(reports.flatMap(({ trace }) => trace).find((line) => line.includes("stack"))).toBeUndefined();
  expect(reports.flatMap(({ tally }) => Object.keys(tally))).toEqual(
    expect.arrayContaining([
      "evictions: gone",
      "evictions: silent",
      "store: replies lost",
      "stale writes refused by the store",
      "steps that ran again",
      "tasks freed from an evicted node",
      "messages received",
      "streams read to their end",
      "batches of several tasks",
      "rounds continued",
      "successors claimed",
      "tasks deleted",
    ]),
  );
});

test("a seed gives the same trace, whatever ran before it and in whichever process", async () => {
  const [first, other, again] = await simulate([7, 8, 7]);
  expect(again.trace).toEqual(first.trace);
  expect(other.digest).not.toBe(first.digest);
  const { stdout } = await watchbill("simulate", "--seed", "8", "--trace");
  expect(stdout).toContain(other.trace.join("\n"));
  expect(stdout).toContain("Every guarantee held in 1 run");
});

test("a run leaves no async hook on, although its nodes were killed in mid-task", async () => {
  // Node gives promises an async id only while a hook is on.
  const script = `
    import { executionAsyncId } from "node:async_hooks";
    import { simulateFleet } from "./dist/sim/fleet/simulate.js";
    for await (const _ of simulateFleet([1, 2, 3, 4], ["timeouts", "sleeps", "kill"]));
    await new Promise((resolve) => setTimeout(resolve));
    await null;
    console.log(executionAsyncId());`;
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", script]);
  expect(stdout.trim()).toBe("0");
});

test("`--only` narrows a run to the kinds of work and of fault that it names", async () => {
  const { stdout } = await watchbill("simulate", "--only", "streams, kill", "--trace");
  expect(stdout).toMatch(/ users streams\n/);
  expect(stdout.match(/faults: .*/g)).toEqual(["faults: kill"]);
  await expect(watchbill("simulate", "--only", "stream")).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Choose among: messages, streams"),
  });
});

test("the command refuses a trace of many runs", async () => {
  await expect(watchbill("simulate", "--trace", "--runs", "2")).rejects.toMatchObject({ code: 2 });
});
