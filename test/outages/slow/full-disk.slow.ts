import { execFileSync } from "node:child_process";
import { chownSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { describe, test } from "vitest";
import { postgresUser, startPostgres } from "../../support/postgres-server.mjs";
import { postgresStore, queryPostgres, tempFolder } from "../../support/stores.js";
import { startPayments } from "../payments.js";

function smallDisk(megabytes, onTestFinished) {
  const folder = tempFolder(onTestFinished);
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${megabytes}m`, "small", folder]);
  onTestFinished(() => void execFileSync("umount", ["--lazy", folder]));
  const ballast = join(folder, "ballast");
  return {
    folder,
    fill() {
      try {
        writeFileSync(ballast, Buffer.alloc(megabytes * 1024 * 1024));
      } catch (error) {
        if (error.code !== "ENOSPC") throw error;
      }
    },
    free: () => rmSync(ballast),
  };
}

// Only root can mount a disk that is small enough to fill.
describe.skipIf(process.platform !== "linux" || process.getuid?.() !== 0)("a full disk", () => {
  async function fillAndFree(disk, store, context, cause) {
    const payments = await startPayments(store, context, { everyMs: 10 });
    disk.fill();
    await context.expect.poll(() => payments.errors.at(-1)?.message, { timeout: 90_000 }).toMatch(cause);
    context.expect(await payments.client.get("payment 0")).toMatchObject({ state: "done" });
    disk.free();
    await payments.audit();
    await payments.expectNoEviction();
  }

  test("under SQLite refuses writes, still answers reads, and loses nothing", async (context) => {
    const disk = smallDisk(16, context.onTestFinished);
    const location = join(disk.folder, "store.db");
    const database = new Sqlite(location, { timeout: 20_000 });
    context.onTestFinished(() => void database.close());
    const query = async (text) => {
      const statement = database.prepare(text.replaceAll("watchbill.", "watchbill_"));
      return statement.reader ? statement.all() : statement.run();
    };
    await fillAndFree(disk, { location, query }, context, /unavailable: database or disk is full/);
    context.expect(await query("pragma integrity_check")).toEqual([{ integrity_check: "ok" }]);
  });

  test("under PostgreSQL's tables refuses writes, still answers reads, and loses nothing", async (context) => {
    const disk = smallDisk(32, context.onTestFinished);
    const server = await startPostgres({ fsync: "off" });
    context.onTestFinished(() => server.remove());
    const space = join(disk.folder, "space");
    const { uid, gid } = await postgresUser();
    mkdirSync(space);
    chownSync(space, uid, gid);
    await queryPostgres(server.url, `create tablespace small location '${space}'`);
    await queryPostgres(server.url, "create database shop tablespace small");
    const store = postgresStore(server.url.replace(/postgres$/, "shop"));
    await fillAndFree(disk, store, context, /unavailable: .*No space left on device/);
  });

  test("under PostgreSQL's log brings the server down, and loses nothing", async (context) => {
    const { expect, onTestFinished } = context;
    const disk = smallDisk(64, onTestFinished);
    const server = await startPostgres({ fsync: "off", restart_after_crash: "off" });
    onTestFinished(() => server.remove());
    const data = join(server.folder, "data");
    await server.stop("fast");
    execFileSync("mv", [join(data, "pg_wal"), disk.folder]);
    execFileSync("ln", ["-s", join(disk.folder, "pg_wal"), data]);
    await server.start();
    const store = postgresStore(server.url);
    const payments = await startPayments(store, context, { everyMs: 10 });

    disk.fill();
    // The next write needs a new segment.
    await store.query("select pg_switch_wal()").catch(() => {});
    await expect.poll(() => existsSync(join(data, "postmaster.pid"))).toBe(false);
    expect(readFileSync(join(server.folder, "log"), "utf8")).toMatch(/PANIC.*No space left on device/);
    await expect.poll(() => payments.errors.length).toBeGreaterThan(0);
    disk.free();
    await server.start();
    await payments.audit();
    await payments.expectNoEviction();
  });
});
