import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, type TestContext, test } from "vitest";
import { type Child, type Exit, supervisor } from "watchbill/supervision";

const execArgv = ["--require", fileURLToPath(new URL("./fixtures/mute.cjs", import.meta.url))];
const TYPESCRIPT = `enum Word { Hello = "hello" }
export default ({ send }: { send(word: Word): void }) => send(Word.Hello);`;

/** A supervisor, not yet started, of one transient child whose module is `source`. */
async function supervise(context: TestContext, kind: "thread" | "process", file: string, source: string, more = {}) {
  const folder = await mkdtemp(join(tmpdir(), "watchbill-child-"));
  const module = join(folder, file);
  await writeFile(module, source);
  const where = kind === "thread" ? { thread: module } : { process: module, execArgv };
  const child: Child = { id: "a", restart: "transient", ...where, ...more };
  const tree = supervisor({ children: [child] });
  const seen = { exits: [] as Exit[], messages: [] as unknown[] };
  tree.on("exit", (exit) => seen.exits.push(exit));
  tree.on("message", ({ message }) => seen.messages.push(message));
  context.onTestFinished(async () => {
    await tree.stop();
    await rm(folder, { recursive: true });
  });
  return { tree, seen };
}

describe.concurrent.for(["thread", "process"] as const)("a %s", (kind) => {
  test.for([
    ["compiled.cjs", `exports.__esModule = true; exports.default = ({ send }) => send("hello");`],
    ["module.mts", TYPESCRIPT],
    ["commonjs.ts", TYPESCRIPT],
  ])("calls the default export of %s", async ([file, source], context) => {
    const { tree, seen } = await supervise(context, kind, file, source);
    await tree.start();
    await context.expect.poll(() => seen.exits).toMatchObject([{ reason: "normal" }]);
    context.expect(seen.messages).toEqual(["hello"]);
  });

  test.for([
    ["syntax.mjs", "export default (", /Unexpected end of input/],
    ["syntax.cjs", "module.exports = (;", /Unexpected token/],
    ["throws.mjs", `throw new Error("no settings");`, /no settings/],
    ["syntax.mts", "export default (", /Unexpected end of file/],
    ["cause.mjs", `throw new Error("bad reply", { cause: { retry() {} } });`, /bad reply/],
  ] as const)("fails the start if %s cannot be loaded", async ([file, source, message], context) => {
    const { tree } = await supervise(context, kind, file, source);
    await context.expect(tree.start()).rejects.toThrow(message);
  });

  test.for([
    [`new DOMException("late", "TimeoutError")`, { name: "TimeoutError", message: "late" }],
    [`Object.assign(new Error("late"), { name: "ApiError", code: "E1" })`, { name: "ApiError", code: "E1" }],
  ] as const)("that throws %s reports that error", async ([thrown, error], context) => {
    const source = `export default () => { throw ${thrown}; };`;
    const { tree, seen } = await supervise(context, kind, "throws.mjs", source, { restart: "temporary" });
    await tree.start();
    await context.expect.poll(() => seen.exits).toMatchObject([{ reason: "crashed", error }]);
  });

  test.for([
    ["waits for ever", "for (;;) await new Promise((resolve) => setTimeout(resolve, 1000));"],
    ["blocks for ever", "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);"],
    ["exits at once", "process.exit(3);"],
  ])("has started if it is a plain script that %s", async ([, source], context) => {
    const { tree } = await supervise(context, kind, "script.mjs", source, { stopTimeout: 50 });
    await context.expect(tree.start()).resolves.toBeUndefined();
  });
});

test.concurrent("a process that returns after a SIGTERM from elsewhere has crashed, and is restarted", async (context) => {
  const source = `export default ({ signal, ready }) => new Promise((resolve) => { signal.onabort = resolve; ready(); });`;
  const { tree, seen } = await supervise(context, "process", "polite.mjs", source, { waitForReady: true });
  await tree.start();
  process.kill(tree.children()[0]?.pid as number, "SIGTERM");
  await context.expect.poll(() => seen.exits.length).toBe(1);
  context.expect(seen.exits).toMatchObject([{ reason: "crashed", signal: "SIGTERM" }]);
  context.expect(tree.children()).toMatchObject([{ restarts: 1 }]);
});
