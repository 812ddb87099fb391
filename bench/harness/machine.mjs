import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { availableParallelism, loadavg, totalmem } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";
import { findPostgres } from "../../test/support/postgres-server.mjs";

const versionOf = (program) =>
  spawnSync(program, ["--version"], { encoding: "utf8" }).stdout?.match(/\d+\.[\d.]+/)?.[0];

/** What a reader needs in order to repeat a figure. */
export function describeMachine() {
  return {
    cores: availableParallelism(),
    architecture: process.arch,
    memoryGib: Math.round(totalmem() / 2 ** 30),
    loadBefore: loadavg()[0],
    versions: {
      node: process.versions.node,
      postgres: versionOf(join(findPostgres() ?? "", "postgres")),
      redis: versionOf("redis-server"),
      sqlite: new Database().prepare("select sqlite_version()").pluck().get(),
    },
    packages: JSON.parse(readFileSync(new URL("../package.json", import.meta.url))).dependencies,
  };
}
