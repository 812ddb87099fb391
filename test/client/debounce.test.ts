import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { task } from "watchbill";
import { enqueueAll } from "../../src/store/queue/enqueue.js";
import { connectClient, startTestNode, times } from "../support/nodes.js";
import { newTask, openStore } from "../support/open-store.js";
import { connectPostgres, newStore, onBothStores } from "../support/stores.js";

test("each call restarts the wait, up to maxWait after the first, and the task gets the last input", async () => {
  const runs: [input: number, atSecond: number][] = [];
  const index = task("index", (input: number) => void runs.push([input, node.now().getTime() / 1000]));
  const node = await startTestNode({ tasks: [index], now: 0, replay: false });
  for (let call = 1; call <= 6; call++) {
    await node.enqueue(index, call, { debounce: { wait: "10s", maxWait: "30s" } });
    await node.advance("8s");
  }
  await node.advance("1m");
  expect(runs).toEqual([
    [4, 30],
    [6, 50],
  ]);

  const debounce = { key: "k", wait: "1s" };
  const refused = [
    { debounce, id: "a" },
    { debounce, delay: 1 },
    { debounce, coalesce: true },
    { debounce: { key: "k" } },
    { debounce: { wait: "1s" } },
    { debounce: { ...debounce, maxWait: 1 } },
    { debounce: "1s" },
  ];
  for (const options of refused)
    await expect(node.enqueue("unknown", 1, options as never)).rejects.toMatchObject({ code: "INVALID_OPTION" });
});

onBothStores((kind) => {
  test("a debounced task is put off no further than maxWait", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const debounce = { key: "k", wait: "1h", maxWait: "2h" } as const;
    const { id } = await client.enqueue("job", 1, { debounce });
    await store.query("update watchbill.tasks set created_at = created_at - 5400000, run_at = 0, state = 'waiting'");
    expect(await client.enqueueMany("job", [{ input: 2, debounce }])).toEqual([{ id, created: false }]);
    const { createdAt, runAt, state, input } = (await client.get(id))!;
    expect([runAt!.getTime() - createdAt.getTime(), state, input]).toEqual([7_200_000, "scheduled", 2]);
  });

  test("a debounced enqueue commits and rolls back with the caller's transaction", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const debounce = { key: "k", wait: "1h" } as const;
    const { id } = await client.enqueue("job", "first", { debounce });
    const tx = kind === "sqlite" ? new Sqlite(store.location) : await connectPostgres(store.location);
    if (tx instanceof Sqlite) onTestFinished(() => void tx.close());
    const run = async (text: string) => (tx instanceof Sqlite ? tx.exec(text) : tx.query(text));
    for (const end of ["commit", "rollback"]) {
      await run("begin");
      expect(await client.enqueue("job", end, { debounce, tags: [end], tx })).toEqual({ id, created: false });
      await run(end);
    }
    expect((await client.list({ tag: "commit" })).tasks).toMatchObject([{ id, input: "commit", tags: ["commit"] }]);
  });

  test("many coalescing enqueues share one statement", async () => {
    const place = await newStore(kind);
    const { database } = openStore(place.location);
    const tasks = times(30, (n) => ({ ...newTask(`t${n}`), hasOwnId: false, input: `${n}`, coalesce: `k${n % 3}` }));
    let inserts = 0;
    function* observed() {
      const operation = enqueueAll({ name: "job", tasks });
      let step = operation.next();
      while (!step.done) {
        inserts += step.value.queries.filter((query) => /into watchbill.tasks/.test(query.render(kind).text)).length;
        step = operation.next(yield step.value);
      }
      return step.value.result;
    }
    const results = await database.run(observed, { pool: "client", access: "write" });
    expect([inserts, results]).toEqual([1, times(30, (n) => ({ id: `t${n % 3}`, created: n < 3 }))]);
    expect((await place.query("select input from watchbill.tasks order by seq")).map(({ input }) => input)).toEqual([
      "27",
      "28",
      "29",
    ]);
  });
});
