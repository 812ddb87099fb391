import { expect, test } from "vitest";
import { task } from "watchbill";
import { connectClient, eventually, startNode, times, untilState } from "../support/nodes.js";
import { newTask, openStore, stepRecord } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  test("every filter pages without repeats or gaps in both orders, while tasks change state", async () => {
    const place = await newStore(kind);
    const { store, join, enqueue, claim } = openStore(place.location);
    await join("node");
    await enqueue("p");
    const [parent] = await claim("node");
    const tasks = times(60, (n) => ({ ...newTask(`t${n}`), tags: [n % 2 ? "odd" : "even"] }));
    await store.recordSpawn(stepRecord(parent, "s"), {
      name: "job",
      tasks,
      parent: { seq: parent.seq, detached: false },
    });
    await store.enqueueAll({
      name: "other",
      tasks: times(200, (n) => ({ ...newTask(`o${n}`), tags: ["odd"], key: "k" })),
    });
    await place.query("update watchbill.tasks set created_at = seq");
    const { seq: first } = (await store.identifyTask("t0"))!;
    const all = tasks.map(({ id }) => id).reverse();
    const odd = all.filter((_, index) => index % 2 === 0);
    const cases = [
      [{ name: "job" }, [...all, "p"]],
      [{ parent: "p" }, all],
      [{ parent: "nobody" }, []],
      [{ tag: "odd", name: "job" }, odd],
      [{ tag: "odd", parent: "p" }, odd],
      [{ tag: "even", key: "k" }, []],
      [{ since: first + 10, until: first + 30 }, all.slice(30, 50)],
      [{ tag: "odd", beforeSeq: first + 4 }, ["t3", "t1"]],
    ] as const;
    for (const [filter, expected] of cases) {
      for (const order of ["index", "newest"] as const) {
        const seen: string[] = [];
        let after;
        do {
          const page = await store.listTasks({ ...filter, order, limit: 10, after, values: [] });
          seen.push(...page.tasks.map(({ id }) => id));
          after = page.next;
          await store.finish((await claim("node", 3)).map((held) => ({ task: held, kind: "done", result: "1" })));
        } while (after);
        expect(seen, JSON.stringify([filter, order])).toEqual(expected);
      }
      const counted = (await store.countMatches(filter)).reduce((sum, row) => sum + row.tasks, 0);
      expect(counted, JSON.stringify(filter)).toBe(expected.length);
    }
    expect(await store.countMatches({ name: "other" }, 7)).toMatchObject([{ state: "waiting", tasks: 7 }]);

    const beforeSeq = await store.readNextSeq();
    await store.enqueueAll({ name: "other", tasks: [{ ...newTask("late"), priority: 9 }] });
    const bounded = {
      name: "other",
      state: "waiting",
      order: "index",
      limit: 1,
      after: undefined,
      values: [],
    } as const;
    expect((await store.listTasks({ ...bounded, beforeSeq })).tasks[0].id).toBe("o0");
  });

  test("a cancel by key spares the tasks without a key yet that the rest of its filter leaves out", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    await client.enqueueMany(
      "job",
      ["a", "b"].map((id) => ({ id, input: "k", tags: [id] })),
    );
    await client.cancelMany({ key: "k", tag: "a" });
    await startNode(store, { tasks: [task("job", { key: (key: string) => key }, () => {})] });
    await untilState(client, "b", "done");
    expect(await client.counts({ tag: "a" })).toMatchObject({ cancelled: 1, done: 0 });
  });

  test("tasks that are enqueued by name get the tags of their option, and so do their descendants", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const leaf = task("leaf", () => {});
    const options = { tags: (customer: string) => [customer], retries: 0, onDead() {} };
    const job = task("job", options, async (_: string, run) => {
      await run.spawn("child", leaf, undefined, { detached: true });
      throw new Error("no");
    });
    await client.enqueue("job", "early", { tags: ["own"] });
    await startNode(store, { tasks: [job, leaf] });
    await eventually(async () => expect((await client.counts({ tag: "early" })).done).toBe(2));
    await client.enqueue("job", "late");
    await client.enqueue("job", "erased", { id: "erased", delay: "1h" });
    expect(await client.deleteMany({ tag: "erased" })).toBe(1);
    await eventually(async () => expect(await client.counts({ tag: "late" })).toMatchObject({ dead: 1, done: 2 }));
    expect((await client.list({ tag: "own" })).tasks.map(({ tags }) => tags)).toEqual(times(3, () => ["early", "own"]));
  });
});
