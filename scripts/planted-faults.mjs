// Shows that the simulator and the interleaving tests can fail: plants one fault at a time in a copy of the build, and
// expects it to be caught.
// Usage, after a build: node scripts/planted-faults.mjs [part of a fault's name]
import { execFile } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { transformSync } from "esbuild";
import { startPostgres } from "../test/support/postgres-server.mjs";
import { FAULTS } from "./planted-faults.data.mjs";

const MAX_RUNS = 500;
const INTERLEAVING = "test/store/interleaving";
const root = fileURLToPath(new URL("..", import.meta.url));
const chosen = FAULTS.filter(({ name }) => name.includes(process.argv[2] ?? ""));
if (chosen.length === 0) throw new Error(`No planted fault has ${JSON.stringify(process.argv[2])} in its name.`);

async function run(program, ...args) {
  // A failure that is found makes the program exit with 1.
  const result = await promisify(execFile)(process.execPath, [program, ...args.map(String)]).catch((error) => error);
  if (!result.stdout) throw new Error(`${program} did not run:\n${result.stderr}`);
  return result;
}

// Each of these two gives the first failure: what was broken, how, and a function that looks for it in another build.

async function simulate(folder, only, ...flags) {
  const { stdout } = await run(join(folder, "dist/cli/main.js"), "simulate", "--json", "--only", only, ...flags);
  const [failure] = JSON.parse(stdout).failures;
  if (!failure) return undefined;
  const { seed, guarantee, message } = failure;
  const how = `seed ${seed}, ${guarantee}: ${message}`;
  return { broken: guarantee, how, repeatIn: (other) => simulate(other, only, "--seed", seed) };
}

async function interleave(folder, race) {
  const { code, stdout } = await run(join(folder, INTERLEAVING, "main.mjs"), ...race);
  if (code === undefined) return undefined;
  const [how] = stdout.split("\n");
  return { broken: how.split(":")[0], how, repeatIn: (other) => interleave(other, race) };
}

/** Gives whether it was caught, and how. */
async function tryFault(copy, { edits, breaks, race, only }) {
  try {
    for (const [file, right, wrong] of edits) {
      const parts = readFileSync(join(copy, "dist", file), "utf8").split(right);
      if (parts.length !== 2)
        return [false, `not planted: ${file} has ${JSON.stringify(right)} ${parts.length - 1} times`];
      writeFileSync(join(copy, "dist", file), parts.join(wrong));
    }
    const failure = await (race ? interleave(copy, race) : simulate(copy, only, "--runs", MAX_RUNS));
    if (!failure) return [false, race ? "every schedule passed" : `all of ${MAX_RUNS} seeds passed`];
    if (await failure.repeatIn(root)) return [false, `it fails without the fault too: ${failure.how}`];
    return [breaks.includes(failure.broken), failure.how];
  } finally {
    for (const [file] of edits) cpSync(join(root, "dist", file), join(copy, "dist", file));
  }
}

const untried = [...chosen];
let caught = 0;

/** Tries faults in a copy of its own, until none is left. */
async function tryFaults() {
  const copy = mkdtempSync(join(tmpdir(), "watchbill-planted-"));
  try {
    for (const path of ["package.json", "dist", INTERLEAVING, "test/support"])
      cpSync(join(root, path), join(copy, path), { recursive: true });
    // The build merges the store's operations into this module. Compiled alone, it imports the files that faults are planted in.
    const store = transformSync(readFileSync(join(root, "src/store/store.ts"), "utf8"), { loader: "ts" });
    writeFileSync(join(copy, "dist/store/store.js"), store.code);
    symlinkSync(join(root, "node_modules"), join(copy, "node_modules"), "junction");
    for (let fault = untried.shift(); fault; fault = untried.shift()) {
      const startedAt = performance.now();
      const [isCaught, how] = await tryFault(copy, fault).catch((error) => [false, error.message]);
      const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
      console.log(`${isCaught ? "caught" : "MISSED"}  ${fault.name} (${seconds} s)\n        ${how}`);
      if (isCaught) caught++;
    }
  } finally {
    rmSync(copy, { recursive: true, force: true });
  }
}

const needsServer = chosen.some(({ race }) => race) && !process.env.WATCHBILL_TEST_POSTGRES;
const server = needsServer ? await startPostgres({ fsync: "off" }) : undefined;
if (server) process.env.WATCHBILL_TEST_POSTGRES = server.url;
try {
  await Promise.all(Array.from({ length: Math.min(availableParallelism(), chosen.length, 4) }, tryFaults));
} finally {
  await server?.remove();
}
console.log(`\n${caught} of ${chosen.length} planted faults were caught.`);
if (caught < chosen.length) process.exitCode = 1;
