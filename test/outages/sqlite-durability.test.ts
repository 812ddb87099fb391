import { execFile } from "node:child_process";
import { chmodSync, copyFileSync, cpSync, mkdirSync, renameSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import Sqlite from "better-sqlite3";
import { drizzle } from "drizzle-orm/better-sqlite3";
import { Kysely, SqliteDialect } from "kysely";
import { describe, expect, onTestFinished, test } from "vitest";
import { task } from "watchbill";
import { fromDrizzle, fromKysely } from "watchbill/orm";
import { ROOT, watchbill } from "../cli/cli.js";
import { findProgram } from "../http/helpers.js";
import { hasBetterSqlite } from "../support/better-sqlite3.js";
import { connectClient, startNode } from "../support/nodes.js";
import { tempFolder } from "../support/stores.js";

const newFile = () => ({ location: join(tempFolder(), "app.db") });
const UNSAFE = { code: "STORE_UNSAFE", message: expect.stringMatching(/deleted or replaced.*Restart/s) };

function open({ location }: { location: string }, options = {}) {
  const db = new Sqlite(location, options);
  onTestFinished(() => void db.close());
  return db;
}

const kyselyOn = (database) => new Kysely({ dialect: new SqliteDialect({ database }) });

/** Each way makes SQLite mistake another connection for the last one, which deletes the log as it closes. */
const WAYS_TO_LOSE_THE_LOG = {
  "a read through a second copy of SQLite": (location: string) => {
    const nativeBinding = join(tempFolder(), "copy.node");
    const original = createRequire(import.meta.url).resolve("better-sqlite3/build/Release/better_sqlite3.node");
    copyFileSync(original, nativeBinding);
    new Sqlite(location, { nativeBinding }).exec("select * from sqlite_master").close();
  },
  "a copy of its folder from inside the process": async (location: string) => {
    cpSync(dirname(location), tempFolder(), { recursive: true });
    await watchbill(["status", "--store", location]);
  },
};
const loseTheLog = WAYS_TO_LOSE_THE_LOG["a read through a second copy of SQLite"];

// A second copy of SQLite is made from better-sqlite3's addon. test/runtimes has the like for the built-in libraries.
describe.skipIf(!hasBetterSqlite)("a write-ahead log that is deleted while it is open", () => {
  test.each(Object.entries(WAYS_TO_LOSE_THE_LOG))("by %s loses no acknowledged task", async (_, lose) => {
    const store = newFile();
    const client = connectClient(store);
    await client.enqueue("job", 1, { id: "before" });
    const own = open(store).exec("select * from sqlite_master");
    await lose(store.location);
    await expect(client.enqueue("job", 2)).rejects.toMatchObject(UNSAFE);
    await expect(client.counts()).rejects.toMatchObject(UNSAFE);
    // A new client would share the index of the deleted log with the application's connection.
    const later = connectClient(store);
    await expect(later.enqueue("job", 3)).rejects.toMatchObject(UNSAFE);
    own.close();
    expect((await connectClient(store).list()).tasks.map(({ id }) => id)).toEqual(["before"]);
  });

  test.each([true, false])("does not cost a crashed process its new log (noticed before stop: %s)", async (noticed) => {
    const store = newFile();
    const client = connectClient(store);
    await client.counts();
    loseTheLog(store.location);
    const script = `await (await import("watchbill")).connect({ store: process.argv[1] }).enqueue("job");
      process.kill(process.pid, "SIGKILL");`;
    const crashed = promisify(execFile)(process.execPath, ["--input-type=module", "-e", script, store.location]);
    await expect(crashed).rejects.toMatchObject({ signal: "SIGKILL" });
    if (noticed) await expect(client.counts()).rejects.toMatchObject(UNSAFE);
    await client.stop();
    expect(await connectClient(store).counts()).toMatchObject({ waiting: 1 });
  });

  test("fails a caller's transaction, at the enqueue or at its commit", async () => {
    const store = newFile();
    const client = connectClient(store);
    await client.counts();
    const tx = open(store);
    tx.exec("begin");
    await client.enqueue("job", 1, { tx });
    loseTheLog(store.location);
    expect(() => tx.exec("commit")).toThrow(expect.objectContaining(UNSAFE));
    expect(tx.transaction(() => client.enqueue("job", 2, { tx }))).toThrow(expect.objectContaining(UNSAFE));
  });

  test("fails a task's own transaction, and the node's health says why", async () => {
    const store = newFile();
    const outcomes: unknown[] = [];
    const job = task("job", { retries: 0 }, async (_, run) => {
      await run.transaction("lose", () => loseTheLog(store.location));
      outcomes.push("acknowledged");
    });
    const node = await startNode(store, { tasks: [job], logger: false });
    await node.enqueue(job);
    await expect.poll(async () => JSON.stringify(await node.health())).toMatch(/deleted or replaced/);
    // Readiness follows the heartbeats, which may find out a second later.
    await expect.poll(async () => (await node.health()).ready).toBe(false);
    await node.stop({ grace: 0 });
    expect(outcomes).toEqual([]);
  });
});

test("a store that is replaced while it is open acknowledges nothing more", async () => {
  const [store, backup] = [newFile(), newFile()];
  const client = connectClient(store);
  await client.counts();
  open(backup).exec("create table other (n)");
  renameSync(backup.location, store.location);
  await expect(client.enqueue("job")).rejects.toMatchObject(UNSAFE);
});

describe("a transaction on another file than the store's", () => {
  test.each([true, false])("is refused, and gets no tables (the store is open: %s)", async (isOpen) => {
    const client = connectClient(newFile());
    if (isOpen) await client.counts();
    for (const other of [open(newFile()), open({ location: ":memory:" })]) {
      const refusal = { code: "INVALID_OPTION", message: expect.stringMatching(/but the store is .*app\.db/) };
      await kyselyOn(other)
        .transaction()
        .execute(async (trx) => {
          await expect(client.enqueue("job", 1, { tx: fromKysely(trx) })).rejects.toMatchObject(refusal);
          await expect(client.space().write(["a"], { tx: fromKysely(trx) })).rejects.toMatchObject(refusal);
        });
      expect(other.transaction(() => client.enqueue("job", 1, { tx: other }))).toThrow(
        expect.objectContaining(refusal),
      );
      expect(other.prepare("select name from sqlite_master").all()).toEqual([]);
    }
  });

  test("is told apart from one on a symbolic link to the store's file", async () => {
    const [store, link] = [newFile(), newFile()];
    symlinkSync(store.location, link.location);
    const client = connectClient(link);
    await client.counts();
    await kyselyOn(open(store))
      .transaction()
      .execute((trx) => client.enqueue("job", 1, { tx: fromKysely(trx) }));
    expect(await client.counts()).toMatchObject({ waiting: 1 });
  });
});

describe.each(["open", "not yet open", "not yet created"])("with a store that is %s", (state) => {
  const deferredTransactions = {
    "better-sqlite3": (db, write) => db.transaction(() => [write(db)])()[0],
    Drizzle: (db, write) => drizzle(db).transaction((tx) => [write(fromDrizzle(tx))])[0],
    Kysely: (db, write) =>
      kyselyOn(db)
        .transaction()
        .execute((trx) => write(fromKysely(trx))),
  };

  test.each(Object.entries(deferredTransactions))("%s can write first while others commit", async (_, transact) => {
    const store = newFile();
    const other = open(store, { timeout: 0 }).exec("pragma journal_mode = wal; create table orders (n)");
    if (state === "not yet open") await connectClient(store).counts();
    const client = connectClient(store);
    if (state === "open") await client.counts();
    // Runs before each of the caller's statements. If the caller has only read so far, its snapshot becomes stale.
    const commitUnlessLocked = () => {
      try {
        other.exec("insert into orders values (1)");
      } catch (error) {
        expect(error).toMatchObject({ code: "SQLITE_BUSY" });
      }
    };
    const newConnection = () => open(store, { verbose: commitUnlessLocked });
    await transact(newConnection(), (tx) => client.enqueue("job", 1, { tx }));
    await transact(newConnection(), (tx) => client.space().write(["a"], { tx }));
    expect(await client.counts()).toMatchObject({ waiting: 1 });
    expect(other.prepare("select count(*) from watchbill_tuples").pluck().get()).toBe(1);
  });
});

const strace = hasBetterSqlite && process.platform === "linux" && findProgram(["strace"], "strace");

test.skipIf(!strace)("a caller's commit that holds a task is flushed before it returns, and no other is", async () => {
  const store = newFile();
  const first = connectClient(store);
  await first.counts();
  await first.stop();
  const script = `
    import { writeSync } from "node:fs";
    import Sqlite from "better-sqlite3";
    import { Kysely, SqliteDialect } from "kysely";
    import { connect } from "watchbill";
    import { fromKysely } from "watchbill/orm";
    const store = process.argv[1], tx = new Sqlite(store), client = connect({ store });
    const kysely = new Kysely({ dialect: new SqliteDialect({ database: tx }) });
    const mark = (name) => writeSync(1, "mark:" + name);
    tx.exec("create table orders (n)");
    mark("start");
    tx.transaction(() => void client.enqueue("job", 1, { tx }))();
    mark("transaction");
    tx.exec("insert into orders values (1)");
    mark("no task");
    tx.exec("begin"), await client.enqueue("job", 2, { tx }), tx.exec("commit");
    mark("exec");
    await kysely.transaction().execute((trx) => client.enqueue("job", 3, { tx: fromKysely(trx) }));
    mark("kysely");
    for (const [name, script] of Object.entries({
      "after rollback to": "rollback to a; commit",
      "before begin": "commit; -- next batch\\nbegin",
      "before savepoint": "commit; savepoint b",
      "before error": "commit; select * from missing",
      "rolled back": "rollback",
    })) {
      tx.exec("begin"), await client.enqueue("job", 5, { tx }), tx.exec("savepoint a");
      try { tx.exec(script) } catch {}
      mark(name);
      if (tx.inTransaction) tx.exec("rollback");
    }
    tx.pragma("synchronous = full");
    tx.transaction(() => void client.enqueue("job", 4, { tx }))();
    mark("full");`;
  const node = [process.execPath, "--input-type=module", "-e", script, store.location];
  const { stderr } = await promisify(execFile)(strace as string, ["-qq", "-e", "trace=fsync,fdatasync,write", ...node]);
  const events = [...stderr.matchAll(/sync\(|mark:([\w ]+)/g)].map(([, name]) => name ?? "flush");
  expect(events.slice(events.indexOf("start"), events.indexOf("full") + 1).join(", ")).toBe(
    "start, flush, transaction, no task, flush, exec, flush, kysely, flush, after rollback to, flush, before begin, " +
      "flush, before savepoint, flush, before error, rolled back, flush, full",
  );
});

test("the switch of an application's file to WAL is logged once, and a new file's not at all", async () => {
  const [existing, fresh] = [newFile(), newFile()];
  open(existing).exec("create table orders (n)");
  const logOf = async ({ location }) => (await watchbill(["enqueue", "job", "--store", location])).stderr;
  expect(await logOf(existing)).toMatch(/app\.db.*WAL.*synchronous = full/);
  expect(String(await Promise.all([existing, fresh].map(logOf)))).not.toContain("WAL");
});

test("a new store's files are for their owner alone, and an existing file keeps its mode", async () => {
  const [fresh, existing] = [newFile(), newFile()];
  open(existing);
  chmodSync(existing.location, 0o660);
  const modes = async (store) => {
    await connectClient(store).enqueue("job");
    return ["", "-wal", "-shm"].map((suffix) => statSync(store.location + suffix).mode & 0o777);
  };
  expect(await modes(fresh)).toEqual([0o600, 0o600, 0o600]);
  expect(await modes(existing)).toEqual([0o660, 0o660, 0o660]);
});

test("a driver that needs a newer Node is refused before it is loaded", async () => {
  const cwd = tempFolder();
  cpSync(join(ROOT, "dist"), join(cwd, "dist"), { recursive: true });
  copyFileSync(join(ROOT, "package.json"), join(cwd, "package.json"));
  const driver = join(cwd, "node_modules/better-sqlite3");
  mkdirSync(driver, { recursive: true });
  writeFileSync(join(driver, "package.json"), '{ "version": "99.0.0", "engines": { "node": ">=999" } }');
  writeFileSync(join(driver, "index.js"), 'process.kill(process.pid, "SIGKILL");');
  const script = 'await (await import("./dist/store/drivers/sqlite/driver.js")).loadDriver()';
  const load = (env) => promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], { cwd, env });
  await expect(load({ WATCHBILL_SQLITE_DRIVER: "better-sqlite3" })).rejects.toThrow(
    /better-sqlite3 99\.0\.0 needs Node 999 or later.*better-sqlite3@12/,
  );
  if (process.getBuiltinModule("node:sqlite")) await load({});
  else await expect(load({})).rejects.toThrow(/better-sqlite3@12.*upgrade to Node 22\.16/);
  await expect(load({ WATCHBILL_SQLITE_DRIVER: "bun:sqlite" })).rejects.toThrow(/cannot run on Node.*Unset it/);
});
