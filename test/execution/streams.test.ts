import { expect, test } from "vitest";
import { eventStream, PermanentError, type StreamEvent, task } from "watchbill";
import {
  connectClient,
  eventually,
  gate,
  nodeOnNewStore,
  recordingLogger,
  startNode,
  startTestNode,
  times,
} from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { isBehindPooler, newStore, onBothStores, postgresUrl } from "../support/stores.js";

async function collect(events: AsyncIterable<StreamEvent>, onEach = (_: StreamEvent): unknown => undefined) {
  const all: StreamEvent[] = [];
  for await (const event of events) {
    all.push(event);
    await onEach(event);
  }
  return all;
}

/** The chunks and resets, in brief. */
const story = (events: StreamEvent[]) =>
  events.flatMap((event) =>
    event.type === "chunk" ? [event.value] : event.type === "reset" ? [`reset ${event.step}`] : [],
  );

const chunk = (position: number, extra = {}) => ({ position, step: "s", roundSize: position, value: "1", ...extra });

onBothStores((kind) => {
  test("after a takeover, a reader in another client gets a reset, and a later one only the run that counts", async () => {
    const replaced = gate();
    const answer = task("answer", async (_, run) => {
      await run.step("greet", ({ emit }) => void emit("hello"));
      await run.step("draft", async ({ emit }) => {
        await emit(`try ${run.fence}`);
        if (run.fence === 1) await replaced.opened;
        void emit(`end ${run.fence}`);
      });
      await run.progress(100);
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [answer] });
    const client = connectClient(store);
    const { id } = await node.enqueue(answer);
    const live = await collect(client.watch(id), async (event) => {
      if (event.type !== "chunk" || event.value !== "try 1") return;
      await node.stop({ grace: 0 });
      replaced.open();
      await startNode(store, { tasks: [answer] });
    });
    expect(story(live)).toEqual(["hello", "try 1", "reset draft", "try 2", "end 2"]);
    expect(live.slice(-1)).toMatchObject([{ type: "state", state: "done" }]);
    expect(await collect(client.watch(id))).toMatchObject([
      { type: "chunk", step: "greet", round: 0, value: "hello" },
      { value: "try 2" },
      { value: "end 2" },
      { type: "progress", value: 100 },
      { state: "done" },
    ]);
    const resumed = async (value) => {
      const after = live.find((event) => event.type === "chunk" && event.value === value)?.cursor;
      return story(await collect(client.watch(id, { after })));
    };
    expect(await resumed("hello")).toEqual(["try 2", "end 2"]);
    expect(await resumed("try 1")).toEqual(["reset draft", "try 2", "end 2"]);
    expect(await collect(client.watch(id, { after: live.at(-1)?.cursor }))).toEqual([]);
  });

  test("many tasks' chunks reach their readers whole and in order, over several pages", async () => {
    const count = task("count", (_, run) =>
      run.step("count", async ({ emit }) => {
        for (let n = 0; n < 2100; n++) await emit(n);
      }),
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [count] });
    const tasks = await node.enqueueMany(
      count,
      times(3, () => ({})),
    );
    const read = await Promise.all([...tasks, ...tasks].map(({ id }) => collect(node.watch(id))));
    expect(read.map((events) => story(events).join())).toEqual(times(6, () => times(2100, String).join()));
  });

  test("the store refuses a replaced worker's chunks, and a late repeat brings back none that were reset", async () => {
    const { store, join, enqueue, claim, evict } = openStore((await newStore(kind)).location);
    await Promise.all([join("a"), join("b")]);
    await enqueue("t");
    const [old] = await claim("a");
    expect(await store.appendToStream(old, [chunk(513, { isFirst: true })])).toBe(true);
    await evict("a");
    const [holder] = await claim("b");
    expect([holder.hasStream, await store.appendToStream(old, [chunk(1026)])]).toEqual([true, false]);
    expect(await store.openStream(holder.seq)).toEqual({
      position: 513,
      roundSize: 513,
      abandoned: [{ step: "s", from: 513, bytes: 513 }],
    });
    const repeated = [chunk(1026)];
    await store.appendToStream(holder, repeated);
    const reset = chunk(1538, { value: undefined, resets: { step: "s", from: 513, bytes: 1026 } });
    await store.appendToStream(holder, [reset]);
    expect(await store.appendToStream(holder, repeated)).toBe(true);
    expect(
      await store.readStreams([
        { task: holder.seq, after: 0 },
        { task: 99, after: 0 },
      ]),
    ).toMatchObject([{ entries: [{ position: 1538, resetFrom: 513 }], hasMore: false, state: "running" }, undefined]);
  });
});

test("a step that runs again in the same attempt is reset, even if it then emits nothing", async () => {
  const [seen, wasReset] = [gate(), gate()];
  let runs = 0;
  const flaky = task("flaky", { backoff: { initial: 0 } }, (_, run) =>
    Promise.all([
      run.step("beside", ({ emit }) => emit("beside").then(() => wasReset.opened.then(() => {}))),
      run.step("flaky", async ({ emit }) => {
        if (++runs > 1) return;
        await emit("wrong");
        await seen.opened;
        throw new Error("Cut off.");
      }),
    ]),
  );
  const node = await startTestNode({ tasks: [flaky] });
  const { id } = await node.enqueue(flaky);
  const events = await collect(node.watch(id), (event) => {
    if (event.type === "chunk" && event.value === "wrong") seen.open();
    if (event.type === "reset") wasReset.open();
  });
  expect(story(events)).toEqual(["beside", "wrong", "reset flaky"]);
  expect(story(await collect(node.watch(id)))).toEqual(["beside"]);
  expect(await node.get(id)).toMatchObject({ attempts: 1 });
});

test("a retry resets the failed step of its own round, and a cursor from the task's death goes on", async () => {
  let isMended = false;
  const chat = task("chat", async (turn: number, run) => {
    await run.step("reply", ({ emit }) => {
      void emit(`${turn} ${isMended}`);
      if (turn === 1 && !isMended) throw new PermanentError("No credit.");
    });
    return turn === 0 ? run.continueAsNew(1) : "bye";
  });
  const node = await startTestNode({ tasks: [chat] });
  const { id } = await node.enqueue(chat, 0);
  const before = await collect(node.watch(id));
  expect([story(before), before.at(-1)]).toMatchObject([["0 false", "1 false"], { state: "dead" }]);
  isMended = true;
  await node.retry(id);
  const after = await collect(node.watch(id, { after: before.at(-1)?.cursor }));
  expect(after.filter(({ type }) => type !== "state")).toMatchObject([
    { type: "reset", step: "reply", round: 1 },
    { value: "1 true", round: 1 },
  ]);
  expect(story(await collect(node.watch(id)))).toEqual(["0 false", "1 true"]);
});

test("a step fails at a chunk that cannot be stored, even if it catches that, and a late chunk is reported", async () => {
  const logger = recordingLogger();
  let late!: (value: unknown) => Promise<void>;
  const careless = task("careless", async (_, run) => {
    await run.step("early", ({ emit }) => void (late = emit));
    await run.step("bad", ({ emit }) => expect(() => emit(new URL("http://a"))).toThrow("cannot be stored"));
  });
  const node = await startTestNode({ tasks: [careless], logger });
  const { id } = await node.enqueue(careless);
  await node.runUntilIdle();
  expect(await node.get(id)).toMatchObject({ state: "dead", step: "bad", error: { code: "NOT_STORABLE" } });
  await expect(late("late")).rejects.toMatchObject({ code: "STREAM_CLOSED" });
  expect(logger.lines.at(-1)).toMatchObject({ level: "warn", step: "early" });
});

test("a watcher ends at an abort or a return, fails at a stop, and leaves no timer", async () => {
  const client = connectClient(await newStore("sqlite"));
  const { id } = await client.enqueue("unserved");
  const timers = () => process.getActiveResourcesInfo().filter((name) => name === "Timeout").length;
  const controller = new AbortController();
  const before = timers();
  const [aborted, returned] = [client.watch(id, { signal: controller.signal }), client.watch(id)];
  expect(await Promise.all([aborted.next(), returned.next()])).toMatchObject(
    times(2, () => ({ value: { state: "waiting" } })),
  );
  const pending = [aborted.next(), returned.next()];
  await new Promise(setImmediate);
  controller.abort();
  await returned.return?.();
  expect(await Promise.all(pending)).toMatchObject([{ done: true }, { done: true }]);
  expect(timers()).toBeLessThanOrEqual(before);

  await expect(collect(client.watch("nobody"))).rejects.toMatchObject({ code: "NOT_FOUND" });
  await expect(collect(client.watch(id, { after: "99-0" }))).rejects.toMatchObject({ code: "INVALID_OPTION" });
  await expect(collect(client.watch(id), () => client.stop())).rejects.toMatchObject({ code: "STOPPED" });
});

test("`eventStream` resumes from Last-Event-ID, and tells the browser when to stop and when to try again", async () => {
  const spell = task("spell", (_, run) =>
    run.step("spell", ({ emit }) => ["a\n\nb", 2n].forEach((each) => void emit(each))),
  );
  const node = await startTestNode({ tasks: [spell] });
  const { id } = await node.enqueue(spell);
  await node.result(id);
  const get = (after = "", of = id) =>
    eventStream(node, of, new Request("http://here", { headers: { "Last-Event-ID": after } }));
  const eventsOf = async (response: Response) =>
    Array.from((await response.text()).matchAll(/^id: (.*)\ndata: (.*)\n\n/gm), ([, id, data]) => ({
      id,
      ...JSON.parse(data),
    }));
  const response = await get();
  expect(response.headers.get("content-type")).toMatch(/^text\/event-stream/);
  const events = await eventsOf(response);
  expect(events).toMatchObject([{ type: "chunk", value: "a\n\nb" }, { value: "2" }, { type: "state", state: "done" }]);
  expect(await eventsOf(await get(events[0].id))).toEqual(events.slice(1));
  const refused = await Promise.all([get(events[2].id), get("junk"), get("", "nobody")]);
  expect(refused.map(({ status }) => status)).toEqual([204, 400, 404]);
  await node.stop();
  const whileStopped = await get();
  expect([whileStopped.status, await eventsOf(whileStopped)]).toEqual([200, []]);
});

test("a retry from a step resets it and the later ones, and a delete leaves no chunk or message", async () => {
  let runs = 0;
  const writer = task("writer", async (_, run) => {
    for (const name of ["a", "b", "c"]) await run.step(name, ({ emit }) => emit(`${name}${++runs}`));
  });
  const node = await startTestNode({ tasks: [writer] });
  const { id } = await node.enqueue(writer);
  await node.send(id, "unread", 1);
  const after = (await collect(node.watch(id))).at(-1)?.cursor;
  await node.retry(id, { from: "b" });
  expect(story(await collect(node.watch(id, { after })))).toEqual(["reset b", "reset c", "b4", "c5"]);
  await node.delete(id);
  expect(await node.sql`select task from watchbill_chunks union select task from watchbill_messages`).toEqual([]);
});

test.skipIf(!postgresUrl || isBehindPooler)(
  "a client listens on one connection, and only while it has readers",
  async () => {
    const store = await newStore("postgres");
    const client = connectClient(store);
    const { id } = await client.enqueue("unserved");
    const listeners = () =>
      store.query("select from pg_stat_activity where datname = current_database() and query like 'listen%'");
    const readers = [client.watch(id), client.watch(id)];
    await Promise.all(readers.map((reader) => reader.next()));
    await eventually(async () => expect(await listeners()).toHaveLength(1));
    for (const reader of readers) await reader.return?.();
    await eventually(async () => expect(await listeners()).toHaveLength(0));
  },
);
