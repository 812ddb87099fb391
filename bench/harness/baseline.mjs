import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";

/** Version 0.1.0, against which the features are timed. */
const COMMIT = "46fdc42";
const ROOT = join(import.meta.dirname, "../..");
const FOLDER = join(import.meta.dirname, "../baseline");

export const BASELINE = "watchbill-0.1";

/** Compiles the baseline from the repository's history, once. It runs on the dependencies that are installed now. */
export function buildBaseline() {
  if (existsSync(join(FOLDER, "dist/index.js"))) return;
  mkdirSync(FOLDER, { recursive: true });
  const archive = execFileSync("git", ["archive", COMMIT, "src", "package.json", "tsconfig.json"], {
    cwd: ROOT,
    maxBuffer: Infinity,
  });
  execFileSync("tar", ["-x"], { cwd: FOLDER, input: archive });
  execFileSync("npx", ["tsc", "--noCheck", "-p", FOLDER], { cwd: ROOT });
}

export const loadWatchbill = (contestant) =>
  import(contestant === BASELINE ? "../baseline/dist/index.js" : "../../dist/index.js");
