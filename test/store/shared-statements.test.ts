import { expect, test } from "vitest";
import { task } from "watchbill";
import { patternKeys } from "../../src/definitions/tuple.js";
import { connectClient, eventually, startNode, times } from "../support/nodes.js";
import { newTask, newTuple, stepRecord } from "../support/open-store.js";
import { connectPostgres, isBehindPooler, newStore, onBothStores, postgresUrl } from "../support/stores.js";
import { meteredStore } from "./metered-store.js";

onBothStores((kind) => {
  test("fifty tasks spawn, join, write, take and are claimed under their names in as many statements as two", async () => {
    const { store, measure, running } = await meteredStore(kind);
    async function statementsFor(count: number) {
      const tasks = await running(count, `${count} `);
      const patternOf = ({ id }) => patternKeys("default", [id]);
      const wanted = tasks.map(({ id }) => ({ name: `child of ${id}`, version: 1, prefetch: 0 }));
      const found = new Map();
      const acts = {
        spawn: (each) =>
          store.recordSpawn(stepRecord(each, "spawn"), {
            name: `child of ${each.id}`,
            tasks: [newTask(`child of ${each.id}`)],
            parent: { seq: each.seq, detached: false },
          }),
        join: ({ id }) => store.readEndings([`child of ${id}`], 100),
        write: ({ id }) => store.writeTuple(newTuple(id)),
        find: async (each) => found.set(each, (await store.findTuples(patternOf(each), { limit: 1 }))[0]),
        take: (each) =>
          store.recordTuple(stepRecord(each, "take"), {
            pattern: patternOf(each),
            take: true,
            deadline: null,
            found: { seq: found.get(each).seq, value: "1" },
          }),
        claim: async (each) =>
          each === tasks[0] &&
          expect((await store.claim({ owner: "a", slots: count, suspects: [], wanted })).tasks).toHaveLength(count),
      };
      const counts = {};
      for (const [label, act] of Object.entries(acts))
        counts[label] = (await measure(() => Promise.all(tasks.map(act)))).flatMap((trip) => trip.statements).length;
      return counts;
    }
    expect(await statementsFor(50)).toEqual(await statementsFor(2));
  });

  test("among more names than a claim asks for, higher priorities still start first", async () => {
    const started: number[] = [];
    const tasks = times(40, (n) => task(`job ${n}`, (priority: number) => void started.push(priority)));
    const store = await newStore(kind);
    const client = connectClient(store);
    const items = (priorities) => priorities.map((priority) => ({ input: priority, priority }));
    await Promise.all(tasks.map((each, n) => client.enqueueMany(each, items(n === 39 ? [9, 8, 7, 0] : [n % 3, 0, 0]))));
    await startNode(store, { tasks, slots: 2 });
    await eventually(() => expect(started).toHaveLength(121));
    expect(started).toEqual(started.toSorted((a, b) => b - a));
  });
});

test.skipIf(!postgresUrl || isBehindPooler)(
  "a lone enqueue is announced once, with its place in the queue",
  async () => {
    const store = await newStore("postgres");
    const client = connectClient(store);
    await client.counts();
    const listener = await connectPostgres(store.location);
    const hints: unknown[] = [];
    listener.on("notification", ({ payload }) => hints.push(JSON.parse(payload?.split("\n")[1] ?? "")));
    await listener.query("listen watchbill");
    await client.enqueue('say "hi"');
    await client.enqueueMany("last", [{}, {}]);
    await eventually(() => expect(hints.at(-1)).toMatchObject({ name: "last" }));
    expect(hints).toEqual([
      { kind: "work", name: 'say "hi"', from: 1 },
      { kind: "work", name: "last", from: 2 },
    ]);
  },
);
