import { fileURLToPath } from "node:url";
import { defineConfig, type Plugin } from "vitest/config";
import { hasBetterSqlite } from "./test/support/better-sqlite3.js";

const TESTS = fileURLToPath(new URL("test/", import.meta.url));

/** Where the store falls back on node:sqlite, the tests' own connections use it too: a process may hold only one SQLite. */
const nodeSqlite: Plugin = {
  name: "node-sqlite",
  enforce: "pre",
  resolveId: (source, importer) =>
    source === "better-sqlite3" && importer?.startsWith(TESTS) ? `${TESTS}support/node-sqlite.mjs` : undefined,
};

export default defineConfig({
  plugins: hasBetterSqlite ? [] : [nodeSqlite],
  // Some tests import src/, and by default Vite does not compile a .cts file.
  oxc: { include: /\.([cm]?ts|tsx)$/ },
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: ["test/support/global-setup.ts"],
    // Tests of real processes mostly wait, so more files than cores can run at once.
    maxWorkers: 4,
    // Given the last run's times, Vitest would start all the files with the most processes together, and starve them.
    cache: false,
    testTimeout: 90_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000, interval: 20 } },
    // Node loads the build itself, as it does for users: a thread cannot start from a transformed file.
    server: { deps: { external: [/\/dist\//] } },
  },
});
