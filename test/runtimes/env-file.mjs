// Bun loads `.env` by itself. That must not make a command use another store than the one that `--env-file` names.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const cwd = mkdtempSync(join(tmpdir(), "watchbill-test-"));
const migrate = (env) => execFileSync(process.execPath, [MAIN, "migrate", "--env-file", "named.env"], { cwd, env });
const stores = () => readdirSync(cwd).filter((name) => name.endsWith(".db"));

try {
  writeFileSync(join(cwd, ".env"), "WATCHBILL_STORE=automatic.db");
  writeFileSync(join(cwd, "named.env"), "WATCHBILL_STORE=named.db");
  migrate({});
  assert.deepEqual(stores(), ["named.db"]);
  migrate({ WATCHBILL_STORE: "shell.db" });
  assert.deepEqual(stores().sort(), ["named.db", "shell.db"]);
} finally {
  rmSync(cwd, { recursive: true, force: true });
}
