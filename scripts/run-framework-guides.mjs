// Follows each framework's guide in an empty folder, with the guide's own files and commands: installs the packed
// tarball, builds for production, and then kills and stops the server in mid-task.
// Usage, after a build: node scripts/run-framework-guides.mjs [nestjs | nextjs]
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { connect as connectSocket } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "watchbill";
import { findPostgres, freePort, startPostgres } from "../test/support/postgres-server.mjs";
import { FRAMEWORKS, readGuide } from "./guides.mjs";

const TOKEN = "a-token-that-only-this-check-uses";
const work = realpathSync(mkdtempSync(join(tmpdir(), "watchbill-guides-")));
const running = new Set();
const passed = (what) => console.log(`ok: ${what}`);

const baseEnv = {
  ...process.env,
  PATH: `${findPostgres()}${delimiter}${process.env.PATH}`,
  // A build must work with no store, and the servers must listen on loopback only.
  DATABASE_URL: undefined,
  WATCHBILL_STORE: undefined,
  HOSTNAME: "127.0.0.1",
  HOST: "127.0.0.1",
  // These keep the tools from compiling SQLite, downloading Prisma's migration engine, and calling home.
  npm_config_ignore_scripts: "true",
  npm_config_audit: "false",
  PRISMA_SCHEMA_ENGINE_BINARY: process.execPath,
  CHECKPOINT_DISABLE: "1",
  NEXT_TELEMETRY_DISABLED: "1",
};

function shell(command, { cwd, env }) {
  try {
    return execFileSync("bash", ["-ec", command], { cwd, env, encoding: "utf8", stdio: "pipe", timeout: 900_000 });
  } catch ({ stdout, stderr }) {
    throw new Error(`${command} failed:\n${stdout}${stderr}`);
  }
}

async function until(what, check) {
  for (const deadline = Date.now() + 60_000; !(await check()); await sleep(50))
    assert(
      Date.now() < deadline,
      `Gave up waiting until ${what}.\n${[...running].map(({ output }) => output).join("\n")}`,
    );
}

const isListening = (port) =>
  new Promise((resolve) => {
    const socket = connectSocket(port, "127.0.0.1", () => resolve(socket.destroy()));
    socket.on("error", () => resolve(false));
  });

/** `exec` makes the server the shell's own process, so that signals reach it. */
async function serve(command, { cwd, env }) {
  const child = spawn("bash", ["-c", `exec env ${command}`], { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
  const closed = once(child, "close");
  const server = {
    output: "",
    async end(signal) {
      child.kill(signal);
      await closed;
      running.delete(server);
    },
  };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (server.output += text));
  running.add(server);
  await until("the server listens", () => isListening(env.PORT));
  return server;
}

/** Writes a guide's files, after checking that the example has the same ones. */
function writeFiles(framework, files, folder) {
  const example = `examples/${framework}`;
  const paths = execFileSync("git", ["ls-files", "-co", "--exclude-standard"], { cwd: example, encoding: "utf8" });
  const shipped = paths.split("\n").filter((path) => path && path !== ".gitignore");
  const contents = Object.fromEntries(shipped.map((path) => [path, readFileSync(join(example, path), "utf8")]));
  assert.deepEqual(contents, files, `${example} differs from its guide.`);
  for (const [path, code] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), code);
  }
}

/** Kills one server in mid-task and stops the next, and checks that each task ends. Gives the second server's output. */
async function killAndStop({ start, request }, place, whileServing) {
  const client = connect({ store: place.env.DATABASE_URL });
  const signUp = async (server, name) => {
    const { id } = JSON.parse(shell(request.replace("ada@", `${name}@`), place));
    await until(`${name}'s mail is being sent`, () => server.output.includes(`Sending to ${name}@`));
    return id;
  };
  try {
    const first = await serve(start, place);
    const killed = await signUp(first, "ada");
    await first.end("SIGKILL");
    assert.equal((await client.get(killed)).state, "running");
    const second = await serve(start, place);
    await whileServing?.();
    await client.result(killed, { timeout: "1m" });
    assert.match(second.output, /Sending to ada@/);
    passed("the next server finishes the task of one that was killed");

    const drained = await signUp(second, "bob");
    await second.end("SIGTERM");
    assert.equal((await client.get(drained)).state, "done");
    passed("SIGTERM lets a running task finish");
    return second.output;
  } finally {
    await client.stop();
  }
}

const FOLLOW = {
  async nestjs([build, test, start, request], building, serving) {
    shell(build, building);
    passed("installed and built");
    // The test node needs SQLite, which this checkout has compiled already.
    const driver = join(building.cwd, "node_modules/better-sqlite3");
    if (existsSync(driver)) rmSync(driver, { recursive: true });
    for (const name of ["better-sqlite3", "bindings", "file-uri-to-path"])
      cpSync(join("node_modules", name), join(building.cwd, "node_modules", name), { recursive: true });
    shell(test, building);
    passed("Jest");
    assert.match(await killAndStop({ start, request }, serving), /Sent to bob@[^]*Mailer closed/);
    passed("providers close after the tasks that use them");
  },

  async nextjs([build, createTable, start, request], building, serving) {
    assert.doesNotMatch(shell(`(${build}) 2>&1`, building), /warning[^]*watchbill\/dist/i);
    passed("installed and built, with no database");
    // Only the standalone output is deployed, out of reach of the build's node_modules.
    const deployed = { ...serving, cwd: join(work, "deployed") };
    cpSync(join(building.cwd, ".next/standalone"), join(deployed.cwd, ".next/standalone"), {
      recursive: true,
      verbatimSymlinks: true,
    });
    rmSync(building.cwd, { recursive: true });
    shell(createTable, deployed);
    await killAndStop({ start, request }, deployed, async () => {
      const admin = `http://127.0.0.1:${serving.env.PORT}/admin/tasks`;
      assert.match(await (await fetch(admin)).text(), /<title>Watchbill/);
      const summary = await fetch(`${admin}/api/summary`, { headers: { authorization: `Bearer ${TOKEN}` } });
      assert.equal(summary.status, 200);
      passed("the dashboard");
    });
    assert.equal(shell(`psql "$DATABASE_URL" -Atc 'select welcomes from "User"'`, deployed), "1\n1\n");
    passed("Prisma's write in each task committed once");
  },
};

const postgres = await startPostgres({ fsync: "off" });
try {
  const packed = execFileSync("npm", ["pack", "--ignore-scripts", "--silent", "--pack-destination", work]);
  const tarball = join(work, String(packed).trim().split("\n").at(-1));
  for (const framework of process.argv[2] ? [process.argv[2]] : FRAMEWORKS) {
    console.log(`\ndocs/${framework}.md`);
    const { files, commands } = readGuide(framework);
    const cwd = join(work, framework);
    writeFiles(framework, files, cwd);
    await postgres.tool("createdb", "-h", "127.0.0.1", "-p", String(postgres.port), "-U", "postgres", framework);
    const settings = {
      DATABASE_URL: new URL(framework, postgres.url).href,
      DASHBOARD_TOKEN: TOKEN,
      PORT: await freePort(),
    };
    await FOLLOW[framework](
      commands,
      { cwd, env: { ...baseEnv, WATCHBILL: tarball } },
      { cwd, env: { ...baseEnv, ...settings } },
    );
  }
} finally {
  await Promise.all([...running].map((server) => server.end("SIGKILL")));
  await postgres.remove();
  rmSync(work, { recursive: true, force: true });
}
