import { setTimeout as pause } from "node:timers/promises";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { ANY, message, task } from "watchbill";
import { z } from "zod";
import {
  connectClient,
  eventually,
  gate,
  historyKinds,
  nodeOnNewStore,
  startTestNode,
  times,
  untilState,
} from "../support/nodes.js";
import { openStore, stepRecord } from "../support/open-store.js";
import { connectPostgres, newStore, onBothStores, type TestStore } from "../support/stores.js";

const number = message("number", z.number());
const once = task("once", (_, run) => run.receive("it", number));
const newMessage = (id: string) => ({ name: "m", id, hasOwnId: true, nonce: 1, value: "1" });

async function openTransaction({ kind, location }: TestStore) {
  if (kind === "postgres") {
    const tx = await connectPostgres(location);
    return { tx, run: (text: string) => tx.query(text) };
  }
  const tx = new Sqlite(location);
  onTestFinished(() => void tx.close());
  return { tx, run: async (text: string) => tx.exec(text) };
}

onBothStores((kind) => {
  test("messages arrive in order and once each, before the start, in parallel waits and across rounds", async () => {
    const collector = task("collector", async (seen: number[], run) => {
      const all = [...seen, ...(await Promise.all(times(3, (n) => run.receive(`number ${n}`, number))))];
      return all.length < 12 ? run.continueAsNew(all) : all;
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [collector] });
    const client = connectClient(store);
    await node.pause(collector);
    const { id } = await node.enqueue(collector, []);
    const send = (n: number) => client.send(id, number, n, { id: `click ${n}` });
    await client.send(id, "other", "never read");
    expect(await Promise.all([0, 1, 1, 2, 3].map(send))).toEqual(
      [true, true, false, true, true].map((created) => ({ created })),
    );
    await node.resume(collector);
    await eventually(async () => expect(await node.get(id)).toMatchObject({ blockedBy: "message", input: [0, 1, 2] }));
    expect(await send(0)).toEqual({ created: false });
    for (let n = 4; n < 12; n++) await send(n);
    expect(await node.result(id)).toEqual(times(12, (n) => n));
    expect(await send(11)).toEqual({ created: false });
    await expect(send(12)).rejects.toMatchObject({ code: "TASK_ENDED" });
    await expect(client.send("nobody", number, 1)).rejects.toMatchObject({ code: "NOT_FOUND" });
  });

  test("a message in a caller's transaction is sent only by its commit, and holds up no other", async () => {
    const twice = task("twice", async (_, run) => [await run.receive("a", number), await run.receive("b", number)]);
    const { node, store } = await nodeOnNewStore(kind, { tasks: [twice] });
    const { id } = await node.enqueue(twice);
    await untilState(node, id, "suspended");
    const { tx, run } = await openTransaction(store);
    const begin = kind === "sqlite" ? "begin immediate" : "begin";
    await run(begin);
    await node.send(id, number, 0, { tx });
    await run("rollback");
    if (kind === "sqlite") await node.send(id, number, 1);
    await run(begin);
    expect(await node.send(id, number, 2, { tx, id: "two" })).toEqual({ created: true });
    expect(await node.send(id, number, 3, { tx, id: "two" })).toEqual({ created: false });
    await expect(async () => node.send("nobody", number, 4, { tx })).rejects.toMatchObject({ code: "NOT_FOUND" });
    if (kind === "postgres") {
      await node.send(id, number, 1);
      await eventually(async () => expect(await node.get(id)).toMatchObject({ state: "suspended", step: "b" }));
    }
    await run("commit");
    expect(await node.result(id)).toEqual([1, 2]);
  });

  test("a task sends a message in its own transaction", async () => {
    const teller = task("teller", (to: string, run) =>
      run.transaction("tell", (tx) => node.send(to, number, 5, { tx: tx.client }).then(() => {})),
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [once, teller] });
    const { id } = await node.enqueue(once);
    await untilState(node, id, "suspended");
    await node.enqueue(teller, id);
    expect(await node.result(id, { timeout: "20s" })).toBe(5);
  });

  test("`get` names the message, or the space and pattern, that a task waits for", async () => {
    const reader = task("reader", (_, run) => run.waitFor("it", ["paid", new Date(0), ANY], { space: "desk" }));
    const { node } = await nodeOnNewStore(kind, { tasks: [once, reader] });
    const awaited = async (of) => (await untilState(node, (await node.enqueue(of)).id, "suspended")).waitingFor;
    expect(await awaited(once)).toEqual({ message: "number" });
    expect(await awaited(reader)).toEqual({ space: "desk", pattern: ["paid", new Date(0), ANY] });
  });

  test("the store wakes a receiver whichever commits first, fences its reads, and bounds its mailbox", async () => {
    const place = await newStore(kind);
    const { store, join, enqueue, claim, evict } = openStore(place.location);
    await Promise.all([join("a"), join("b")]);
    await enqueue("early", "late");
    const tasks = await claim("a", 2);
    await store.sendMessages("early", [newMessage("1")]);
    const targets = [{ step: "r", message: "m" }];
    await store.finish(tasks.map((task) => ({ task, kind: "suspended", step: "r", wakeAt: undefined, targets })));
    const states = async () =>
      (await place.query("select state from watchbill.tasks order by seq")).map(({ state }) => state);
    expect(await states()).toEqual(["waiting", "suspended"]);
    await store.sendMessages("late", [newMessage("1")]);
    expect(await states()).toEqual(["waiting", "waiting"]);
    expect(await store.sendMessages("late", [newMessage("1")])).toEqual(["created"]);

    const [stale] = await claim("a");
    await evict("a");
    const [holder] = await claim("b");
    const found = await store.findMessage(holder.seq, "m");
    const receive = (task, name) => store.recordSteps([stepRecord(task, name, { message: found?.seq })]);
    expect([await receive(stale, "r"), await store.rejectMessage(stale, found!.seq)]).toEqual([[undefined], false]);
    expect(await receive(holder, "r")).toMatchObject([{ status: "done" }]);
    expect(await receive(holder, "again")).toEqual([undefined]);
    expect(await store.findMessage(holder.seq, "m")).toBeUndefined();

    const results = await store.sendMessages(
      "late",
      times(10_000, (n) => newMessage(`more ${n}`)),
    );
    expect(results.slice(-2)).toEqual(["created", "full"]);
    await expect(connectClient(place).send("late", "m", 1)).rejects.toMatchObject({ code: "MAILBOX_FULL" });
  });
});

test("in a race the earliest event wins and the losers consume nothing, and a timeout leaves a later message", async () => {
  const racer = task("racer", async (_, run) => {
    const waits = { a: run.receive("a", "a"), b: run.receive("b", "b"), late: run.sleep("late", "1h") };
    const first = await run.race("first", waits);
    const timed = run.receive("timed", "c", { timeout: "1m" });
    await run.sleep("away", "1d");
    return [first, await run.receive("loser", "a"), await timed, await run.receive("untimed", "c")];
  });
  const node = await startTestNode({ tasks: [racer] });
  const { id } = await node.enqueue(racer);
  await node.runUntilIdle();
  await node.pause(racer);
  for (const name of ["b", "a"]) await node.send(id, name, name);
  await node.advance("2h");
  await node.resume(racer);
  await node.advance("2m");
  await node.send(id, "c", "c");
  node.crashAfter("loser");
  expect(await node.result(id)).toEqual([{ winner: "b", value: "b" }, "a", undefined, "c"]);
});

test("a message that does not fit is refused by `send`, and set aside by `receive` if it came by name", async () => {
  const node = await startTestNode({ tasks: [once] });
  const { id } = await node.enqueue(once);
  await expect(node.send(id, number, "one" as never)).rejects.toMatchObject({ code: "INVALID_INPUT" });
  await expect(node.send(id, "number", undefined)).rejects.toMatchObject({ code: "INVALID_OPTION" });
  await expect(node.send(id, once as never, 1)).rejects.toMatchObject({ code: "INVALID_OPTION" });
  await node.send(id, "number", "one", { id: "click" });
  await node.runUntilIdle();
  expect(historyKinds(await node.get(id))).toContain("message-rejected");
  await node.send(id, "number", 1, { id: "click" });
  expect(await node.result(id)).toBe(1);
});

test("a schema may be asynchronous and give what cannot be stored, and the order of the calls still holds", async () => {
  const link = message(
    "link",
    z.url().transform(async (text) => new URL(text)),
  );
  const reader = task("reader", async (_, run) => [
    (await run.receive("a", link)).host,
    (await run.receive("b", link)).host,
  ]);
  const node = await startTestNode({ tasks: [reader] });
  const { id } = await node.enqueue(reader);
  const sends = [node.send(id, link, "http://a"), node.send(id, link, "no link"), node.send(id, "link", "http://b")];
  expect((await Promise.allSettled(sends)).map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  expect(await node.result(id)).toEqual(["a", "b"]);
});

test("a task gets a message while another of its steps is running", async () => {
  const { open, opened } = gate();
  const started = gate();
  const busy = task("busy", (_, run) =>
    Promise.all([run.receive("stop", number).then(open), run.step("work", () => (started.open(), opened))]),
  );
  const node = await startTestNode({ tasks: [busy], replay: false });
  const { id } = await node.enqueue(busy);
  await started.opened;
  // The wait has looked once by then. Simulated time stands still, so no poll will find the message.
  await pause(50);
  await node.send(id, number, 7);
  expect(await opened).toBe(7);
});

test("an endless task forgets the ids of its messages a week after it read them", async () => {
  const actor = task("actor", async (_, run) => run.continueAsNew(await run.receive("next", number)));
  const node = await startTestNode({ tasks: [actor] });
  const { id } = await node.enqueue(actor);
  for (let day = 0; day < 20; day++) {
    await Promise.all([node.send(id, number, day, { id: `day ${day}` }), node.send(id, number, day)]);
    await node.advance("1d");
  }
  expect(await node.sql`select count(*) as kept from watchbill_messages`).toEqual([{ kept: 8 }]);
});

test("`testNode` replays a handler after each message", async () => {
  let passes = 0;
  const twice = task("twice", async (_, run) => [
    ++passes,
    await run.receive("a", number),
    await run.receive("b", number),
  ]);
  const node = await startTestNode({ tasks: [twice] });
  await node.pause(twice);
  const { id } = await node.enqueue(twice);
  await Promise.all([1, 2].map((n) => node.send(id, number, n)));
  await node.resume(twice);
  expect(await node.result(id)).toEqual([3, 1, 2]);
});
