import { describe, expect, test } from "vitest";
import { newTask, stepRecord } from "../support/open-store.js";
import { isBehindPooler, postgresUrl } from "../support/stores.js";
import { meteredStore, newTasks } from "./metered-store.js";

const ROWS = 5000;
const MOST_ROWS = 500;

/** Rows that no operation of the test has a reason to read. They are alike, so that any value seems to match them all. */
const FILL = `
  create temp view g as select n, n + 1000000 as other from generate_series(1, ${ROWS}) n;
  insert into watchbill.tasks (id, name, state, input, rank, version, nonce, created_at, scheduled_at, run_at, key, parent, tags, needs_tags)
  select 'other ' || n, 'filler', 'waiting', '1', 0, 1, 0, 0, 0, 0, 'other', 1000000, '["other"]', 1 from g;
  insert into watchbill.steps (task, name, kind, status, failures, position, fence, node, at) select other, 's', 'step', 'done', 0, 0, 1, 'a', 0 from g;
  insert into watchbill.messages (task, sent_at, name) select other, 0, 'm' from g;
  insert into watchbill.chunks (task, position, round, round_size, is_first, step) select other, 1, 0, 0, 1, 's' from g;
  insert into watchbill.dirty_keys (name, key) select 'filler', 'other' from g`;

describe.skipIf(!postgresUrl || isBehindPooler)("finding, repairing and deleting", () => {
  test.each(["before the tables grew", "from their statistics"])("read little, with plans made %s", async (when) => {
    const { store, place, measure, join, claim } = await meteredStore("postgres");
    await join("node");
    let nonce = 0;
    async function runRound(id: string, watch) {
      const page = { order: "newest", limit: 10, after: undefined, values: [] } as const;
      await watch(() => store.enqueueAll({ name: "job", tasks: [{ ...newTask(id), tags: [id] }] }));
      await watch(() => store.reschedule(id, { delayMs: 0, priority: 1 }, ++nonce));
      const [task] = await claim("node");
      const { seq } = task;
      const tasks = newTasks(2, `child of ${id}`).map((child) => ({ ...child, key: id, tags: ["own"] }));
      const spawn = stepRecord(task, "s", { kind: "spawn", value: JSON.stringify(tasks.map((child) => child.id)) });
      await watch(() => store.recordSpawn(spawn, { name: "child", tasks, parent: { seq, detached: false } }));
      await watch(() =>
        store.enqueueAll({ name: "later", tasks: [{ ...newTask(`c ${id}`), coalesce: "c", tags: [id] }] }),
      );
      for (const filter of [{ tag: id }, { parent: id }, { key: id, tag: id }]) {
        await watch(() => store.listTasks({ ...page, ...filter }));
        await watch(() => store.countMatches(filter, 1000));
      }
      await watch(() => store.listTasks({ ...page, tag: "other" }));
      await watch(() => store.countMatches({ tag: "other" }, 10));
      await watch(() => store.listSteps(id, 10, undefined));
      await watch(() => store.readUntagged({ name: "job", version: 1 }));
      await watch(() => store.readTaggingProgress(1e9));
      await watch(() => store.assignTags([{ seq, mark: 0, tags: ["late"] }], ++nonce));
      await store.cancel([id], ++nonce);
      await watch(() => store.retry([id], ++nonce, { seq, from: "s", input: { stored: "1" } }));
      await watch(() => store.delete({ seqs: [seq], nonce: ++nonce, forgetsKeys: true }));
    }
    await place.query("vacuum analyze");
    if (when === "before the tables grew") await runRound("small", (act) => act());
    await place.query(when === "before the tables grew" ? FILL : `${FILL}; analyze`);
    const wasteful: unknown[] = [];
    await runRound("large", async (act) => {
      for (const { text, read } of (await measure(act)).flatMap(({ statements }) => statements))
        if (read > MOST_ROWS) wasteful.push({ read, text: text.replace(/\s+/g, " ") });
    });
    expect(wasteful).toEqual([]);
  });
});
