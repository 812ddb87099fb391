// Moves money on a real fleet while breaking it, then audits the books. See docs/chaos.md.
import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { findPostgres } from "../test/support/postgres-server.mjs";
import { runChaos } from "./run.mjs";
import { runInSandbox, sandboxFolder, whyNoSandbox } from "./sandbox.mjs";

const USAGE = "Usage: npm run chaos -- [--minutes N] [--seed N]";

function refuse(reason) {
  console.error(`${reason}\n${USAGE}`);
  process.exit(2);
}

function readOptions() {
  const options = { minutes: { type: "string" }, seed: { type: "string" } };
  const { minutes = "0", seed = String(randomInt(1e9)) } = parseArgs({ options }).values;
  if (!/^\d+$/.test(minutes) || !/^\d+$/.test(seed)) throw new Error("--minutes and --seed take whole numbers.");
  return { minutes: Number(minutes), seed: Number(seed) };
}

let options;
try {
  options = readOptions();
} catch (error) {
  refuse(error.message);
}
if (!findPostgres()) refuse("PostgreSQL is not installed (Debian: apt-get install postgresql).");

if (sandboxFolder) process.exit((await runChaos({ ...options, folder: sandboxFolder })) ? 0 : 1);

const folder = mkdtempSync(join(tmpdir(), "watchbill-chaos-"));
const interrupted = new AbortController();
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => interrupted.abort());
const { signal } = interrupted;
const obstacle = whyNoSandbox();
const running = obstacle ? runChaos({ ...options, folder, obstacle, signal }) : runInSandbox(folder, signal);
const passed = await running.catch((error) => signal.aborted || console.error(error));
if (passed || signal.aborted) rmSync(folder, { recursive: true });
else console.error(`The workers' logs and a dump of the database are in ${folder}`);
process.exit(signal.aborted ? 130 : passed ? 0 : 1);
