// Checks the store on the SQLite that is built into Node 24 or Bun, with the application using the same library. It is a
// plain script, because the test runner does not run on Bun. `npm run test:runtimes` runs it on both.
import assert from "node:assert/strict";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect, start, task } from "watchbill";
import { testNode } from "watchbill/testing";

const Database = process.versions.bun
  ? process.getBuiltinModule("bun:sqlite").Database
  : process.getBuiltinModule("node:sqlite").DatabaseSync;
const folder = fs.mkdtempSync(join(tmpdir(), "watchbill-test-"));
const newFile = () => join(fs.mkdtempSync(join(folder, "store-")), "app.db");
const countTasks = (db) => db.prepare("select count(*) as n from watchbill_tasks").get().n;

const checks = {
  async "a caller's transaction commits or rolls back its task, also as the store's first use"() {
    const store = newFile();
    const [tx, client] = [new Database(store), connect({ store })];
    for (const end of ["commit", "rollback", "commit"]) {
      tx.exec("begin");
      const before = client.enqueue("job", 1, { tx });
      // The write must be done by now, since a synchronous transaction cannot await it.
      tx.exec(end);
      await before;
      await client.counts();
    }
    assert.equal(countTasks(tx), 2);
    assert.throws(() => client.enqueue("job", 1, { tx }), { code: "INVALID_OPTION" });
    await client.stop();
    tx.close();
  },

  async "a caller's commit into a deleted log is not acknowledged, however it commits"() {
    const ways = [(tx) => tx.exec("commit"), (tx) => tx.prepare("commit").run(), (_, early) => early.run()];
    for (const commit of ways) {
      const store = newFile();
      const client = connect({ store });
      await client.counts();
      const tx = new Database(store);
      const early = tx.prepare("commit");
      tx.exec("begin");
      await client.enqueue("job", 1, { tx });
      fs.rmSync(`${store}-wal`);
      assert.throws(() => commit(tx, early), { code: "STORE_UNSAFE" });
      await assert.rejects(client.enqueue("job"), { code: "STORE_UNSAFE" });
      await client.stop();
    }
  },

  async "a write waits for another connection's lock"() {
    const store = newFile();
    const client = connect({ store });
    await client.counts();
    const other = new Database(store);
    other.exec("begin immediate");
    setTimeout(() => other.exec("commit"), 50);
    await client.enqueue("job");
    assert.equal(countTasks(other), 1);
    await client.stop();
    other.close();
  },

  async "a task's transaction gets the library's own database, and loses it when it times out"() {
    let late;
    const write = task("write", (_, run) =>
      run.transaction("write", async (tx) => {
        tx.client.exec("create table notes (text)");
        if (process.versions.bun) assert.throws(() => tx.client.run("commit"), { code: "INVALID_STATEMENT" });
        await tx.sql`insert into notes values (${"a;b"});`;
        await assert.rejects(tx.sql`delete from notes where false; delete from notes`, /more than one statement/);
        return tx.sql`select * from notes`;
      }),
    );
    const hang = (tx) => new Promise(() => (late = tx.client.prepare("delete from notes")));
    const stuck = task("stuck", { retries: 0 }, (_, run) => run.transaction("hang", hang, { timeout: 50 }));
    const store = newFile();
    const node = await start({ store, tasks: [write, stuck], logger: false });
    assert.deepEqual(await node.result((await node.enqueue(write)).id), [{ text: "a;b" }]);
    await assert.rejects(node.result((await node.enqueue(stuck)).id), /still open after/);
    assert.throws(() => late.run(), /finalized/);
    await node.stop();
    // Only the last connection to close deletes the log.
    assert.equal(fs.existsSync(`${store}-wal`), false);
  },

  async "testNode runs"() {
    const nap = task("nap", (_, run) => run.sleep("nap", "3d").then(() => "awake"));
    const node = await testNode({ tasks: [nap] });
    assert.equal(await node.result((await node.enqueue(nap)).id), "awake");
  },

  async "a caller's commit is flushed although its connection does not flush"() {
    // Bun cannot replace a built-in function for modules that have imported it.
    if (process.versions.bun) return "skipped";
    let flushes = 0;
    fs.fdatasyncSync = () => flushes++;
    syncBuiltinESMExports();
    const store = newFile();
    const client = connect({ store });
    await client.counts();
    const tx = new Database(store);
    tx.exec("pragma synchronous = normal; begin");
    await client.enqueue("job", 1, { tx });
    tx.exec("commit");
    assert.equal(flushes, 1);
    await client.stop();
  },

  async "a transaction of another library is refused, with a remedy"() {
    const store = newFile();
    // Node has a second library only where better-sqlite3 was built for it.
    const Other = process.versions.bun && process.getBuiltinModule("node:sqlite")?.DatabaseSync;
    if (!Other) return "skipped";
    const [tx, client] = [new Other(store), connect({ store })];
    tx.exec("begin");
    assert.throws(() => client.enqueue("job", 1, { tx }), /WATCHBILL_SQLITE_DRIVER=node:sqlite/);
    await client.stop();
  },
};

try {
  for (const [name, check] of Object.entries(checks)) {
    console.log(`${(await check()) ?? "ok"}: ${name}`);
  }
} finally {
  fs.rmSync(folder, { recursive: true, force: true });
}
