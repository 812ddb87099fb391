import { execFile } from "node:child_process";
import { cpSync, existsSync, readdirSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { connectClient } from "../support/nodes.js";
import { newStore, onBothStores, type StoreKind, tempFolder } from "../support/stores.js";
import { fixture, project, ROOT, runWorkers, until, watchbill } from "./cli.js";

async function fleet(kind: StoreKind, cleanUp, { workers = 1, args = [] as string[] } = {}) {
  const store = await newStore(kind, cleanUp);
  const client = connectClient(store, cleanUp);
  const folder = tempFolder(cleanUp);
  const run = await runWorkers(fixture("tasks.ts"), ["--store", store.location, ...args], cleanUp, { workers });
  /** Resolves once the task is running. */
  const hold = async () => {
    const [begun, release] = [join(folder, "begun"), join(folder, "release")];
    const { id } = await client.enqueue("held", { begun, release });
    await until(() => existsSync(begun));
    return { id, release: () => writeFileSync(release, "") };
  };
  const finished = async (id: string) => {
    await client.result(id);
    return (await client.get(id))!;
  };
  return { store, client, run, hold, finished };
}

const takeovers = ({ history }) => history.filter(({ kind }) => kind === "taken-over").map(({ grounds }) => grounds);

describe.concurrent("supervising workers", () => {
  test("a handler that blocks its event loop for 15 s runs once, and its worker lives", async ({ onTestFinished }) => {
    const { client, run, finished } = await fleet("sqlite", onTestFinished, { workers: 2 });
    const { id } = await client.enqueue("blocking", 15_000);
    expect(await finished(id)).toMatchObject({ attempts: 1, crashes: 0 });
    expect(run.events("lost")).toEqual([]);
  });

  test.for([
    ["a microtask", { message: "thrown in a microtask" }],
    ["an abort listener", { code: "TIMEOUT" }],
  ] as const)("an error thrown in %s is traced to its task", async ([where, error], { onTestFinished }) => {
    const { client, run, hold, finished } = await fleet("sqlite", onTestFinished);
    const neighbour = await hold();
    const { id } = await client.enqueue("throws in callback", where);
    await expect(client.result(id)).rejects.toMatchObject({ cause: error });
    await until(() => run.output.stderr.includes(`thrown in ${where}`));
    neighbour.release();
    expect([await finished(neighbour.id), run.events("lost")]).toMatchObject([{ attempts: 1, crashes: 0 }, []]);
  });

  test("an uncaught error fails the attempt that left it, and the worker lives", async ({ onTestFinished }) => {
    const { client, run, hold, finished } = await fleet("sqlite", onTestFinished);
    const neighbour = await hold();
    await finished((await client.enqueue("careless", "rejects later")).id);
    const errorOf = async (how) =>
      client.result((await client.enqueue("careless", how)).id).catch(({ cause }) => cause);
    expect([await errorOf("rejects"), await errorOf("throws")]).toMatchObject([
      { name: "RangeError", message: "forgot to await" },
      { name: "SyntaxError" },
    ]);
    await until(() => run.output.stderr.includes("uncaught after its attempt"));
    neighbour.release();
    expect([await finished(neighbour.id), run.events("lost")]).toMatchObject([{ attempts: 1, crashes: 0 }, []]);
  });

  onBothStores((kind) => {
    test("of a task that kills every process and fifty harmless ones, only it dies", async ({ onTestFinished }) => {
      const { client, run } = await fleet(kind, onTestFinished);
      await client.enqueueMany("harmless", Array(50).fill({ delay: "500ms" }));
      const { id } = await client.enqueue("poison", undefined, { delay: "550ms", priority: 1 });
      await expect(client.result(id)).rejects.toMatchObject({ code: "TASK_DEAD" });
      expect((await client.get(id))?.error?.code).toBe("CRASHED");
      await until(async () => (await client.counts({ name: "harmless" })).done === 50);
      expect(run.events("lost").map(({ why }) => why)).toEqual(Array(5).fill("was ended by SIGKILL"));
      expect(run.child.exitCode).toBeNull();
    });

    test("a worker that freezes inside a transaction is killed and replaced", async ({ onTestFinished }) => {
      const { store, client, run, finished } = await fleet(kind, onTestFinished);
      await store.query("create table ledger (fence integer)");
      const { id } = await client.enqueue("freezing");
      await finished(id);
      await until(async () => takeovers(await client.get(id)).join() === "frozen");
      expect(await store.query("select fence from ledger")).toEqual([{ fence: 2 }]);
      expect(run.events("lost")).toMatchObject([{ why: expect.stringContaining("frozen") }]);
    });
  });

  test("a process whose handler loops past its timeout is replaced", async ({ onTestFinished }) => {
    const { client, run, finished } = await fleet("sqlite", onTestFinished);
    const { id } = await client.enqueue("endless");
    expect(takeovers(await finished(id))).toEqual(["blocked"]);
    const [first, second] = run.events("ready");
    expect(run.events("lost")).toMatchObject([{ pid: first.pid }]);
    expect(second.pid).not.toBe(first.pid);
  });

  test("SIGTERM lets a running task finish, and gives up every lease", async ({ onTestFinished }) => {
    const { store, client, run, hold, finished } = await fleet("sqlite", onTestFinished, { workers: 2 });
    expect(run.events("serving")[0]).toMatchObject({ store: store.location, singletons: ["keeper"] });
    expect(run.events("serving")[0].tasks).not.toContain("only-a-name");
    expect(await client.result((await client.enqueue("greet", "Ada")).id)).toBe("Hello, Ada");
    const task = await hold();
    run.child.kill("SIGTERM");
    await until(async () => (await store.query("select id from watchbill.nodes")).length === 1);
    task.release();
    expect((await run.ended).code).toBe(0);
    expect(await finished(task.id)).toMatchObject({ attempts: 1 });
    expect(await store.query("select id from watchbill.nodes")).toEqual([]);
  });

  test("a task that outlasts --grace is released", async ({ onTestFinished }) => {
    const { client, run, hold } = await fleet("sqlite", onTestFinished, { args: ["--grace", "100ms"] });
    const { id } = await hold();
    run.child.kill("SIGINT");
    expect((await run.ended).code).toBe(0);
    expect(await client.get(id)).toMatchObject({ state: "waiting", crashes: 0 });
  });

  test("a second Ctrl-C ends the workers at once, and the exit code says so", async ({ onTestFinished }) => {
    const { run, hold } = await fleet("sqlite", onTestFinished, { args: ["--grace", "1h"] });
    await hold();
    await until(() => !run.child.kill("SIGINT") || run.events("stopped").length > 0);
    await run.ended;
    expect(run.events("stopped")).toMatchObject([{ killed: 1 }]);
    expect(run.child.exitCode).not.toBe(0);
  });

  test("not even a frozen worker outlives a supervisor that is killed", async ({ onTestFinished }) => {
    const { run } = await fleet("sqlite", onTestFinished);
    process.kill(run.events("ready")[0].pid, "SIGSTOP");
    run.child.kill("SIGKILL");
    // The worker holds the same pipes open for as long as it exists.
    expect((await run.ended).code).toBeNull();
  });
});

describe.concurrent("--http", () => {
  test("one port reports on all workers, through a crash and a drain", async ({ onTestFinished }) => {
    const { run, hold } = await fleet("sqlite", onTestFinished, { workers: 2, args: ["--http", "0"] });
    const { url, link } = await until(() => run.events("http")[0]);
    const status = async (path: string, headers = {}) => (await fetch(url + path, { headers })).status;
    expect(await status("/api/summary")).toBe(401);
    expect(await status("/api/summary", { authorization: `Bearer ${link.split("#token=")[1]}` })).toBe(200);
    const metrics = async () => (await fetch(`${url}/metrics`)).text();
    await until(async () => /worker="1"/.test(await metrics()) && /worker="2"/.test(await metrics()));
    process.kill(run.events("ready")[0].pid, "SIGKILL");
    expect(await status("/livez")).toBe(200);
    await until(async () => run.events("ready").length === 3 && (await status("/readyz")) === 200);

    const task = await hold();
    run.child.kill("SIGTERM");
    await until(async () => (await status("/readyz")) === 503);
    expect(await status("/livez")).toBe(200);
    task.release();
    expect((await run.ended).code).toBe(0);
  });

  test("--no-token opens the dashboard on loopback, and nowhere else", async ({ onTestFinished }) => {
    const { store, run } = await fleet("sqlite", onTestFinished, { args: ["--http", "0", "--no-token"] });
    const { url, link } = await until(() => run.events("http")[0]);
    expect([link, (await fetch(`${url}/api/summary`)).status]).toEqual([url, 200]);
    const exposed = await watchbill(["dashboard", "--http", "0.0.0.0:0", "--no-token", "--store", store.location]);
    expect(exposed).toMatchObject({ code: 2, stderr: expect.stringContaining("without a token") });
  });

  test("a file's own `http` is served once, and a port in use ends the command", async ({ onTestFinished }) => {
    const token = "0123456789abcdef";
    const cwd = project(onTestFinished, {
      "tasks.mjs": `import { task } from "watchbill";
        export const a = task("a", () => 1), options = { http: { port: 0, token: "${token}" } };`,
    });
    const run = await runWorkers("tasks.mjs", [], onTestFinished, { cwd });
    const { url } = await until(() => run.events("http")[0]);
    expect((await fetch(`${url}/metrics`)).status).toBe(401);
    expect((await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${token}` } })).status).toBe(200);
    expect(run.output.stdout).not.toContain(token);
    const second = await watchbill(["run", "tasks.mjs", "--workers", "2", "--http", new URL(url).port], { cwd });
    expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining("the port is in use") });
  });
});

describe.concurrent("task files", () => {
  const valid = 'import { task } from "watchbill"; export const a = task("a", () => 1);';

  test("one that exports a batch runs it", async ({ onTestFinished }) => {
    const text = 'import { batch } from "watchbill"; export const a = batch("a", { max: 2 }, () => {});';
    const cwd = project(onTestFinished, { "tasks.ts": text });
    expect(await watchbill(["run", "tasks.ts", "--once", "--workers", "1"], { cwd })).toMatchObject({ code: 0 });
  });

  test.for([
    ["has a syntax error", "export const a = (;", /could not be loaded\.\n[^]*tasks\.ts:1:\d+: ERROR: Unexpected ";"/],
    [
      "throws",
      '\nthrow new Error("no API key");',
      /could not be loaded\.\nError: no API key\n( +at .*tasks\.ts:2:\d+\)?\n)+$/,
    ],
    ["exports nothing to run", "export const a = 1;", /exports nothing to run/],
    ["has only a name", 'import { task } from "watchbill"; export const a = task("a");', /"a" has no handler/],
    ["has a misspelt option", `${valid} export const options = { slot: 1 };`, /no option "slot"/],
    ["ends its process", "process.exit(0);", /did not finish starting: its process exited with code 0/],
  ] as const)("one that %s fails once, and says why", async ([, text, message], { onTestFinished }) => {
    const cwd = project(onTestFinished, { "tasks.ts": text });
    const { code, stderr } = await watchbill(["run", "tasks.ts", "--workers", "4"], { cwd });
    expect(stderr).toMatch(message);
    expect(stderr.match(/^error:/gm)).toHaveLength(1);
    expect(code).toBe(1);
    expect(existsSync(join(cwd, "watchbill.db"))).toBe(false);
  });

  test("one that breaks later ends the command once no worker is left", async ({ onTestFinished }) => {
    const cwd = project(onTestFinished, { "tasks.mjs": valid });
    const run = await runWorkers("tasks.mjs", [], onTestFinished, { cwd });
    writeFileSync(join(cwd, "tasks.mjs"), 'throw new Error("half deployed");');
    process.kill(run.events("ready")[0].pid, "SIGKILL");
    expect(await run.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("half deployed") });
  });

  test("CommonJS, lists of tasks and the file's own store are taken", async ({ onTestFinished }) => {
    const cwd = project(onTestFinished, {
      "tasks.cjs": `const { task } = require("watchbill");
        module.exports = { all: [task("a", () => 1)], options: { store: "own.db", tasks: [task("b", () => 2)] } };`,
    });
    const run = await runWorkers("tasks.cjs", [], onTestFinished, { cwd });
    expect(run.events("serving")).toMatchObject([{ tasks: ["a", "b"], store: join(realpathSync(cwd), "own.db") }]);
  });

  test("a file may import another copy of the package", async ({ onTestFinished }) => {
    const cwd = tempFolder(onTestFinished);
    const copy = join(cwd, "node_modules/watchbill");
    for (const part of ["dist", "package.json"]) cpSync(join(ROOT, part), join(copy, part), { recursive: true });
    symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
    writeFileSync(
      join(cwd, "tasks.ts"),
      `import { ANY, PermanentError, StepError, sql, task } from "watchbill";
      export const child = task("child", (n: number) => n + 1);
      export const parent = task("parent", async (_: unknown, run) => {
        await run.transaction("create", (tx) => tx.sql\`create table ledger (n integer)\`);
        await run.write("insert", sql\`insert into ledger values (1)\`);
        const caught = await run.step("fail", () => { throw new PermanentError("no"); }).catch((error) => error);
        const [settled] = await run.join("join", [await run.spawn("spawn", child, 1)]);
        return [caught instanceof StepError, settled.status, await run.waitFor("wait", ["go", ANY])];
      });`,
    );
    const client = connectClient({ location: join(cwd, "watchbill.db") }, onTestFinished);
    await runWorkers("tasks.ts", [], onTestFinished, { cwd });
    await client.space().write(["go", 7]);
    expect(await client.result((await client.enqueue("parent")).id)).toEqual([true, "fulfilled", ["go", 7]]);
  });

  test("a missing file creates nothing", async ({ onTestFinished }) => {
    const cwd = tempFolder(onTestFinished);
    expect(await watchbill(["run", "nope.ts"], { cwd })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("no file"),
    });
    expect(readdirSync(cwd)).toEqual([]);
  });
});

// Alone, so that other tests' processes do not stretch the pause.
test("a pause of 2 s gets no worker killed", async ({ onTestFinished }) => {
  const { run, hold, finished } = await fleet("sqlite", onTestFinished);
  const task = await hold();
  const { pid } = run.events("ready")[0];
  await promisify(execFile)("/bin/sh", ["-c", `kill -s STOP ${pid}; sleep 2; kill -s CONT ${pid}`]);
  task.release();
  expect(await finished(task.id)).toMatchObject({ attempts: 1 });
  expect(run.events("lost")).toEqual([]);
});
