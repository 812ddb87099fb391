// Shows that the simulator can fail: plants one fault at a time in a copy of the build, and expects it to be caught.
// Usage, after a build: node scripts/planted-faults.mjs [part of a fault's name]
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { FAULTS } from "./planted-faults.data.mjs";

const MAX_RUNS = 2000;
const root = fileURLToPath(new URL("..", import.meta.url));
const chosen = FAULTS.filter(({ name }) => name.includes(process.argv[2] ?? ""));
if (chosen.length === 0) throw new Error(`No planted fault has ${JSON.stringify(process.argv[2])} in its name.`);

function simulate(folder, ...flags) {
  const command = [join(folder, "dist/cli/main.js"), "simulate", "--json", ...flags.map(String)];
  const { stdout, stderr } = spawnSync(process.execPath, command, { encoding: "utf8" });
  if (!stdout) throw new Error(`The simulator did not run:\n${stderr}`);
  return JSON.parse(stdout).failures[0];
}

/** Gives whether it was caught, and how. */
function tryFault(copy, { edits, breaks }) {
  cpSync(join(root, "dist"), join(copy, "dist"), { recursive: true });
  for (const [file, right, wrong] of edits) {
    const parts = readFileSync(join(copy, "dist", file), "utf8").split(right);
    if (parts.length !== 2)
      return [false, `not planted: ${file} has ${JSON.stringify(right)} ${parts.length - 1} times`];
    writeFileSync(join(copy, "dist", file), parts.join(wrong));
  }
  const failure = simulate(copy, "--runs", MAX_RUNS);
  if (!failure) return [false, `all of ${MAX_RUNS} seeds passed`];
  const how = `seed ${failure.seed}, ${failure.guarantee}: ${failure.message}`;
  if (simulate(root, "--seed", failure.seed)) return [false, `it fails without the fault too: ${how}`];
  return [breaks.includes(failure.guarantee), how];
}

const copy = mkdtempSync(join(tmpdir(), "watchbill-planted-"));
let caught = 0;
try {
  cpSync(join(root, "package.json"), join(copy, "package.json"));
  symlinkSync(join(root, "node_modules"), join(copy, "node_modules"), "junction");
  for (const fault of chosen) {
    const [isCaught, how] = tryFault(copy, fault);
    console.log(`${isCaught ? "caught" : "MISSED"}  ${fault.name}\n        ${how}`);
    if (isCaught) caught++;
  }
} finally {
  rmSync(copy, { recursive: true, force: true });
}
console.log(`\n${caught} of ${chosen.length} planted faults were caught.`);
if (caught < chosen.length) process.exitCode = 1;
