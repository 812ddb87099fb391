import { expectTypeOf } from "vitest";
import { connect, message, type Run, type Task, task } from "watchbill";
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

task("parsed", { input: z.string().transform(Number) }, (n, run) => run.continueAsNew(String(n + 1)));

async function helper(run: Run): Promise<void> {
  await run.sleep("nap", "1s");
}

// A message has its schema's input type where it is sent, and its output type where it is received.

const price = message("price", z.string().transform(Number));
const note = message<string>("note");
task("trader", async (_, run) => {
  expectTypeOf(await run.receive("a", price)).toBeNumber();
  expectTypeOf(await run.receive("b", note, { timeout: "1h" })).toEqualTypeOf<string | undefined>();
  expectTypeOf(await run.receive("c", "by name")).toBeUnknown();
  const first = await run.race("d", { price: run.receive("e", price), note: run.receive("f", note) });
  if (first.winner === "price") expectTypeOf(first.value).toBeNumber();
});
await connect().send("id", price, "1.5");
// @ts-expect-error The schema takes text.
await connect().send("id", price, 1.5);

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
