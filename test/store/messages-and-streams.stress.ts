import assert from "node:assert/strict";
import { describe, expect, onTestFinished, test } from "vitest";
import { stepRecord } from "../support/open-store.js";
import { isBehindPooler, newStore, postgresUrl } from "../support/stores.js";
import { Explorer } from "./interleaving/explorer.mjs";
import { SCENARIOS } from "./interleaving/scenarios.mjs";
import { SteppedDatabase } from "./interleaving/stepped-database.mjs";
import { meteredStore, rowsRead } from "./metered-store.js";

const newMessage = (id: string) => ({ name: "m", id, hasOwnId: true, nonce: 1, value: "1" });
const chunk = (position: number, extra = {}) => ({ position, step: "s", roundSize: position, value: "1", ...extra });
const receiving = (task) =>
  ({ task, kind: "suspended", step: "r", wakeAt: undefined, targets: [{ step: "r", message: "m" }] }) as const;
const continuing = (task) => ({ task, kind: "continued", input: "2", key: null, version: 1, bytes: 0 }) as const;

const ROWS = 3000;
/** Other tasks' rows, and a long past of the tasks under test. No operation has a reason to read either. */
const FILL = `
  create temp view g as select n, task from generate_series(1, ${ROWS}) n,
    (select seq from watchbill.tasks where state = 'running' union all select 0 union all select 1000000) t (task);
  insert into watchbill.tasks (id, name, state, input, rank, version, nonce, created_at, scheduled_at, parent)
  select n || ' of ' || task, 'filler', 'suspended', '1', 0, 1, 0, 0, 0, task from g;
  insert into watchbill.messages (task, sent_at, name, id, forget_at) select task, 0, 'm', 'old ' || n, 9e15 from g;
  insert into watchbill.messages (task, sent_at, name, value) select 1000000 + n, 0, 'm', '1' from g where task = 0;
  insert into watchbill.waits (task, step, message) select 1000000 + n, 'r', 'm' from g where task = 0;
  insert into watchbill.steps (task, name, kind, status, failures, position, fence, node, at)
  select 1000000 + n, 's', 'step', 'done', 0, 0, 1, 'a', 0 from g where task = 0;
  insert into watchbill.chunks (task, position, round, round_size, is_first, step, value) select task, n, 0, 0, 0, 'old', '1' from g`;

/** Takes running tasks through every operation on messages, streams and rounds, and gives the cost of each. */
async function runOperations({ store, claim, measure }: Awaited<ReturnType<typeof meteredStore>>, running) {
  let tasks = running;
  const costs: Record<string, Awaited<ReturnType<typeof measure>>> = {};
  const each = async (label: string, act: (task) => Promise<unknown>) => {
    costs[label] = await measure(() => Promise.all(tasks.map(act)));
  };
  const all = async (label: string, act: () => Promise<unknown>) => {
    costs[label] = await measure(act);
  };
  const found = new Map();
  await each("append", (task) => store.appendToStream(task, [chunk(10_000, { isFirst: true })]));
  await all("suspend", () => store.finish(tasks.map(receiving)));
  await each("send", ({ id }) => store.sendMessages(id, [newMessage("a"), newMessage("b")]));
  tasks = await claim("a", tasks.length);
  expect(tasks).toHaveLength(running.length);
  await each("open", ({ seq }) => store.openStream(seq));
  const resets = { step: "s", from: 10_000, bytes: 513 };
  await each("reset", (task) => store.appendToStream(task, [chunk(11_000, { value: undefined, resets })]));
  await all("read", () => store.readStreams(tasks.map(({ seq }) => ({ task: seq, after: ROWS }))));
  await each("find", async ({ seq }) => found.set(seq, (await store.findMessage(seq, "m"))?.seq));
  await all("receive", () =>
    store.recordSteps(tasks.map((task) => stepRecord(task, "r", { message: found.get(task.seq) }))),
  );
  await each("reject", (task) => store.rejectMessage(task, found.get(task.seq) + 1));
  await all("continue", () => store.finish(tasks.map(continuing)));
  await store.finish((await claim("a", tasks.length)).map((task) => ({ task, kind: "done", result: "1" })));
  return costs;
}

describe.skipIf(!postgresUrl || isBehindPooler)("messages, streams and rounds on PostgreSQL", () => {
  test("take as many round trips for 200 tasks as for one", async () => {
    const opened = await meteredStore("postgres");
    const trips = async (count: number) =>
      Object.entries(await runOperations(opened, await opened.running(count, `of ${count} `))).map(
        ([label, { length }]) => [label, length],
      );
    expect(await trips(200)).toEqual(await trips(1));
  });

  test.each([
    [1, "while the tables were empty"],
    [2, "while the tables were empty"],
    [2, "from fresh statistics"],
  ])("read little of large tables, in batches of %i with plans made %s", async (size, when) => {
    const opened = await meteredStore("postgres");
    await opened.place.query("vacuum analyze");
    if (when.includes("empty")) await runOperations(opened, await opened.running(size, "small "));
    const tasks = await opened.running(size, "large ");
    await opened.place.query(when.includes("empty") ? FILL : `${FILL}; analyze`);
    const wasteful = Object.entries(await runOperations(opened, tasks)).flatMap(([operation, trips]) =>
      trips.flatMap(({ statements }) =>
        statements.filter(({ read }) => read > 200).map((each) => ({ operation, ...each })),
      ),
    );
    expect(wasteful).toEqual([]);
  });

  test("append many chunks without reading each one's predecessors", async () => {
    const { store, running, measure } = await meteredStore("postgres");
    const [task] = await running(1);
    const entries = Array.from({ length: 500 }, (_, index) => chunk(513 * (index + 1)));
    expect(rowsRead(await measure(() => store.appendToStream(task, entries)))).toBeLessThan(5 * entries.length);
  });

  test("lose no wake-up, however a send and a suspension interleave", async () => {
    SCENARIOS["a receiver"] = {
      async setUp(node) {
        await node.enqueue("job", ["x", "y"]);
        return node.claim("holder", 2);
      },
      operations: {
        suspend: (node, tasks) => node.store.finish(tasks.map(receiving)),
        send: (node) => Promise.all(["y", "x"].map((id) => node.store.sendMessages(id, [newMessage("1")]))),
        "send, and leave a wake-up": async (node) => {
          for (const id of ["y", "x"]) await node.store.sendMessageInside(undefined, id, newMessage("1"));
          await node.store.wakeForTuples();
        },
      },
      checkAtRest: ({ tasks }) =>
        assert(
          tasks.every(({ state }) => state === "waiting"),
          "wake-up: a task sleeps on beside its message",
        ),
    };
    // These connections commit each round trip by itself, as if it were a caller's whole transaction.
    Object.assign(SteppedDatabase.prototype, {
      runInside(this: SteppedDatabase, _tx, operation) {
        return this.run(operation);
      },
      afterCommit() {},
    });
    const explorer = await Explorer.open((await newStore("postgres")).location);
    onTestFinished(() => explorer.close());
    for (const send of ["send", "send, and leave a wake-up"])
      for (const order of [
        [send, "suspend"],
        ["suspend", send],
      ])
        await expect(explorer.runEveryInterruption("a receiver", ...order)).resolves.toBeUndefined();
  });
});
