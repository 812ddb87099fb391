import { expectTypeOf } from "vitest";
import { type Run, type Task, task } from "watchbill";
import { z } from "zod";

// `continueAsNew` takes the task's input, and adds nothing to its output.

const countdown = task("countdown", async (left: number, run) => {
  // @ts-expect-error The input is a number.
  if (left < 0) return run.continueAsNew("again");
  // @ts-expect-error The input is required.
  if (left > 9) return run.continueAsNew();
  await helper(run);
  return left > 0 ? run.continueAsNew(left - 1) : "lift-off";
});
expectTypeOf(countdown).toExtend<Task<number, string>>();
task("endless", (_, run) => run.continueAsNew());
task("checked", { input: z.number(), output: z.string() }, async (n, run) => (n ? run.continueAsNew(n - 1) : "end"));

async function helper(run: Run): Promise<void> {
  await run.sleep("nap", "1s");
}

// A generic function may wrap a step.

function logged<Value>(run: Run, name: string, work: () => Promise<Value>): Promise<Value> {
  return run.step(name, work);
}

async function timed<Value>(run: Run, name: string, work: () => Promise<Value>): Promise<Value> {
  const { value } = await run.step(name, async () => ({ value: await work(), at: new Date() }));
  return run.transaction(`${name} saved`, async () => value);
}

task("wrapped", async (_, run) => {
  expectTypeOf(await logged(run, "a", async () => 1)).toBeNumber();
  expectTypeOf(await timed(run, "b", async () => "text")).toBeString();
  // @ts-expect-error A function cannot be stored.
  await run.step("c", async () => ({ callback() {} }));
});
