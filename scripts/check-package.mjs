// Installs the package outside the checkout, as a user would, and uses it. With `--git`, from this repository's HEAD.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { buildSync } from "esbuild";
import { startPostgres } from "../test/support/postgres-server.mjs";

const folder = mkdtempSync(join(tmpdir(), "watchbill-package-"));
const elsewhere = mkdtempSync(join(tmpdir(), "watchbill-bundle-"));
const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });
const write = (name, text) => writeFileSync(join(folder, name), text);
const cli = join(folder, "node_modules/.bin/watchbill");
const passed = (what) => console.log(`ok: ${what}`);
const postgres = await startPostgres();

try {
  const [{ filename }] = JSON.parse(
    run(".", "npm", "pack", "--json", "--ignore-scripts", "--pack-destination", folder).replace(/^[^]*?(?=^\[$)/m, ""),
  );
  const tarball = join(folder, filename);
  run(".", "npx", "publint", "--strict", tarball);
  // Node 20.19 and later can `require` an ES module, which is checked below.
  run(".", "npx", "attw", "--profile", "esm-only", tarball);
  passed("publint and attw");

  write("package.json", '{ "private": true }');
  run(folder, "npm", "install", process.argv.includes("--git") ? `git+${pathToFileURL(".").href}` : tarball);
  const installed = join(folder, "node_modules/watchbill");
  const readme = readFileSync(join(installed, "README.md"), "utf8");
  const links = [...readme.matchAll(/\]\((?!https?:)([^)#]+)/g)].map(([, path]) => path);
  assert.deepEqual(
    links.filter((path) => !existsSync(join(installed, path))),
    [],
  );
  passed("the README's links, inside the package");
  // The application's own install of the driver must not bring a second copy of SQLite into its process.
  run(folder, "npm", "install", "--ignore-scripts", "better-sqlite3");
  assert.equal(JSON.parse(run(folder, "npm", "query", "#better-sqlite3")).length, 1);
  passed("one copy of SQLite");
  assert.match(run(folder, cli, "demo", "--orders", "200"), /200 orders, 0 lost, 0 doubled\n$/);
  passed("the demo");

  write(
    "tasks.ts",
    'import { task } from "watchbill";\nexport const greet = task("greet", (name: string) => `Hello, ${name}`);\n',
  );
  run(folder, cli, "enqueue", "greet", '"Ada"', "--id", "ada");
  const worker = spawn(cli, ["run", "tasks.ts"], { cwd: folder, stdio: "ignore" });
  const greeting = `const client = connect(); client.result("ada", { timeout: "1m" }).then(console.log).finally(client.stop);`;
  try {
    write("user.mjs", `import { connect } from "watchbill"; ${greeting}`);
    write("user.cjs", `const { connect } = require("watchbill"); ${greeting}`);
    for (const file of ["user.mjs", "user.cjs"]) assert.equal(run(folder, "node", file), "Hello, Ada\n");
  } finally {
    worker.kill();
  }
  assert.deepEqual(await once(worker, "exit"), [0, null]);
  passed("a user's task file, ESM and CommonJS");

  // A project that emits declarations, as NestJS's template does, must be able to name each type that it infers.
  write(
    "library.mts",
    `import { batch, type EnqueueOptions, type Run, type Transaction, task } from "watchbill";
    import { fromQuery } from "watchbill/orm";
    export const declared = [task<string>("one"), batch<string>("many", { max: 2, wait: "1s" })];
    export const adapted = fromQuery(() => []);
    export const parts = (run: Run, tx: Transaction, options: EnqueueOptions) => [run.log, tx.client, options.tx] as const;`,
  );
  const declare = ["--ignoreConfig", "--strict", "--skipLibCheck", "--declaration", "--module", "nodenext"];
  execFileSync("npx", ["tsc", ...declare, join(folder, "library.mts")], { stdio: "inherit" });
  passed("declarations of a user's exports");

  // Two minified copies of the library in one process, with no node_modules in reach.
  write("web.mjs", 'export { connect, start, WatchbillError } from "watchbill";');
  write("shared.mjs", 'import { task } from "watchbill"; export const job = task("job", { maxWaiting: 1 });');
  const entryPoints = ["web.mjs", "shared.mjs"].map((file) => join(folder, file));
  const banners = {
    cjs: "",
    esm: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);',
  };
  for (const [format, js] of Object.entries(banners)) {
    const extension = format === "cjs" ? ".cjs" : ".mjs";
    const settings = { bundle: true, minify: true, platform: "node", external: ["better-sqlite3"], logLevel: "error" };
    buildSync({
      ...settings,
      entryPoints,
      format,
      banner: { js },
      outdir: elsewhere,
      outExtension: { ".js": extension },
    });
    const script = `import { connect, start, WatchbillError } from "./web${extension}"; import { job } from "./shared${extension}";
      const client = connect({ store: "${postgres.url}" });
      const { id } = await client.enqueue(job, new Date(0));
      const full = await client.enqueue(job).catch((error) => error instanceof WatchbillError && error.code);
      const node = await start({ store: "${postgres.url}", tasks: [job.handle((date) => date)] });
      console.log(await client.result(id), full);
      await node.stop();
      await client.stop();`;
    assert.equal(run(elsewhere, "node", "--input-type=module", "-e", script), "1970-01-01T00:00:00.000Z QUEUE_FULL\n");
  }
  passed("a bundled client and node");
} finally {
  await postgres.remove();
  for (const path of [folder, elsewhere]) rmSync(path, { recursive: true, force: true });
}
