// Installs the ORMs, generates Prisma's clients, checks the types against the real libraries, and runs the tests here.
// Usage, after a build: node test/stacks/main.mjs [Vitest's arguments]
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const here = fileURLToPath(new URL(".", import.meta.url));
const root = join(here, "../..");
// Prisma would download its schema engine, which only migrations need.
const env = { ...process.env, CHECKPOINT_DISABLE: "1", PRISMA_SCHEMA_ENGINE_BINARY: process.execPath };
const run = (cwd, command, ...args) => execFileSync(command, args, { cwd, env, stdio: "inherit" });

run(here, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund");
// The ORMs then find the main package's copy. A process must have only one copy of SQLite.
rmSync(join(here, "node_modules/better-sqlite3"), { recursive: true });
for (const provider of ["postgresql", "sqlite"])
  run(here, "npx", "prisma", "generate", "--schema", `prisma/${provider}.prisma`);
run(root, "npx", "tsc", "-p", here);
run(root, "npx", "vitest", "run", "-c", join(here, "vitest.config.ts"), ...process.argv.slice(2));
