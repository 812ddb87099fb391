import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadEnvFiles } from "../../src/cli/connection/env-file.js";
import { SourceWatcher } from "../../src/cli/run/source-watcher.js";
import { connectClient, emptyItems } from "../support/nodes.js";
import { tempFolder } from "../support/stores.js";
import { project, runWorkers, until, watchbill } from "./cli.js";

const define = (name: string, handler = "() => {}", options = "{}") =>
  `import { task } from "watchbill"; export const ${name} = task("${name}", ${options}, ${handler});`;
const BROKEN = 'throw new Error("This file must not be loaded.")';
const lastEvent = (stdout: string) => JSON.parse(stdout.trim().split("\n").at(-1) as string);

describe.concurrent("watchbill run", () => {
  test("--once runs folders and files with --env-file, and says whether a task died", async ({ onTestFinished }) => {
    const cwd = project(onTestFinished, {
      "jobs/mail/send.mjs": define("send", "() => [process.env.FROM_FILE, process.env.ALREADY_SET]"),
      "jobs/index.mjs": 'export * from "./mail/send.mjs"; export const options = { slots: 1 };',
      "jobs/send.test.mjs": BROKEN,
      "jobs/node_modules/a.mjs": BROKEN,
      "jobs/types.d.ts": BROKEN,
      "die.mjs": define("die", "() => Promise.reject(Error())", "{ retries: 0 }"),
      "a.env": "WATCHBILL_STORE=from-file.db\nFROM_FILE=first\nALREADY_SET=file",
      "b.env": "FROM_FILE=second",
    });
    const run = (...args: string[]) =>
      watchbill([...args, "--env-file", "a.env", "--env-file=b.env", "--json"], { cwd, env: { ALREADY_SET: "shell" } });
    const client = connectClient({ location: join(cwd, "from-file.db") }, onTestFinished);
    const [sent] = await client.enqueueMany("send", emptyItems(20));
    expect(await run("enqueue", "die")).toMatchObject({ code: 0 });
    const { code, stdout } = await run("run", "jobs", "die.mjs", "--once", "--workers", "2");
    expect([code, lastEvent(stdout)]).toMatchObject([3, { event: "drained", done: 20, dead: 1 }]);
    expect(await client.result(sent.id)).toEqual(["second", "shell"]);
  });

  test("--once takes over the task of a run that was killed", async ({ onTestFinished }) => {
    const handler =
      '() => process.env.HANG && (process.kill(process.ppid, "SIGKILL"), process.kill(process.pid, "SIGKILL"))';
    const cwd = project(onTestFinished, { "tasks.mjs": define("job", handler) });
    await connectClient({ location: join(cwd, "s.db") }, onTestFinished).enqueue("job");
    const args = ["run", "tasks.mjs", "--once", "--store", "s.db", "--json"];
    expect(await watchbill(args, { cwd, env: { HANG: "1" } })).toMatchObject({ code: null });
    const { code, stdout } = await watchbill(args, { cwd });
    expect([code, lastEvent(stdout)]).toMatchObject([0, { done: 1 }]);
  });

  test("refuses two exports of `options`", async ({ onTestFinished }) => {
    const cwd = project(onTestFinished, {
      "a.mjs": "export const options = {};",
      "b.mjs": "export const options = {};",
    });
    const { code, stderr } = await watchbill(["run", "."], { cwd });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/Both .*a\.mjs and .*b\.mjs export `options`/)]);
  });

  test("names the files that define two tasks with one name", async ({ onTestFinished }) => {
    const cwd = project(onTestFinished, { "a copy.mjs": define("mail"), "a.mjs": define("mail") });
    const { code, stderr } = await watchbill(["run", "."], { cwd });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/"mail", in .*a copy\.mjs and .*a\.mjs/)]);
  });

  test("--watch drains, restarts on new code, and waits out code that does not load", async ({ onTestFinished }) => {
    const handler = `async (file) => {
      while (file && !existsSync(file)) await new Promise((resolve) => setTimeout(resolve, 10));
      return word + process.env.MARK;
    }`;
    const cwd = project(onTestFinished, {
      "jobs/say.mjs": `import { existsSync } from "node:fs"; import { word } from "../word.mjs"; ${define("say", handler)}`,
      "word.mjs": 'export const word = "old";',
      ".env": "MARK=.",
    });
    const write = (name: string, text: string) => writeFileSync(join(cwd, name), text);
    const client = connectClient({ location: join(cwd, "s.db") }, onTestFinished);
    const args = ["--watch", "--store", "s.db", "--env-file", ".env"];
    const { events, child, ended } = await runWorkers("jobs", args, onTestFinished, { cwd });
    const slow = await client.enqueue("say", "release");
    await until(async () => (await client.get(slow.id))?.state === "running");

    write("word.mjs", "export const word = ;");
    await until(() => events("restarting").length === 1);
    write("release", "");
    expect(await client.result(slow.id)).toBe("old.");
    await until(() => events("failed").length === 1);
    expect(events("failed")[0].message).toMatch(/could not be loaded/);

    write("word.mjs", 'export { word } from "./lib/word.mjs";');
    write(".env", "MARK=!");
    await until(() => events("failed").length === 2);
    mkdirSync(join(cwd, "lib"));
    write("lib/word.mjs", 'export const word = "new";');
    expect(await client.result((await client.enqueue("say")).id)).toBe("new!");

    write("jobs/added.mjs", define("added", '() => "added"'));
    expect(await client.result((await client.enqueue("added")).id)).toBe("added");
    child.kill("SIGINT");
    expect([(await ended).code, existsSync(join(cwd, "unwritten"))]).toEqual([0, false]);
  });
});

test.for(["package.json", "node_modules/.package-lock.json", "node_modules/.modules.yaml", "tsconfig.base.json"])(
  "--watch notices a new %s above the task files",
  async (name, { onTestFinished }) => {
    const cwd = project(onTestFinished, { "src/jobs/mail.mjs": 'import "not-yet-installed";' });
    const watcher = new SourceWatcher([join(cwd, "src/jobs")], []);
    await watcher.takeSnapshot();
    writeFileSync(join(cwd, name), "{}");
    expect(await watcher.nextChange(AbortSignal.timeout(20_000), true)).toBe(join(cwd, name));
  },
);

describe("--env-file", () => {
  function load(bytes: string | Buffer, cleanUp) {
    const file = join(tempFolder(cleanUp), ".env");
    writeFileSync(file, bytes);
    const before = { ...process.env };
    loadEnvFiles([file]);
    const added = Object.entries(process.env).filter(([name]) => !(name in before));
    loadEnvFiles([]);
    return Object.fromEntries(added);
  }

  test("reads UTF-8 as Windows saves it, and says what is wrong with another encoding", ({ onTestFinished }) => {
    const text = '\uFEFFENV_A=é\r\nENV_B="1\r\n2"\r\n';
    expect(load(text, onTestFinished)).toEqual({ ENV_A: "é", ENV_B: "1\n2" });
    expect(() => load(Buffer.from(text, "utf16le"), onTestFinished)).toThrow(/\.env is not UTF-8 text\. Save it/);
  });

  test("loses no variable to the line before it", ({ onTestFinished }) => {
    const text = "  # indented\nENV_A=1\n  \nENV_B=2\nstray words\nENV_C=\nENV_D=4\n# ENV_E=5";
    expect(load(text, onTestFinished)).toEqual({ ENV_A: "1", ENV_B: "2", ENV_C: "", ENV_D: "4" });
  });

  test("reads quotes, comments and `export` as Node does", ({ onTestFinished }) => {
    const text = [
      "export ENV_A = a=b c # comment",
      'ENV_B="x # \\n" # comment',
      "ENV_C='\\n\nENV_NOT=$HOME'",
      'ENV_D=`{"a": 1}`',
      'ENV_E="unclosed',
    ].join("\n");
    expect(load(text, onTestFinished)).toEqual({
      ENV_A: "a=b c",
      ENV_B: "x # \n",
      ENV_C: "\\n\nENV_NOT=$HOME",
      ENV_D: '{"a": 1}',
      ENV_E: '"unclosed',
    });
  });
});
