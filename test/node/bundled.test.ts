import { execFile } from "node:child_process";
import { symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { type BuildOptions, build } from "esbuild";
import { describe, expect, test } from "vitest";
import { newStore, postgresUrl, tempFolder } from "../support/stores.js";

const banner = { js: "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);" };
const WORKS = { greeting: "Hello, Ada", statuses: [200, 200, 200], thread: "from a thread", process: "BUNDLED" };

/** Bundles the application into `folder`, and runs it there. */
async function runBundled(store: string, options: BuildOptions, folder = tempFolder()) {
  const outfile = join(folder, options.format === "cjs" ? "app.cjs" : "app.mjs");
  const entryPoints = ["test/node/fixtures/bundled-app.mjs"];
  await build({ entryPoints, outfile, bundle: true, minify: true, platform: "node", logLevel: "error", ...options });
  writeFileSync(join(folder, "child.mjs"), 'export default ({ send }) => send("from a thread");');
  // The test runner's NODE_PATH would let the bundle find this project's packages.
  const settings = { cwd: folder, env: { ...process.env, NODE_PATH: "" } };
  return JSON.parse((await promisify(execFile)(process.execPath, [outfile, store, "child.mjs"], settings)).stdout);
}

describe.skipIf(!postgresUrl)("on PostgreSQL, with no node_modules", () => {
  test.each([{ format: "cjs" }, { format: "esm", banner }] as const)(
    "a node runs from a $format bundle",
    async (options) => {
      expect(await runBundled((await newStore("postgres")).location, options)).toEqual(WORKS);
    },
  );

  test("an ESM bundle that lacks `require` is told which banner to add", async () => {
    const outcome = await runBundled(postgresUrl as string, { format: "esm" });
    expect(outcome).toEqual({ code: "BUNDLED", message: expect.stringContaining(banner.js) });
  });
});

test("on SQLite, a node runs from a bundle that leaves the native driver out", async () => {
  const folder = tempFolder();
  symlinkSync(resolve("node_modules"), join(folder, "node_modules"));
  expect(await runBundled("store.db", { format: "cjs", external: ["better-sqlite3"] }, folder)).toEqual(WORKS);
});

// Needs a Node that has its own SQLite.
test.skipIf(!process.getBuiltinModule("node:sqlite"))(
  "both threads use one SQLite, though the bundle has broken better-sqlite3",
  async () => {
    const folder = tempFolder();
    symlinkSync(resolve("node_modules"), join(folder, "node_modules"));
    const contents = `require("watchbill").start({ store: "store.db" }).then((node) => {
    console.log(process.report.getReport().sharedObjects.filter((path) => path.includes("better_sqlite3")).length);
    return node.stop();
  });`;
    const outfile = join(folder, "app.cjs");
    await build({
      stdin: { contents, resolveDir: process.cwd() },
      outfile,
      bundle: true,
      platform: "node",
      logLevel: "error",
    });
    const settings = { cwd: folder, env: { ...process.env, WATCHBILL_SQLITE_DRIVER: "" } };
    expect((await promisify(execFile)(process.execPath, [outfile], settings)).stdout).toBe("0\n");
  },
);
