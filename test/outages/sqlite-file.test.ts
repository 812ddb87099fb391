import { copyFileSync, statfsSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { task } from "watchbill";
import { checkFile } from "../../src/store/drivers/sqlite/file.js";
import { hasBetterSqlite } from "../support/better-sqlite3.js";
import { connectClient, gate, nodeOnNewStore, startNode } from "../support/nodes.js";
import { newStore, tempFolder } from "../support/stores.js";

// A test cannot rely on having a network mount, so the file system type is mocked.
vi.mock("node:fs", async (original) => {
  const fs = await original<typeof import("node:fs")>();
  return { ...fs, statfsSync: vi.fn(fs.statfsSync) };
});

const MIB = 1024 * 1024;

describe("a SQLite file where locks do not work", () => {
  test.each([
    ["NFS", 0x6969],
    ["9p", 0x01021997],
    ["virtiofs", 0x65735546],
    ["Docker Desktop", 0x6a656a63],
    // Some systems give this one as a negative number.
    ["CIFS", 0xff534d42 | 0],
  ])("is refused on %s, with a pointer to PostgreSQL", (name, type) => {
    vi.mocked(statfsSync).mockReturnValueOnce({ type } as never);
    expect(() => checkFile(join(tempFolder(), "store.db"), true)).toThrow(new RegExp(`${name}.*use PostgreSQL`));
  });

  test("is judged by where it really is, not by the folder of a link to it", () => {
    const [target, link] = [join(tempFolder(), "store.db"), join(tempFolder(), "link.db")];
    writeFileSync(target, "");
    symlinkSync(target, link);
    checkFile(link, true);
    expect(statfsSync).toHaveBeenLastCalledWith(link);
  });

  test("is refused while another machine writes heartbeats to it, and accepted once they stop", async () => {
    const store = await newStore("sqlite");
    await connectClient(store).counts();
    await store.query(`
      insert into watchbill.nodes (id, heartbeat_at, joined_at, tag, host, pid, machine, pooled, serves)
      values ('far', ${Date.now() + 60_000}, 0, 'far', 'other-host', 1, 'another-kernel', 0, '[]')`);
    await expect(startNode(store)).rejects.toMatchObject({
      code: "STORE_UNSAFE",
      message: expect.stringMatching(/another machine, "other-host".*PostgreSQL/),
    });
    await store.query("update watchbill.nodes set heartbeat_at = 0");
    expect((await startNode(store)).id).toMatch(/^node-/);
  });

  test.skipIf(!hasBetterSqlite)(
    "is refused a transaction from a second copy of SQLite in the same process",
    async () => {
      const store = await newStore("sqlite");
      const nativeBinding = join(tempFolder(), "copy.node");
      copyFileSync(
        createRequire(import.meta.url).resolve("better-sqlite3/build/Release/better_sqlite3.node"),
        nativeBinding,
      );
      const client = connectClient(store);
      await client.counts();
      const enqueueThrough = (options) => {
        const tx = new Sqlite(store.location, options);
        onTestFinished(() => void tx.close());
        return tx.transaction(() => void client.enqueue("job", 1, { tx }))();
      };
      enqueueThrough({});
      expect(() => enqueueThrough({ nativeBinding })).toThrow(/Two copies of SQLite in one process/);
      expect(await client.counts()).toMatchObject({ waiting: 1 });
    },
  );
});

describe("SQLite's log", () => {
  test("grows while another connection keeps a read open, holds up no work, and shrinks afterwards", async () => {
    const bulky = task("bulky", (input: string) => input.length);
    const { store, node } = await nodeOnNewStore("sqlite", { tasks: [bulky] });
    const logBytes = () => statSync(`${store.location}-wal`).size;
    const write = async () => node.result((await node.enqueue(bulky, "x".repeat(MIB - 10))).id);
    // Our own reads end at once, so they let the log be reused.
    for (let count = 0; count < 12; count++) await Promise.all([write(), node.counts(), node.list({ limit: 1 })]);
    expect(logBytes()).toBeLessThan(12 * MIB);

    const stranger = new Sqlite(store.location);
    onTestFinished(() => void stranger.close());
    stranger.exec("begin; select count(*) from watchbill_tasks");
    while (logBytes() < 70 * MIB) expect(await write()).toBe(MIB - 10);
    stranger.exec("commit");
    await expect.poll(logBytes).toBeLessThanOrEqual(64 * MIB);
  });

  test("is flushed at every commit, though the driver's default for it is not to", async () => {
    const ask = task("ask", (_, run) =>
      run.transaction("ask", (tx) => tx.sql`select * from pragma_synchronous, pragma_fullfsync`),
    );
    const { node } = await nodeOnNewStore("sqlite", { tasks: [ask] });
    expect(await node.result((await node.enqueue(ask)).id)).toEqual([{ synchronous: 2, fullfsync: 1 }]);
  });
});

test("a transaction that ends in the middle of an iterator releases the write lock", async () => {
  const never = gate().opened;
  const loop = (tx) => tx.client.prepare("select 1 union all select 2").iterate();
  const stuck = task("stuck", { retries: 0 }, (_, run) =>
    run.transaction("loop", (tx) => loop(tx).next() && never, { timeout: 100 }),
  );
  const careless = task("careless", { retries: 0 }, (_, run) => run.transaction("peek", (tx) => loop(tx).next().done));
  const { node } = await nodeOnNewStore("sqlite", { tasks: [stuck, careless] });
  await expect(node.result((await node.enqueue(stuck)).id, { timeout: "20s" })).rejects.toThrow(/still open after/);
  expect(await node.result((await node.enqueue(careless)).id, { timeout: "20s" })).toBe(false);
});
