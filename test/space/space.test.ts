import { isDeepStrictEqual } from "node:util";
import { expect, test } from "vitest";
import { ANY, task } from "watchbill";
import { supervised } from "watchbill/supervision";
import { writeTuple } from "../../src/store/space/tuples.js";
import { aborted, connectClient, nodeOnNewStore, startNode } from "../support/nodes.js";
import { newTuple, openStore } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  const newClient = async () => connectClient(await newStore(kind));

  test("takes that share a commit each get a tuple of their own, whether their patterns are equal or overlap", async () => {
    const space = (await newClient()).space();
    for (const tuple of [
      ["a", 1],
      ["a", 2],
      ["b", 1],
      ["c", 7],
      ["c", 8],
      ["c", 9],
    ])
      await space.write(tuple);
    const patterns = [
      ["a", ANY],
      [ANY, 1],
      ["c", ANY],
      ["c", ANY],
      ["d", ANY],
    ];
    const [first, second, ...rest] = (await Promise.all(patterns.map((pattern) => space.tryTake(pattern)))).map(
      (loan) => loan?.tuple.join(""),
    );
    // Both would choose "a1" if they were alone.
    expect([
      ["a1", "b1"],
      ["a2", "a1"],
    ]).toContainEqual([first, second]);
    expect(new Set(rest)).toEqual(new Set(["c7", "c8", undefined]));
  });

  test("a pattern matches by length, position, type and value, oldest first, within its own space", async () => {
    const client = await newClient();
    const space = client.space();
    const tuples = [
      ["a", 1],
      ["a", "1"],
      ["a", null],
      ["b", 1],
      ["a", 1, 1],
      ["a", { x: 1n, y: new Date(0) }],
      ["a", 1],
    ];
    for (const tuple of tuples) await space.write(tuple);
    await client.space("elsewhere").write(["a", 1]);
    const found = async (pattern) =>
      (await space.readAll(pattern)).map((tuple) => tuples.findIndex((other) => isDeepStrictEqual(other, tuple)));
    expect(await found(["a", 1])).toEqual([0, 0]);
    expect(await found(["a", null])).toEqual([2]);
    expect(await found([ANY, 1])).toEqual([0, 3, 0]);
    expect(await found([ANY, ANY, ANY])).toEqual([4]);
    expect(await space.tryRead(["a", { y: new Date(0), x: 1n }])).toEqual(tuples[5]);
    expect(await space.readAll([ANY, ANY], { limit: 2 })).toEqual(tuples.slice(0, 2));
    expect([await space.tryRead([1, "a"]), await space.tryTake(["c", ANY])]).toEqual([undefined, undefined]);
    await expect(space.write(["a", ANY])).rejects.toThrow("`ANY` belongs in patterns");
  });

  test("a loan counts its tuple's deliveries, and one released with a delay lets the next tuple through", async () => {
    const space = (await newClient()).space();
    for (const n of [1, 2]) await space.write(["job", n]);
    const first = await space.take(["job", ANY]);
    await first.release();
    const second = await space.take(["job", ANY]);
    await second.release({ delay: "1h" });
    // The loan has ended, so it can neither end the delay nor remove the tuple.
    await second.release();
    await second.release({ delay: 1 });
    await expect(second.ack()).rejects.toMatchObject({ code: "LEASE_LOST" });
    await expect(second.renew()).rejects.toMatchObject({ code: "LEASE_LOST" });
    const next = await space.take(["job", ANY]);
    expect([first, second, next].map(({ tuple, deliveries }) => [tuple[1], deliveries])).toEqual([
      [1, 1],
      [1, 2],
      [2, 1],
    ]);
    await expect(next.release({ delay: "soon" })).rejects.toMatchObject({ code: "INVALID_OPTION" });
    await next.release({ delay: 50 });
    expect(await space.take(["job", ANY])).toMatchObject({ tuple: ["job", 2], deliveries: 2 });
    expect(await space.tryRead(["job", ANY])).toBeUndefined();
  });

  test("a delay outlasts the node that asked for it, and its end wakes a task that waits for the tuple", async () => {
    const store = await newStore(kind);
    const taker = task("taker", (_, run) => run.waitFor("job", ["job", ANY], { take: true }));
    const leaving = await startNode(store, { gossip: false });
    for (const n of [1, 2]) await leaving.space().write(["job", n]);
    await (await leaving.space().take(["job", 1])).release({ delay: "1h" });
    const loan = await leaving.space().take(["job", 2]);
    await loan.renew({ hold: 1 });
    const staying = await startNode(store, { tasks: [taker], gossip: false });
    const { id } = await staying.enqueue(taker);
    await expect.poll(() => store.query("select 1 from watchbill.waits")).toHaveLength(1);
    await loan.release({ delay: 100 });
    await leaving.stop();
    expect(await staying.result(id)).toEqual(["job", 2]);
    expect(await staying.space().readAll(["job", ANY])).toEqual([]);
  });

  test("a renewal lengthens a loan and never shortens it, and is refused once the loan has run out", async () => {
    const store = await newStore(kind);
    const space = connectClient(store).space();
    const dueAt = async () => Number((await store.query("select loan_until from watchbill.tuples"))[0].loan_until);
    await space.write(["job"]);
    const lapsed = await space.take(["job"], { hold: 0 });
    await expect(lapsed.renew({ hold: "1h" })).rejects.toMatchObject({ code: "LEASE_LOST" });
    const loan = await space.take(["job"], { hold: "1m" });
    const before = await dueAt();
    await lapsed.release({ delay: "1h" });
    await loan.renew({ hold: "40d" });
    const renewed = await dueAt();
    await loan.renew();
    expect([renewed > before + 3_000_000, await dueAt()]).toEqual([true, renewed]);
    await loan.ack();
  });

  test.each(["default", "system"])(
    "return() ends a watch of the %s space while a next() waits",
    { timeout: 10_000 },
    async (name) => {
      const events = (await newClient()).space(name).watch(["never"]);
      const waiting = events.next();
      expect(await events.return?.()).toMatchObject({ done: true });
      expect(await waiting).toMatchObject({ done: true });
    },
  );

  test("a take is a loan: hidden until it is released or expires, and removed once acknowledged", async () => {
    const space = (await newClient()).space();
    for (const n of [1, 2]) await space.write(["job", n]);
    const first = await space.take(["job", ANY]);
    expect([first.tuple, await space.readAll(["job", ANY])]).toEqual([["job", 1], [["job", 2]]]);
    await first.release();
    const brief = await space.take(["job", ANY], { hold: 50 });
    const again = await space.take(["job", 1]);
    await expect(brief.ack()).rejects.toMatchObject({ code: "LEASE_LOST" });
    await brief.release();
    await again.ack();
    await again.ack();
    expect(await space.readAll(["job", ANY])).toEqual([["job", 2]]);
  });

  test("every release returns its tuple, however many compete for it", async () => {
    const store = await newStore(kind);
    const spaces = [1, 2, 3].map(() => connectClient(store).space());
    for (const n of [1, 2, 3]) await spaces[0].write(["job", n]);
    const churn = async (space) => {
      for (let round = 0; round < 60; round++) await (await space.tryTake(["job", ANY], { hold: "1h" }))?.release();
    };
    await Promise.all([...spaces, ...spaces, ...spaces].map(churn));
    expect(await spaces[0].readAll(["job", ANY])).toHaveLength(3);
  });

  test("a node's loan returns when the node is gone", async () => {
    const { node, store } = await nodeOnNewStore(kind, {});
    const space = connectClient(store).space();
    await space.write(["job"]);
    await node.space().take(["job"]);
    expect(await space.tryRead(["job"])).toBeUndefined();
    await node.stop();
    expect(await space.tryRead(["job"])).toEqual(["job"]);
  });

  test("waiters wake for a write, time out, and consume nothing once cancelled", async () => {
    const store = await newStore(kind);
    const [space, writer] = [connectClient(store).space(), connectClient(store).space()];
    expect([await space.read(["x"], { timeout: 20 }), await space.take(["x"], { timeout: 0 })]).toEqual([
      undefined,
      undefined,
    ]);
    const reading = space.read(["x"]);
    await writer.write(["x"]);
    expect(await reading).toEqual(["x"]);
    const controller = new AbortController();
    const taking = space.take(["x"], { signal: controller.signal });
    controller.abort(new Error("never mind"));
    await expect(taking).rejects.toThrow("never mind");
    expect((await writer.take(["x"], { timeout: "10s" }))?.tuple).toEqual(["x"]);
  });

  test("a watcher sees writes, takes and expiries in order, with no node running", async () => {
    const space = (await newClient()).space();
    await space.write(["job", "before"]);
    const events = space.watch(["job", ANY]);
    await space.write(["job", "taken"]);
    await space.write(["other", 1]);
    await (await space.take(["job", "taken"])).ack();
    await space.write(["job", "fleeting"], { ttl: 30 });
    const seen: string[] = [];
    for await (const { type, tuple } of events) if (seen.push(`${type} ${String(tuple[1])}`) === 4) break;
    expect(seen).toEqual(["write taken", "take taken", "write fleeting", "expire fleeting"]);
    expect(await space.readAll(["job", ANY])).toEqual([["job", "before"]]);
  });

  test("`stop` ends a wait", async () => {
    const client = await newClient();
    const waiting = expect(client.space().take(["never"])).rejects.toMatchObject({ code: "STOPPED" });
    await client.stop();
    await waiting;
  });

  test("`stop` lets a write that has begun finish", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    await Promise.all([client.space().write(["last"]), client.stop()]);
    expect(await connectClient(store).space().readAll([ANY])).toEqual([["last"]]);
  });

  test("a full space refuses a write, and a repeated write adds nothing", async () => {
    const place = await newStore(kind);
    const { database } = openStore(place.location);
    const write = (id) => database.run(() => writeTuple(newTuple(id), 2), { pool: "client", access: "write" });
    for (const id of ["a", "a", "b"]) await write(id);
    await expect(write("c")).rejects.toMatchObject({ code: "SPACE_FULL" });
    expect(await connectClient(place).space().readAll([ANY])).toEqual([["a"], ["b"]]);
  });

  test("each node's heartbeat reads as a tuple in the system space", async () => {
    const store = await newStore(kind);
    const system = connectClient(store).space("system");
    const node = await startNode(store);
    expect(await system.read(["beat", node.id, ANY, ANY])).toEqual([
      "beat",
      node.id,
      expect.any(Number),
      expect.any(Date),
    ]);
    await expect(system.write(["beat"])).rejects.toThrow("can only be read");
    for await (const { type } of system.watch(["beat", ANY, ANY, ANY])) {
      if (type === "expire") break;
      await node.stop();
    }
    expect(await system.readAll(["beat", ANY, ANY, ANY])).toEqual([]);
  });

  test("a supervised worker has one heartbeat tuple, until it stops", async () => {
    const client = await newClient();
    const pattern = ["heartbeat", "crew", "worker", ANY];
    const heartbeats = client.space("heartbeats");
    const events = heartbeats.watch(pattern);
    const crew = supervised(client, {
      name: "crew",
      children: [{ id: "worker", heartbeat: { interval: 20, timeout: "20s" }, run: ({ signal }) => aborted(signal) }],
    });
    await crew.start();
    for (let beats = 0; beats < 3; beats++) expect((await events.next()).value.type).toBe("write");
    expect(await heartbeats.readAll(pattern)).toHaveLength(1);
    await crew.stop();
    await expect.poll(() => heartbeats.readAll(pattern)).toEqual([]);
  });
});

test.each(["default", "system"])("the space %j names what is wrong with a call", async (name) => {
  const space = connectClient(await newStore("sqlite")).space(name);
  const pattern = ["beat", ANY, ANY, ANY];
  await expect(space.tryRead("beat")).rejects.toThrow("`pattern` cannot be 'beat'");
  await expect(space.read(pattern, { timeout: 0, timeOut: 0 })).rejects.toThrow('read has no option "timeOut"');
  await expect(space.readAll(pattern, { limit: -1 })).rejects.toThrow("`limit` cannot be -1");
  expect(() => space.watch([])).toThrow("`pattern` cannot be []");
  expect(() => space.watch(pattern, { timeout: 1 })).toThrow('watch has no option "timeout"');
});
