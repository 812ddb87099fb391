import pg from "pg";
import { describe, expect, test } from "vitest";
import { deleteFamilies } from "../../src/store/admin/delete-families.js";
import { recordSpawn } from "../../src/store/queue/steps.js";
import { assignTags } from "../../src/store/tags/assign-tags.js";
import { newTask, openStore, stepRecord } from "../support/open-store.js";
import { connectPostgres, lockWaiters, newStore, postgresUrl } from "../support/stores.js";

describe.skipIf(!postgresUrl)("while one commit is under way", () => {
  async function runningParent() {
    const place = await newStore("postgres");
    const { database, store, join, enqueue, claim } = openStore(place.location);
    await join("node");
    await enqueue("parent");
    const [parent] = await claim("node");
    const slow = await connectPostgres(place.location);
    slow.setTypeParser(pg.types.builtins.INT8, Number);
    /** Commits `first` only once `second` is waiting for it. */
    async function overlap(first, second) {
      await slow.query("begin");
      await database.runInside(slow, first);
      const waiting = Promise.allSettled([second()]);
      await expect.poll(() => lockWaiters(place)).toBe(1);
      await Promise.all([slow.query("commit"), waiting]);
    }
    const children = { name: "child", tasks: [newTask("child")], parent: { seq: parent.seq, detached: true } };
    const spawn = [stepRecord(parent, "spawn"), children] as const;
    return { place, store, parent, spawn, overlap };
  }

  test("a deletion and a spawn leave no child, whichever is first", async () => {
    for (const isSpawnFirst of [true, false]) {
      const { place, store, parent, spawn, overlap } = await runningParent();
      const request = { seqs: [parent.seq], nonce: 1 };
      if (isSpawnFirst)
        await overlap(
          () => recordSpawn(...spawn),
          () => store.delete(request),
        );
      else
        await overlap(
          () => deleteFamilies(request),
          () => store.recordSpawn(...spawn),
        );
      expect(await place.query("select seq from watchbill.tasks union all select task from watchbill.steps")).toEqual(
        [],
      );
    }
  });

  test("a child gets the tags that its parent is being given", async () => {
    const { place, store, parent, spawn, overlap } = await runningParent();
    await place.query("update watchbill.tasks set needs_tags = 7");
    await overlap(
      () => assignTags([{ seq: parent.seq, mark: 7, tags: ["late"] }], 1),
      () => store.recordSpawn(...spawn),
    );
    expect((await store.readTask("child"))?.task.tags).toBe('["late"]');
  });
});
